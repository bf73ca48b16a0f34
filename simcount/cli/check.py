"""`simcount check`."""

from argparse import Namespace

from simcount.analysis.study_files import rows_path
from simcount.api import check
from simcount.cli.inputs import read_test, read_training
from simcount.cli.output import print_text, print_written, results_folder
from simcount.cli.residuals import outputs_of, write_residuals
from simcount.files import refuse_to_replace_inputs
from simcount.report.terminal import summary


def main(arguments: Namespace) -> None:
    folder = results_folder(arguments, arguments.data)
    outputs = outputs_of(folder, arguments.residuals)
    if arguments.write_study:
        outputs += [arguments.write_study, rows_path(arguments.write_study)]
    refuse_to_replace_inputs(outputs, [path for path in (arguments.data, arguments.test) if path])
    roles, data = read_training(arguments, [arguments.split, arguments.time, *arguments.by])
    test = read_test(arguments, roles, data) if arguments.test else None
    passed_on = (
        "exposure",
        "split",
        "folds",
        "cluster",
        "time",
        "by",
        "categories",
        "seed",
        "write_study",
        "overwrite",
    )
    result = check(
        arguments.formula,
        data,
        test=test,
        models=arguments.model or None,
        levels=arguments.level or [0.95],
        procedures=arguments.procedure,
        out=folder,
        progress=True,
        report=not arguments.no_report,
        **{name: getattr(arguments, name) for name in passed_on},
    )
    if arguments.residuals:
        write_residuals(result, arguments.residuals)
    print_text(summary(result, arguments.details))
    print_written(folder, not arguments.no_report)
    if arguments.write_study:
        print_text(
            "\nTo see how well intervals cover at this design: simcount run "
            f"{arguments.write_study}"
        )
