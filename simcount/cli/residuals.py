"""The file that `--residuals` asks for."""

from pathlib import Path

import xarray as xr

from simcount.cli.output import write_csv
from simcount.errors import InputError
from simcount.files import is_taken, whole
from simcount.results import store
from simcount.results.findings import residuals


def _refuse_to_replace(path: Path) -> None:
    """Nothing in such a file shows whether it has been edited since, so none is replaced."""
    if is_taken(path):
        raise InputError(f"--residuals: {path} already exists. Delete it, or choose another name.")
    if not path.parent.is_dir():
        raise InputError(f"--residuals: there is no folder {path.parent}.")


def outputs_of(folder: Path, residuals_file: Path | None) -> list[Path]:
    """What `check` and `assess` will write."""
    outputs = [folder / name for name in store.FILES]
    if residuals_file:
        _refuse_to_replace(residuals_file)
        outputs.append(residuals_file)
    return outputs


def write_residuals(result: xr.Dataset, path: Path) -> None:
    _refuse_to_replace(path)
    with whole(path) as draft, draft.open("wb") as file:
        write_csv(residuals(result).rename_axis("row").reset_index(), file)
