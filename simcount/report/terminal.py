"""What the command line prints."""

import itertools
import re
import textwrap

import xarray as xr

from simcount.report import tables
from simcount.report.findings import sentences
from simcount.report.findings_of_study import failure_messages, precision
from simcount.results.views import as_check, config_of, is_study

_MOST_ROWS = 150


def bullets(texts: list[str]) -> str:
    printable = (re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", sentence) for sentence in texts)
    return "\n".join(
        textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ") for text in printable
    )


def summary(result: xr.Dataset) -> str:
    """For a study the tables that it asked for, and for a check all of them; then the findings."""
    result = as_check(result)
    if not is_study(result):
        kinds = [
            kind
            for kind in tables.EVERY_KIND
            if kind not in (tables.limit_tables, tables.coefficient_tables)
        ]
        shown = [table for kind in kinds for table in kind(result)]
        return "\n\n".join(
            [*(table.as_text() for table in shown), "Findings", bullets(sentences(result))]
        )
    pairs = result.sizes["model"] * result.sizes["procedure"]
    corner = tables.first_cells(result, _MOST_ROWS // pairs)
    if groups := config_of(result).get("statistics"):
        asked = [kind for group in groups for kind in tables.OF_GROUP.get(group, ())]
    else:
        asked = [tables.coverage_tables, tables.power_tables]
    if "hypothesis_power" in result:
        asked.append(tables.power_tables)
    asked += [tables.own_tables, tables.precision_tables]
    shown = [table for kind in dict.fromkeys(asked) for table in kind(corner)]
    failed = failure_messages(result)
    shown += tables.fit_tables(corner) if failed or not shown else []
    parts = [table.shortened(_MOST_ROWS).as_text() for table in shown]
    if corner["fits"].size < result["fits"].size:
        parts.append("Only the first cells are shown. summary.csv has them all.")
    return "\n\n".join(
        [
            *parts,
            "Findings",
            bullets([*itertools.chain(sentences(result), failed, precision(result))]),
        ]
    )
