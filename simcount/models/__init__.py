"""Batched fits on arrays, their covariances, and why an estimate may not exist."""

from simcount.arrays import Floats
from simcount.config.models import ModelOptions
from simcount.models.base import Fitted
from simcount.models.fits import Fits
from simcount.models.joint import JointFits
from simcount.models.mixed import MixedFits
from simcount.models.rows import Rows


def fit_model(options: ModelOptions, rows: Rows, y: Floats) -> Fitted:
    """A negative binomial with one size has a faster fitter, and refinements, of its own."""
    if options.grouping:
        return MixedFits.of(options, rows, y)
    return Fits.of(options, rows, y) if options.has_one_size else JointFits.of(options, rows, y)
