"""report.html: one file that needs no network, and can be read without its script."""

import base64
import hashlib
import io
import json
import warnings
from collections.abc import Collection, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
import xarray as xr
from matplotlib.figure import Figure

from simcount.files import refuse_to_replace_theirs
from simcount.plot.canvas import own_style
from simcount.plot.chart import Chart, Place
from simcount.plot.painter import paint
from simcount.report import tables
from simcount.report.answer import answer
from simcount.report.choices import first_seen, leading_first
from simcount.report.design import design_of
from simcount.report.figures import Captioned, figures
from simcount.report.findings_of_study import failure_messages, precision
from simcount.report.glossary import Glossary
from simcount.report.payload import has_every_cell, menus, payload
from simcount.report.table import Table
from simcount.results import ownership
from simcount.results.store import REPORT
from simcount.results.views import as_check, is_study

_MOST_CELLS = 500
# Of the whole page. What the pictures leave is shared between the charts and the tables.
_MOST_BYTES, _MOST_PICTURE_BYTES = 4_700_000, 2_200_000
_MOST_LEVELS = 4
_Painted = dict[str, Figure]  # by the name of its file


class _Shown(NamedTuple):
    name: str
    is_chart: bool
    images: list[tuple[str, str]]  # each one's title, and its SVG in base 64
    caption: str

    @property
    def words(self) -> list[str]:
        return [self.images[0][0], self.caption]


def _rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(kind)
    figure.savefig(buffer, format=kind, dpi=200, metadata=undated)
    return buffer.getvalue()


def _for_the_page(figure: Figure) -> tuple[str, str]:
    """Text stays text, which is small, and lets the browser find letters that our fonts lack."""
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return figure.get_suptitle(), base64.b64encode(_rendered(figure, "svg")).decode()


def _painted(one: Captioned, at: Place, other_levels: bool) -> Iterator[tuple[str, Figure]]:
    if not isinstance(chart := one.drawing, Chart):
        yield one.name, chart
        return
    yield one.name, paint(chart, chart.within(at))
    if other_levels and one.at_each_level and "level" in chart.chosen:
        others = [level for level in chart.coordinates["level"] if level != at["level"]]
        for level in others[: _MOST_LEVELS - 1]:
            yield f"{one.name}_{100 * level:g}", paint(chart, at | {"level": level})


def _within_bounds(every: list[Table], most_bytes: int) -> list[Table]:
    """All their rows or, if that is too much for a page, an equal allowance."""
    most = max((len(table.rows) for table in every), default=0)
    sizes = [[len("<td></td>".join(row).encode()) + 20 for row in one.rows] for one in every]
    while sum(sum(rows[:most]) for rows in sizes) > most_bytes:
        most = most * 3 // 4
    return [table.shortened(most) for table in every]


def _pictures(drawn: list[tuple[Captioned, _Painted]]) -> list[_Shown]:
    """Each figure, and its other levels while there is room."""
    firsts = [_for_the_page(own[one.name]) for one, own in drawn]
    shown, spent = [], sum(len(image) for _, image in firsts)
    for (one, own), first in zip(drawn, firsts, strict=True):
        images = [first]
        for figure in list(own.values())[1:]:
            if (spent := spent + len(first[1])) <= _MOST_PICTURE_BYTES:
                images.append(_for_the_page(figure))
        shown.append(_Shown(one.name, isinstance(one.drawing, Chart), images, one.caption))
    return shown


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _page(result: xr.Dataset, at: Place, drawn: list[tuple[Captioned, _Painted]]) -> str:
    charts = {one.name: one.drawing for one, _ in drawn if isinstance(one.drawing, Chart)}
    pictures = _pictures(drawn)
    taken = sum(len(image) for one in pictures for _, image in one.images)
    room = _MOST_BYTES - min(taken, 3 * _MOST_BYTES // 4)
    packed, offered = payload(charts, at, 2 * room // 3)
    corner, script = tables.first_cells(result, _MOST_CELLS), _asset("page.js")
    models = {"model": result["model"].values.tolist()} if charts else {}
    *every, fits = _within_bounds(
        list(tables.every_table(corner)), max(room - len(packed), room // 3)
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(_asset("page.html")).render(
        study=is_study(result),
        answer=answer(result),
        glossary=Glossary(),
        precision=list(precision(result)) if is_study(result) else [],
        menus=menus(offered | models, at),
        has_every_cell=has_every_cell(charts, offered),
        figures=pictures,
        tables=every,
        partial=corner["fits"].size < result["fits"].size,
        fits=fits if result["fits"].any() else None,
        failures=failure_messages(result),
        design=design_of(result),
        command=result.attrs.get("command"),
        config=result.attrs["config"],
        versions=json.loads(result.attrs["versions"]),
        charts=packed,
        style=_asset("page.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def drawn_files(
    result: xr.Dataset, figure_kinds: Collection[str], chosen: Mapping[str, Any] = {}
) -> dict[str, bytes]:
    """The page and its figures, by their paths within a folder of results."""
    result = as_check(result)
    at = first_seen(result, chosen)
    with own_style(from_defaults=True):
        drawn = [
            (one, dict(_painted(one, at, other_levels="level" not in chosen)))
            for one in leading_first(result, figures(result, at))
        ]
        files = {REPORT: _page(result, at, drawn).encode()}
        for name, figure in (pair for _, own in drawn for pair in own.items()):
            files |= {f"figures/{name}.{kind}": _rendered(figure, kind) for kind in figure_kinds}
    return files


def table_files(result: xr.Dataset, kinds: Collection[str]) -> dict[str, bytes]:
    every = tables.every_table(as_check(result)) if kinds else ()
    return {f"tables/{table.name}.{kind}": table.as_file(kind) for table in every for kind in kinds}


def write_report(
    result: xr.Dataset,
    folder: Path,
    figure_kinds: Collection[str] = (),
    table_kinds: Collection[str] = (),
    chosen: Mapping[str, Any] = {},
) -> None:
    """Write the page, and export its figures (png, svg, pdf) and tables (md, csv, tex).

    `chosen` has the values of any settings, and the model, procedure or level, to draw.
    """
    refuse_to_replace_theirs(ownership.in_the_way(folder, [REPORT]))
    files = drawn_files(result, figure_kinds, chosen) | table_files(result, table_kinds)
    ownership.write(folder, files)
