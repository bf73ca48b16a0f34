"""A fitted model's kind and parameters, in words."""

from collections.abc import Iterator

import numpy as np

from simcount.errors import counted
from simcount.families import stated
from simcount.kernels.joint.batch import NO_ZEROS, SIZE_ZERO
from simcount.models.base import Fitted
from simcount.models.joint import JointFits
from simcount.models.mixed import MixedFits

_ZERO_PARTS = {"zero_inflation": "extra zeros", "hurdle": "hurdle"}


def _dispersion(fits: Fitted) -> Iterator[str]:
    family, dispersion = fits.family_and_dispersion
    if family.parameter is None:
        return
    name = family.parameter.name
    fact = f"{name.replace('_', ' ')} {stated(family, dispersion)[name][0]:.5g}"
    if getattr(fits.options, name) is not None:
        fact += " (fixed)"
    elif dispersion[0] == 0:
        fact += " (no overdispersion)"
    yield fact


def _boundaries(fits: JointFits) -> Iterator[str]:
    if fits.limits[0] & SIZE_ZERO:
        yield "truncated size 0 (the logarithmic series)"
    if fits.limits[0] & NO_ZEROS:
        log_odds = fits.law(fits.rows).log_odds
        assert log_odds is not None
        what = "no zeros" if fits.options.zero_part == "hurdle" else "no extra zeros"
        yield what if log_odds.max() < -15 else f"{what} in some rows"


def describe_model(fits: Fitted) -> tuple[str, list[str]]:
    """A title for the first fit, and facts about it."""
    options, facts = fits.options, list(_dispersion(fits))
    title = options.counts.title
    if key := options.zero_part:
        title += f" with {_ZERO_PARTS[key]} ~ {getattr(options, key).strip().lstrip('~ ')}"
    if isinstance(fits, JointFits):
        facts += _boundaries(fits)
    if isinstance(fits, MixedFits):
        clusters = counted(len(np.unique(fits.problem.cluster[0])), "cluster")
        facts.append(f"{clusters} with sd {fits.cluster_sd[0]:.4g}")
    if options.firth:
        facts.append("Firth estimates")
    if options.covariance != "model":
        facts.append(f"{options.covariance} covariance")
    return title, [*facts, f"{options.inference} inference"]
