"""`simcount run`."""

from argparse import Namespace
from typing import Any

from simcount.api import run
from simcount.cli.output import print_text, print_written, results_folder
from simcount.cli.settings import cluster_client
from simcount.report.terminal import summary
from simcount.study.folder import refuse_what_cannot_be_saved
from simcount.study.pilot import pilot
from simcount.study.planner import plan_study
from simcount.study.run import thread_count
from simcount.study.sources import open_study

_MOST_CELLS_LISTED = 50


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _dry_run(arguments: Namespace, client: Any) -> None:
    plan = plan_study(open_study(arguments.study), arguments.replications, arguments.allow_code)
    refuse_what_cannot_be_saved(plan)
    workers = max(sum(client.nthreads().values()), 1) if client else thread_count(arguments.workers)
    settings = plan.recipe.settings
    at_most = "at most " if settings.precision else ""
    lines = [f"Cells: {len(plan.cells):,}, each of {at_most}{settings.replications:,} replicates"]
    for own in plan.cells[:_MOST_CELLS_LISTED]:
        train, test = (population.rows for population in own.cell.populations.values())
        name = f"{own.cell}: " if own.cell.labels else ""
        lines.append(f"  {name}{train:,} training and {test:,} test rows")
    if len(plan.cells) > _MOST_CELLS_LISTED:
        lines.append(f"  and {len(plan.cells) - _MOST_CELLS_LISTED:,} more")
    estimate = pilot(plan, workers, threads=1 if client else workers)
    lines += [
        f"Models: {', '.join(plan.cells[0].methods.models)}",
        f"Procedures: {', '.join(plan.cells[0].methods.procedures)}",
        (
            f"Time: {at_most}about {_duration(estimate.seconds)} on {workers} workers, from a "
            f"pilot of {estimate.cells_timed} cells"
        ),
        f"Memory: about {estimate.megabytes:,.0f} MB{' for each worker' if client else ''}",
    ]
    print_text("\n".join(lines))


def main(arguments: Namespace) -> None:
    with cluster_client(arguments.scheduler) as client:
        if arguments.dry_run:
            _dry_run(arguments, client)
            return
        result = run(
            arguments.study,
            out=(folder := results_folder(arguments, arguments.study)),
            workers=arguments.workers,
            client=client,
            replications=arguments.replications,
            report=not arguments.no_report,
            progress=True,
            overwrite=arguments.overwrite,
            allow_code=arguments.allow_code,
        )
    print_text(summary(result, arguments.details))
    print_written(folder, not arguments.no_report)
