"""The findings and the residuals that a check or an assessment carries."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from simcount.errors import InputError

COLUMNS = ["model", "kind", "subject", "p_value", "text"]
RECOMMENDATION = "recommendation"


def _as_text(rows: Sequence[Sequence[Any]]) -> str:
    """What concerns every model leads, then each model's findings together."""
    order = list(dict.fromkeys(["", *(row[0] for row in rows)]))
    ordered = sorted(rows, key=lambda row: order.index(row[0]))
    return "\n".join(f"{model}: {text}" if model else text for model, *_, text in ordered)


def store_findings(result: xr.Dataset, rows: Sequence[Sequence[Any]]) -> None:
    plain = [[*row[:3], None if math.isnan(row[3]) else float(row[3]), row[4]] for row in rows]
    result.attrs |= {"findings": _as_text(rows), "findings_table": json.dumps(plain)}


def stored_findings(result: xr.Dataset) -> pd.DataFrame:
    """Where a result has only their text, each line is a note."""
    if "findings_table" in result.attrs:
        rows = json.loads(result.attrs["findings_table"])
    else:
        rows = [
            ["", "note", "", None, line] for line in result.attrs.get("findings", "").splitlines()
        ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"p_value": float})


def store_residuals(result: xr.Dataset, table: pd.DataFrame) -> None:
    """An encoding is never written to a file."""
    result.encoding["residuals"] = table


def residuals(result: xr.Dataset) -> pd.DataFrame:
    """Each held-out row's count, mean, interval and randomized quantile residual, by model.

    The residual is the normal deviate of a uniform draw from [F(y - 1), F(y)], so under a true
    forecast it is standard normal. The interval is at the level nearest 95%. The index is the
    data's. These rows are the user's own, so they are not in a stored result.

    >>> import simcount
    >>> result = simcount.check("y ~ 1", {"y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]}, models=["poisson"])
    >>> residuals(result).columns.tolist()
    ['model', 'observed', 'mean', 'lower', 'upper', 'residual']
    """
    if not isinstance(result, xr.Dataset) or "residuals" not in result.encoding:
        raise InputError(
            "Residuals come with the result that check or assess returns, and are not stored. "
            "Run it again, from the command line with --residuals FILE."
        )
    return result.encoding["residuals"].copy()
