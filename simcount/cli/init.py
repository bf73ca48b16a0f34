"""`simcount init`."""

from argparse import Namespace
from importlib import resources

from simcount.errors import InputError


def main(arguments: Namespace) -> None:
    starter = resources.files(__package__).joinpath("starter.toml").read_bytes()
    try:
        with arguments.path.open("xb") as file:
            file.write(starter)
    except FileExistsError:
        raise InputError(
            f"{arguments.path} already exists. Give another name: simcount init NAME.toml"
        ) from None
    print(f"Wrote {arguments.path}. Edit it, then run: simcount run {arguments.path}")
