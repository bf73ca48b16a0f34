"""A result's findings, as plain sentences."""

import xarray as xr

from simcount.report.findings_of_check import check_findings
from simcount.report.findings_of_study import study_findings
from simcount.results.views import is_study


def findings(result: xr.Dataset) -> list[str]:
    return list(study_findings(result) if is_study(result) else check_findings(result))
