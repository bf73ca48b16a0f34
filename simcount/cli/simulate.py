"""`simcount simulate`."""

from argparse import Namespace

from simcount.cli.output import print_csv
from simcount.errors import InputError
from simcount.study.simulate import simulate


def main(arguments: Namespace) -> None:
    for setting in arguments.cell:
        if "=" not in setting:
            raise InputError(f"--cell: write NAME=VALUE, not {setting!r}.")
    cell = dict(setting.split("=", 1) for setting in arguments.cell)
    print_csv(simulate(arguments.study, arguments.replicate, cell, allow_code=arguments.allow_code))
