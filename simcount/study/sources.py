"""Where a study comes from, and the tables and code that it names."""

import contextlib
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from simcount.config.files import read_config
from simcount.config.grid import Cell
from simcount.config.schema import plain
from simcount.data.columns import digest_of
from simcount.data.frames import as_frame
from simcount.errors import InputError
from simcount.results.store import load
from simcount.study.recipe import Tables, table_key
from simcount.study.stored_tables import find_table, stored_frames, stored_notes
from simcount.truth.table import own_rows, read_source

Study = str | Path | Mapping[str, Any] | xr.Dataset


class Source(NamedTuple):
    config: dict[str, Any]
    folder: Path  # that paths and module names are relative to
    frames: dict[str, pd.DataFrame]  # tables that are already in memory, by their path
    file: Path | None = None  # that the study was read from
    # From an earlier result: where its tables were found, and the digest that each must have.
    found: Mapping[str, Path] = {}
    digests: Mapping[tuple[str, str | None], str] = {}

    def table_file(self, path: str) -> Path:
        return self.found.get(path, self.folder / path)


def _earlier_study(result: xr.Dataset) -> Source:
    if result.attrs.get("kind") != "study":
        raise InputError("Only the result of a study can be run again.")
    file = Path(result.encoding["source"]) if "source" in result.encoding else None
    frames = stored_frames(result)
    absent = [note for note in stored_notes(result) if note.path not in frames]
    return Source(
        tomllib.loads(result.attrs["config"]),
        Path(),
        frames,
        file,
        {note.path: find_table(note, file.parent if file else Path()) for note in absent},
        {(note.path, note.exposure): note.digest for note in absent},
    )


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
    """From a TOML file, a dict, or an earlier result."""
    if isinstance(study, str | Path) and Path(study).suffix == ".nc":
        study = load(study)
    if isinstance(study, xr.Dataset):
        return _earlier_study(study)
    if isinstance(study, Mapping):
        frames: dict[str, pd.DataFrame] = {}
        return Source(plain(_set_frames_aside(study, frames)), Path(), frames)
    if not isinstance(study, str | Path):
        raise InputError(f"A study is a path or a dict, not {type(study).__name__}.")
    return Source(read_config(Path(study)), Path(study).parent, {}, Path(study))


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
                source.frames.get(path, source.table_file(path)), wanted, exposure, labels
            )
            tables[key] = own_rows(frame, exposure, labels, clustered)
            if key in source.digests and source.digests[key] != digest_of(tables[key].columns):
                raise InputError(
                    f"{source.table_file(path)} is not the table that this result was made from: "
                    "the columns used have changed. To study the new table, run the config."
                )
    return tables


def table_files(source: Source, tables: Tables) -> dict[str, Path]:
    """By the path that the config gives."""
    return {path: source.table_file(path) for path, _ in tables if path not in source.frames}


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
