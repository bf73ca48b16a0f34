"""Tests and intervals for coefficients and for means: one module for each method."""

from collections.abc import Callable
from typing import Any

from simcount.inference.adjusted import Adjusted
from simcount.inference.joint import JointAdjusted, JointProfile, JointRobust, JointScore
from simcount.inference.mixed import MixedAdjusted, MixedProfile, MixedWald
from simcount.inference.restricted import Profile, Score
from simcount.inference.wald import Inference
from simcount.models.base import Fitted

_Methods = dict[str, Callable[[Any], Inference]]
_ONE_SIZE: _Methods = {"wald": Inference, "score": Score, "profile": Profile, "adjusted": Adjusted}
_JOINT: _Methods = _ONE_SIZE | {
    "score": JointScore,
    "profile": JointProfile,
    "adjusted": JointAdjusted,
}
_ROBUST: _Methods = {**_JOINT, "adjusted": JointRobust}
_MIXED: _Methods = {"wald": MixedWald, "profile": MixedProfile, "adjusted": MixedAdjusted}


def inference(fits: Fitted) -> Inference:
    """By the method that the model's options name."""
    options = fits.options
    if options.grouping:
        return fits.once(_MIXED[options.inference])
    if options.has_one_size:
        return fits.once(_ONE_SIZE[options.inference])
    return fits.once((_ROBUST if options.robust else _JOINT)[options.inference])
