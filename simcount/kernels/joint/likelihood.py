"""The log-likelihood of one data set: a count part, and any zero part around it."""

import math

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import exp
from simcount.kernels.jit import routine
from simcount.kernels.joint.counts import (
    negative_binomial,
    small_counts,
    small_nb1_counts,
    truncate,
)
from simcount.kernels.joint.foreign import differences
from simcount.kernels.joint.terms import (
    HURDLE,
    INFLATED,
    NO_ZERO_PART,
    Data,
    Likelihood,
    Terms,
    within_reach,
)
from simcount.kernels.linalg import combine, dot, total

_FACTORS_AT_ONCE = 512
# A count past the first would overflow its product. Past a mean of the second, products are slow.
_LONGEST_PRODUCT, _USUAL_PRODUCT = 150, 30.0


@routine
def _has_short_products(data: Data) -> bool:
    some = 0 < len(data.above) <= _LONGEST_PRODUCT
    return some and total(data.above) <= _USUAL_PRODUCT * len(data.y)


@routine
def _add_zero_part(data: Data, terms: Terms, inflated: bool, precision: float) -> float:
    """Returns the part of the log-likelihood that is left out of the rows' `value`."""
    out, zero, rows = terms.counts, terms.zero, len(data.y)
    odds, evidence, doubt, share, factor, _ = terms.spare
    for i in range(rows):
        odds[i] = exp(-min(abs(terms.log_odds[i] + data.zero_offset[i]), 200.0))
    # The log odds that a count came from the count part, and the odds of the less likely source.
    for i in range(rows):
        lead = out.value[i] - terms.log_odds[i] - data.zero_offset[i] if inflated else -np.inf
        evidence[i], doubt[i] = np.inf if data.y[i] > 0.0 else lead, 0.0
    for i in range(rows if inflated else 0):
        doubt[i] = exp(-abs(evidence[i])) if abs(evidence[i]) < 200.0 else 0.0
    for i in range(rows):
        log_odds, counted = terms.log_odds[i] + data.zero_offset[i], evidence[i] > 0.0
        likelier, surer = 1.0 / (1.0 + odds[i]), 1.0 / (1.0 + doubt[i])
        out.value[i] = (out.value[i] if counted else log_odds) - max(log_odds, 0.0)
        factor[i], share[i] = (1.0 + doubt[i]) * likelier, surer if counted else doubt[i] * surer
        extra = doubt[i] * surer if counted else surer
        zero.z[i] = extra - (likelier if log_odds > 0.0 else odds[i] * likelier)
        doubt[i] *= surer * surer
        zero.zz[i] = doubt[i] - odds[i] * likelier * likelier
    for i in range(rows):
        kept, pull = data.used[i], precision * terms.log_odds[i]
        out.value[i] -= 0.5 * pull * terms.log_odds[i]
        zero.z[i], zero.zz[i] = kept * (zero.z[i] - pull), kept * (zero.zz[i] - precision)
    for i in range(rows if inflated else 0):
        zero.zm[i] = -doubt[i] * data.used[i] * out.m[i]
        zero.za[i] = -doubt[i] * data.used[i] * out.a[i]
    for i in range(rows if inflated else 0):
        m, a = out.m[i], out.a[i]
        out.mm[i] = share[i] * out.mm[i] - zero.zm[i] * m
        out.ma[i] = share[i] * out.ma[i] - zero.zm[i] * a
        out.aa[i] = share[i] * out.aa[i] - zero.za[i] * a
        out.m[i], out.a[i] = share[i] * m, share[i] * a
    # Each factor is between 1/2 and 2, so one logarithm serves hundreds of them.
    logs = 0.0
    for start in range(0, rows, _FACTORS_AT_ONCE):
        product, some, used = 1.0, factor[start:], data.used[start : start + _FACTORS_AT_ONCE]
        for i in range(len(used)):
            product *= some[i] if used[i] > 0.0 else 1.0
        logs += math.log(product)
    return logs


@routine
def evaluate(
    data: Data, model: Likelihood, coef: Floats, dispersion: float, terms: Terms
) -> tuple[float, float, float]:
    """The log-likelihood and its two derivatives in a. The rows' terms are left in `terms`.

    Their `a` and `aa` lack whatever was pooled, and their `value` lacks more.
    """
    rows, count_terms, truncation = len(data.y), len(data.x), 0.0
    out, log_mean = terms.counts, terms.log_mean[:rows]
    combine(log_mean, coef[:count_terms], data.x)
    for i in range(rows):
        log_mean[i] += data.offset[i]
        terms.mean[i] = exp(within_reach(log_mean[i]))
    if model.zero_part == HURDLE:
        truncation = 1.0 - model.untruncated / max(data.counted_rows, 1.0)
    if model.log_pmf:
        value = slope = bend = 0.0
        differences(out, model.log_pmf, data.y, terms.mean, dispersion, model.power)
        if truncation:
            zeros = terms.nothing[:rows]
            differences(terms.spare, model.log_pmf, zeros, terms.mean, dispersion, model.power)
            truncate(out, terms.spare, rows, truncation)
    elif model.power == 2.0 and ((len(data.above) and model.pooled) or not len(data.tally.value)):
        value, slope, bend = small_counts(data, dispersion, terms, truncation)
    elif model.power == 1.0 and _has_short_products(data):
        value, slope, bend = small_nb1_counts(data, dispersion, terms, truncation)
    else:
        value, slope, bend = negative_binomial(data, model, dispersion, terms, truncation)
    for i in range(rows):
        out.value[i] += min((log_mean[i] - within_reach(log_mean[i])) * out.m[i], 0.0)
    if model.zero_part != NO_ZERO_PART:
        combine(terms.log_odds[:rows], coef[count_terms : count_terms + len(data.z)], data.z)
        precision = model.zero_precision / data.rows
        value += _add_zero_part(data, terms, model.zero_part == INFLATED, precision)
    for i in range(rows):
        counted = data.counted[i]
        out.m[i], out.mm[i], out.ma[i] = (
            counted * out.m[i],
            counted * out.mm[i],
            counted * out.ma[i],
        )
    value += dot(data.used, out.value)
    return value, slope + dot(data.counted, out.a), bend + dot(data.counted, out.aa)
