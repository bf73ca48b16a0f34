"""`simcount solve`."""

from argparse import Namespace

from simcount.cli.output import print_text
from simcount.cli.settings import cluster_client, named_values
from simcount.config.arithmetic import computed
from simcount.errors import InputError
from simcount.study.solve import solve


def main(arguments: Namespace) -> None:
    ((statistic, text),) = named_values([arguments.target], "--target").items()
    try:
        target = computed(text)
    except InputError:
        raise InputError(f"--target: {text!r} is not a number. Write it as in power=0.9.") from None
    with cluster_client(arguments.scheduler) as client:
        found = solve(
            arguments.study,
            arguments.setting,
            statistic,
            target,
            between=arguments.between,
            at=named_values(arguments.at, "--at"),
            tolerance=arguments.tolerance,
            workers=arguments.workers,
            client=client,
            allow_code=arguments.allow_code,
        )
    print_text(str(found))
