"""`simcount simulate`."""

from argparse import Namespace

from simcount.cli.output import print_csv
from simcount.cli.settings import named_values
from simcount.study.simulate import simulate


def main(arguments: Namespace) -> None:
    cell = named_values(arguments.cell, "--cell")
    print_csv(simulate(arguments.study, arguments.replicate, cell, allow_code=arguments.allow_code))
