"""Tell simcount's own files by what they hold, in a folder that has no record of them.

Version 0.1.0 kept no record, and a copy of a folder may leave it behind.
"""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import xarray as xr

from simcount.errors import InputError
from simcount.files import file_digest
from simcount.report.columns import USED
from simcount.report.table import MEDIAN_MARK
from simcount.report.tables import every_table
from simcount.results import netcdf, ownership, store
from simcount.results.tidy import write_tidy
lazy from simcount.report import page

# Version 0.1.0 drew these figures, 8 inches wide and undated. Today's would not match them.
_FIGURES = (
    "heatmap",
    "coverage",
    "coverage_randomized",
    "total_coverage",
    "coverage_width",
    "in_sample",
    "calibration_by_group",
    "calibration_by_stratum",
    "rootogram",
    "pit",
    "zip",
)
_FIGURE_SIGNS = {
    "png": (b"IHDR" + (1600).to_bytes(4, "big"), b"Matplotlib"),
    "svg": (b'width="576pt"', b'<g id="figure_1">'),
    "pdf": (b"/MediaBox [ 0 0 576 ", b"Matplotlib"),
}
_DATES = (b"<dc:date>", b"/CreationDate")


def _drawn_by_first_version(result: xr.Dataset, folder: Path) -> Iterator[str]:
    def content(name: str) -> bytes:
        return (folder / name).read_bytes() if (folder / name).is_file() else b""

    versions = ", ".join(map(" ".join, json.loads(result.attrs["versions"]).items()))
    if content(store.REPORT).endswith(f"Made with {versions}.</p>\n</body>\n</html>".encode()):
        yield store.REPORT
    for figure in _FIGURES:
        for kind, signs in _FIGURE_SIGNS.items():
            drawn = content(name := f"figures/{figure}.{kind}")
            if all(sign in drawn for sign in signs) and not any(date in drawn for date in _DATES):
                yield name


def _tabulated_by_first_version(result: xr.Dataset, folder: Path) -> Iterator[str]:
    """Its tables were today's, but for a few columns, names and marks."""
    if not (folder / "tables").is_dir():
        return
    for table in every_table(result.assign_attrs(periods="[]")):
        names, labels = table.labels + table.headers, len(table.labels)
        kept = [i for i, name in enumerate(names) if i < labels or name not in (USED, "rmse")]
        first = replace(
            table,
            headers=[names[i].replace("% coverage", "% Wald coverage") for i in kept[labels:]],
            rows=[[row[i].replace(MEDIAN_MARK, "m") for i in kept] for row in table.rows],
            notes=[n.replace(MEDIAN_MARK, "m") for n in table.notes if not n.startswith(USED)],
        )
        if table.name == "by_stratum":
            first.title = first.title.replace(
                f"levels of {table.labels[-1]}", "levels of the chosen covariate"
            )
            first.labels = [*table.labels[:-1], "stratum"]
        for kind in ("md", "csv"):
            path = folder / (name := f"tables/{table.name}.{kind}")
            if path.is_file() and path.read_bytes() == first.as_file(kind):
                yield name


def _made_from(result: xr.Dataset, folder: Path, drawings: bool) -> Iterator[str]:
    """The files that the result would give again, byte for byte."""
    if (summary := folder / store.SUMMARY).is_file():
        with tempfile.TemporaryDirectory() as scratch:
            write_tidy(result, again := Path(scratch, store.SUMMARY))
            if file_digest(again) == file_digest(summary):
                yield store.SUMMARY
    tables = [kind for kind in ("md", "csv", "tex") if any(folder.glob(f"tables/*.{kind}"))]
    figures = [kind for kind in _FIGURE_SIGNS if any(folder.glob(f"figures/*.{kind}"))]
    drawings = drawings and bool(figures or (folder / store.REPORT).exists())
    if tables or drawings:
        contents = page.table_files(result, tables)
        if drawings:
            contents |= page.drawn_files(result, figures)
        for name, content in contents.items():
            if (folder / name).is_file() and (folder / name).read_bytes() == content:
                yield name


def recognize_own_files(folder: Path) -> None:
    """Give the folder its record, if it has none and holds a result."""
    if ownership.recorded(folder) or not (folder / store.RESULT).is_file():
        return
    try:
        result = store.load(folder)
    except InputError:
        return
    if "fits" not in result:
        return
    sealed = netcdf.is_sealed((folder / store.RESULT).read_bytes())
    names = [store.RESULT, *_made_from(result, folder, drawings=sealed)]
    if not sealed:
        names += _drawn_by_first_version(result, folder)
        names += _tabulated_by_first_version(result, folder)
    ownership.record(folder, {name: folder / name for name in names})
