"""Figures. Each function takes a result and returns a matplotlib Figure.

Keywords select from the result as `.sel` does, such as `level=0.8`, `model="negbin"` or `n=30`.
"""

from simcount.plot.calibration import calibration, pit, rootogram
from simcount.plot.curves import curve, power_curve
from simcount.plot.estimates import zip_plot
from simcount.plot.intervals import coverage, coverage_width, heatmap, in_sample
from simcount.plot.loops import nested_loop
from simcount.plot.residuals import actual_expected, binned_residuals, lift, qq

__all__ = [
    "actual_expected",
    "binned_residuals",
    "calibration",
    "coverage",
    "coverage_width",
    "curve",
    "heatmap",
    "in_sample",
    "lift",
    "nested_loop",
    "pit",
    "power_curve",
    "qq",
    "rootogram",
    "zip_plot",
]
