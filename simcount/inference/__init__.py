"""Tests and intervals for coefficients and for means: one module for each method."""

from simcount.inference.adjusted import Adjusted
from simcount.inference.restricted import Profile, Score
from simcount.inference.wald import Inference
from simcount.models.fits import Fits

_METHODS = {"wald": Inference, "score": Score, "profile": Profile, "adjusted": Adjusted}


def inference(fits: Fits) -> Inference:
    """By the method that the model's options name."""
    return fits.once(_METHODS[fits.options.inference])
