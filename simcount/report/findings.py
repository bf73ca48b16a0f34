"""A result's findings, as data and as plain sentences."""

import pandas as pd
import xarray as xr

from simcount.errors import InputError
from simcount.report.findings_of_study import study_findings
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
        return stored_findings(result)
    return pd.DataFrame(
        [["", "note", "", float("nan"), text] for text in study_findings(result)], columns=COLUMNS
    )


def sentences(result: xr.Dataset) -> list[str]:
    return (
        list(study_findings(result)) if is_study(result) else result.attrs["findings"].splitlines()
    )
