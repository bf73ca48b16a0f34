"""Does my prediction interval really cover, and is my count model calibrated on new data?"""

from simcount.errors import FitError, InputError

# These are lazy, so that `simcount --help` does not wait for numba.
lazy from simcount import plot
lazy from simcount.analysis.fit import Fit, fit
lazy from simcount.analysis.many import ManyFits, fit_many
lazy from simcount.api import assess, check, run
lazy from simcount.distributions.forecast import Forecast
lazy from simcount.report.findings import findings
lazy from simcount.results.compare import compare
lazy from simcount.results.findings import residuals
lazy from simcount.results.store import load
lazy from simcount.study.simulate import simulate
lazy from simcount.study.solve import Solution, solve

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
