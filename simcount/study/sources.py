"""Where a study comes from, and the tables and code that it names."""

import contextlib
import json
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from simcount.config.files import read_config
from simcount.config.grid import Cell
from simcount.config.schema import plain
from simcount.data.columns import Labels, values_of
from simcount.data.frames import as_frame
from simcount.errors import InputError
from simcount.results.store import load
from simcount.study.recipe import Tables, table_key
from simcount.truth.table import own_rows, read_source

Study = str | Path | Mapping[str, Any] | xr.Dataset


class Source(NamedTuple):
    config: dict[str, Any]
    folder: Path  # that paths and module names are relative to
    frames: dict[str, pd.DataFrame]  # tables that are already in memory, by their path


def _stored_frames(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    columns: dict[str, dict[str, Any]] = {}
    for variable in result.data_vars.values():
        if "table" in (about := variable.attrs):
            values: Any = variable.values[: about["rows"]]
            if "levels" in about:
                values = pd.Categorical.from_codes(values.astype(int), json.loads(about["levels"]))
            columns.setdefault(about["table"], {})[about["column"]] = values
    return {path: pd.DataFrame(own) for path, own in columns.items()}


def _set_frames_aside(
    value: Any, frames: dict[str, pd.DataFrame], keys: tuple[str, ...] = ()
) -> Any:
    """A config holds only what TOML can, so a table given as data gets a name in its place."""
    if not isinstance(value, Mapping):
        return value
    varied = keys[:1] == ("vary",) and isinstance(value.get("data"), pd.DataFrame)
    if varied or (keys[-1:] == ("table",) and "data" in value):
        if isinstance(value["data"], str):
            raise InputError("table.data must be a data frame. To vary it, vary the whole table.")
        frames[name := f"(data frame {len(frames) + 1})"] = as_frame(value["data"])
        return {"path": name} | {k: entry for k, entry in value.items() if k != "data"}
    return {k: _set_frames_aside(entry, frames, (*keys, k)) for k, entry in value.items()}


def open_study(study: Study) -> Source:
    """From a TOML file, a dict, or an earlier result, which holds all that it was made from."""
    if isinstance(study, str | Path) and Path(study).suffix == ".nc":
        study = load(study)
    if isinstance(study, xr.Dataset):
        if study.attrs.get("kind") != "study":
            raise InputError("Only the result of a study can be run again.")
        return Source(tomllib.loads(study.attrs["config"]), Path(), _stored_frames(study))
    if isinstance(study, Mapping):
        frames: dict[str, pd.DataFrame] = {}
        return Source(plain(_set_frames_aside(study, frames)), Path(), frames)
    if not isinstance(study, str | Path):
        raise InputError(f"A study is a path or a dict, not {type(study).__name__}.")
    return Source(read_config(Path(study)), Path(study).parent, {})


def load_tables(
    source: Source, cells: Sequence[Cell], wanted: Sequence[str], labels: set[str]
) -> Tables:
    tables: Tables = {}
    populations = [population for cell in cells for population in cell.populations.values()]
    clustered = any(population.clusters for population in populations)
    for population in populations:
        if population.table and (key := table_key(population)) not in tables:
            path, exposure = key
            frame = read_source(
                source.frames.get(path, source.folder / path), wanted, exposure, labels
            )
            tables[key] = own_rows(frame, exposure, labels, clustered)
    return tables


def table_variables(tables: Tables) -> dict[str, xr.Variable]:
    """The columns that a study used, in the form that `open_study` reads back."""
    longest = max((table.rows for table in tables.values()), default=0)
    variables: dict[str, xr.Variable] = {}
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


@contextlib.contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Let a config name a module that lies beside it, or in the working folder."""
    added = [str(folder.resolve()), str(Path.cwd())]
    sys.path[:0] = added
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)
