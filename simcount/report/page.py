"""report.html: one file that needs no network and runs no script."""

import base64
import io
import json
import warnings
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from simcount.files import refuse_to_replace_theirs
from simcount.plot.canvas import own_style
from simcount.report import tables
from simcount.report.figures import Captioned, figures
from simcount.report.findings import sentences
from simcount.report.findings_of_study import failure_messages, precision
from simcount.results import ownership
from simcount.results.store import REPORT
from simcount.results.views import as_check, config_of, is_study, label, varied

_MOST_CELLS = 500
_MOST_ROWS = 1000


def _rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(kind)
    with warnings.catch_warnings():
        # A label in a script that the font lacks still stands whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=200, metadata=undated)
    return buffer.getvalue()


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        parts = (
            f"{key} ({_inline(entry)})" if isinstance(entry, dict) else f"{key} = {_inline(entry)}"
            for key, entry in value.items()
        )
        return ", ".join(parts)
    return ", ".join(map(_inline, value)) if isinstance(value, list) else label(value)


def _design(result: xr.Dataset) -> dict[str, str]:
    if not is_study(result):
        config = json.loads(result.attrs["config"])
        return {
            key.replace("_", " "): _inline(value)
            for key, value in config.items()
            if value is not None
        }
    config, at_most = config_of(result), "at most " if "hit_cap" in result else ""
    design = {
        "replicates": (
            f"{at_most}{result.attrs['replications']:,} in each cell, from seed "
            f"{result.attrs['seed']}"
        )
    }
    design |= {f"varied: {dim}": _inline(result[dim].values.tolist()) for dim in varied(result)}
    design |= {key: _inline(config[key]) for key in ("exclude", "precision") if config.get(key)}
    design |= {f"truth: {key}": _inline(value) for key, value in config["truth"].items()}
    design |= {
        f"{sample} sample": _inline(config[sample])
        for sample in ("train", "test")
        if config.get(sample)
    }
    for kind in ("model", "procedure", "own_statistic"):
        design |= {
            f"{kind.replace('_', ' ')}: {name}": _inline(spec)
            for name, spec in config.get(f"{kind}s", {}).items()
        }
    return design


def _page(result: xr.Dataset, drawn: list[Captioned]) -> str:
    corner = tables.first_cells(result, _MOST_CELLS)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(template).render(
        study=is_study(result),
        findings=sentences(result),
        has_coverage="coverage" in result,
        precision=list(precision(result)) if is_study(result) else [],
        design=_design(result),
        figures=[(base64.b64encode(_rendered(one.figure, "svg")).decode(), one) for one in drawn],
        tables=[
            table.shortened(_MOST_ROWS) for kind in tables.EVERY_KIND for table in kind(corner)
        ],
        partial=corner["fits"].size < result["fits"].size,
        fits=[table.shortened(_MOST_ROWS) for table in tables.fit_tables(corner)],
        failures=failure_messages(result),
        config=result.attrs["config"],
        versions=json.loads(result.attrs["versions"]),
    )


def drawn_files(result: xr.Dataset, figure_kinds: Collection[str]) -> dict[str, bytes]:
    """The page and its figures, by their paths within a folder of results."""
    result = as_check(result)
    with own_style(from_defaults=True):
        drawn = list(figures(result))
        files = {REPORT: _page(result, drawn).encode()}
        for kind in figure_kinds:
            files |= {f"figures/{one.name}.{kind}": _rendered(one.figure, kind) for one in drawn}
    return files


def table_files(result: xr.Dataset, kinds: Collection[str]) -> dict[str, bytes]:
    every = tables.every_table(as_check(result)) if kinds else ()
    return {f"tables/{table.name}.{kind}": table.as_file(kind) for table in every for kind in kinds}


def write_report(
    result: xr.Dataset,
    folder: Path,
    figure_kinds: Collection[str] = (),
    table_kinds: Collection[str] = (),
) -> None:
    """Write the page, and export its figures (png, svg, pdf) and tables (md, csv, tex)."""
    refuse_to_replace_theirs(ownership.in_the_way(folder, [REPORT]))
    ownership.write(folder, drawn_files(result, figure_kinds) | table_files(result, table_kinds))
