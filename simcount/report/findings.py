"""A result's findings, as data."""

import pandas as pd
import xarray as xr

from simcount.errors import InputError
from simcount.notebook import Sentences
from simcount.report.findings_of_study import findings_by_topic, most_serious_first
from simcount.results.findings import COLUMNS, stored_findings
from simcount.results.views import is_study


def findings(result: xr.Dataset) -> pd.DataFrame:
    """What a check, an assessment or a study found: model, kind, subject, p_value and text.

    The most serious come first. A row whose kind is "note" reports no fault.

    >>> import simcount
    >>> result = simcount.check("y ~ 1", {"y": [0, 1, 30] * 20}, models=["poisson"])
    >>> findings(result).kind[0]
    'overdispersion'
    """
    if not isinstance(result, xr.Dataset):
        raise InputError("Expected a result. simcount.load opens a stored one.")
    if not is_study(result):
        return Sentences(stored_findings(result))
    found = most_serious_first(findings_by_topic(result))
    return Sentences(found, columns=COLUMNS).astype({"p_value": float})
