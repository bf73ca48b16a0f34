"""The file that `--residuals` asks for."""

from pathlib import Path

import xarray as xr

from simcount.cli.output import write_csv
from simcount.errors import InputError
from simcount.files import is_taken, whole
from simcount.results.findings import residuals


def refuse_to_replace_residuals(path: Path) -> None:
    """Nothing in such a file shows whether it has been edited since, so none is replaced."""
    if is_taken(path):
        raise InputError(f"--residuals: {path} already exists. Delete it, or choose another name.")
    if not path.parent.is_dir():
        raise InputError(f"--residuals: there is no folder {path.parent}.")


def write_residuals(result: xr.Dataset, path: Path) -> None:
    refuse_to_replace_residuals(path)
    with whole(path) as draft, draft.open("wb") as file:
        write_csv(residuals(result).rename_axis("row").reset_index(), file)
