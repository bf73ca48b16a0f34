"""What a result keeps of the user's tables: where they were and their digests.

People pass results around as simulations, so the rows themselves are kept only on request.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from simcount.data.columns import Labels, digest_of, values_of
from simcount.errors import InputError
from simcount.results.views import AnyVariable
from simcount.study.recipe import Tables


class TableNote(NamedTuple):
    path: str  # as the config gives it
    exposure: str | None
    location: str | None  # relative to the result's folder; None for a table held in memory
    digest: str  # of the columns used, so that saving the table again does not change it


def _relative(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another of Windows' drives
        return file.resolve().as_posix()


def table_notes(tables: Tables, files: dict[str, Path], folder: Path) -> str:
    """As JSON, for a result that will be saved in `folder`."""
    notes = []
    for (path, exposure), table in tables.items():
        location = _relative(files[path], folder) if path in files else None
        notes.append(TableNote(path, exposure, location, digest_of(table.columns))._asdict())
    return json.dumps(notes)


def stored_notes(result: xr.Dataset) -> list[TableNote]:
    return [TableNote(**note) for note in json.loads(result.attrs.get("tables", "[]"))]


def find_table(note: TableNote, folder: Path) -> Path:
    """Where it was, or else beside the result, or else where the config says."""
    places = [folder / note.location] if note.location else []
    places += [folder / Path(note.path).name, Path(note.path)]
    for place in places:
        if place.is_file():
            return place
    if note.location is None:
        raise InputError(
            f"This result does not hold the rows of its table, {note.path}. Run its config again "
            "with the table. To have a result carry the rows, set keep_table_rows = true."
        )
    raise InputError(
        f"This result does not hold the rows of its table, and {os.path.normpath(places[0])} is "
        f"not there. Put the table there, or at {places[1]}."
    )


def table_variables(tables: Tables) -> dict[str, AnyVariable]:
    """The columns that a study used, in the form that `stored_frames` reads back."""
    longest = max((table.rows for table in tables.values()), default=0)
    variables: dict[str, AnyVariable] = {}
    for (path, _), table in tables.items():
        for name, column in table.columns.items():
            about = {
                "description": "A column of the table of covariates.",
                "table": path,
                "column": name,
                "rows": table.rows,
            }
            values = values_of(column)[0]
            if isinstance(column, Labels):
                about["levels"] = json.dumps(column.levels)
            variables[f"table_column_{len(variables)}"] = xr.Variable(
                "table_row", np.resize(values, longest), about
            )
    return variables


def stored_frames(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    columns: dict[str, dict[str, Any]] = {}
    for variable in result.data_vars.values():
        if "table" in (about := variable.attrs):
            values: Any = variable.values[: about["rows"]]
            if "levels" in about:
                values = pd.Categorical.from_codes(values.astype(int), json.loads(about["levels"]))
            columns.setdefault(about["table"], {})[about["column"]] = values
    return {path: pd.DataFrame(own) for path, own in columns.items()}
