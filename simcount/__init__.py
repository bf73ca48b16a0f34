"""Does my prediction interval really cover, and is my count model calibrated on new data?"""

import importlib
from typing import TYPE_CHECKING, Any

from simcount.errors import FitError, InputError

if TYPE_CHECKING:
    from simcount import plot
    from simcount.analysis.fit import Fit, fit
    from simcount.analysis.many import ManyFits, fit_many
    from simcount.api import assess, check, run
    from simcount.distributions.forecast import Forecast
    from simcount.report.findings import findings
    from simcount.results.compare import compare
    from simcount.results.findings import residuals
    from simcount.results.store import load
    from simcount.study.simulate import simulate
    from simcount.study.solve import Solution, solve

__version__ = "0.2.0"
__all__ = [
    "Fit",
    "FitError",
    "Forecast",
    "InputError",
    "ManyFits",
    "Solution",
    "assess",
    "check",
    "compare",
    "findings",
    "fit",
    "fit_many",
    "load",
    "plot",
    "residuals",
    "run",
    "simulate",
    "solve",
]

# Each name is imported on first use, so that `simcount --help` does not wait for numba.
_HOMES = {
    "Fit": "analysis.fit",
    "Forecast": "distributions.forecast",
    "ManyFits": "analysis.many",
    "Solution": "study.solve",
    "assess": "api",
    "check": "api",
    "compare": "results.compare",
    "findings": "report.findings",
    "fit": "analysis.fit",
    "fit_many": "analysis.many",
    "load": "results.store",
    "residuals": "results.findings",
    "run": "api",
    "simulate": "study.simulate",
    "solve": "study.solve",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("simcount.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'simcount' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"simcount.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
