"""The count part's terms, for a negative binomial whose size may follow its mean."""

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log, log1p, log_and_gap, polynomial
from simcount.kernels.jit import routine
from simcount.kernels.joint.chances import chance_and_rest
from simcount.kernels.joint.saturated import saturated_terms
from simcount.kernels.joint.terms import CountTerms, Data, Likelihood, Terms, within_reach
from simcount.kernels.linalg import dot, fill

_GAP_SLOPE_SERIES = (-1 / 3, 2 / 4, -3 / 5, 4 / 6, -5 / 7)
_ZERO_BEND_SERIES = (-2 / 3, 6 / 4, -12 / 5, 20 / 6, -30 / 7)


@routine
def _deviance_terms(out: CountTerms, y: Floats, mean: Floats, dispersion: Floats) -> None:
    """Of minus `negbin.half_deviance`, with `a` standing for the row's own 1/size."""
    for i in range(len(y)):
        count, m, a = y[i], mean[i], dispersion[i]
        share = 1.0 / (1.0 + a * m)
        score, ratio = (count - m) * share, (1.0 + a * count) * share
        # gap is (t - log(1 + t)) / t^2.
        t = a * score
        inverse = 1.0 / t
        gap = log_and_gap(t, ratio)[1] * inverse * inverse if abs(t) > 1e-30 else 0.5
        gap_slope = (1.0 / ratio - 2.0 * gap) * inverse
        if abs(t) < 3e-3:
            gap_slope = polynomial(t, _GAP_SLOPE_SERIES)
        out.a[i] = fall = score * score * gap
        out.aa[i] = share * (score * score * score * gap_slope - 2.0 * fall * m)
        out.value[i], out.m[i] = -a * fall, score
        out.mm[i], out.ma[i] = ratio, m * share
    for i in range(len(y)):
        count, score, ratio, weight = y[i], out.m[i], out.mm[i], out.ma[i]
        poisson_like = weight
        if count > 0.0:
            inverse = 1.0 / count
            poisson_like = count * log_and_gap(-score * inverse, mean[i] * ratio * inverse)[1]
        out.value[i] -= poisson_like
        out.mm[i], out.ma[i] = -weight * ratio, -weight * score


@routine
def truncate(out: CountTerms, zero: CountTerms, rows: int, weight: float) -> None:
    """Take off `weight` times log P(Y > 0), given the terms of log P(Y = 0)."""
    for i in range(rows):
        chance, rest = chance_and_rest(zero.value[i] if zero.value[i] > -200.0 else -np.inf)
        out.value[i] -= weight * log(rest)
        zero.value[i] = chance / rest
    for i in range(rows):
        odds = zero.value[i]
        m, a = (1.0 + odds) * zero.m[i], (1.0 + odds) * zero.a[i]
        out.m[i] += weight * odds * zero.m[i]
        out.mm[i] += weight * odds * (zero.mm[i] + m * zero.m[i])
        out.ma[i] += weight * odds * (zero.ma[i] + m * zero.a[i])
        out.a[i] += weight * odds * zero.a[i]
        out.aa[i] += weight * odds * (zero.aa[i] + a * zero.a[i])


@routine
def _let_size_follow_mean(terms: Terms, rows: int, exponent: float) -> None:
    """From derivatives in the row's own 1/size to those in a, where 1/size = a mean^exponent."""
    out = terms.counts
    for i in range(rows):
        pull, rate = exponent * terms.dispersion[i], terms.rate[i]
        mixed = out.ma[i] + pull * out.aa[i] + exponent * out.a[i]
        out.m[i] += pull * out.a[i]
        out.mm[i] += pull * (out.ma[i] + mixed)
        out.ma[i], out.a[i], out.aa[i] = rate * mixed, rate * out.a[i], rate * rate * out.aa[i]


@routine
def negative_binomial(
    data: Data, model: Likelihood, dispersion: float, terms: Terms, truncation: float
) -> tuple[float, float, float]:
    """The count part's terms. Returns what was pooled: its value, and its two derivatives in a."""
    rows, exponent, out, spare = len(data.y), model.power - 2.0, terms.counts, terms.spare
    fill(terms.dispersion, dispersion)
    if exponent:
        for i in range(rows):
            terms.rate[i] = exp(exponent * within_reach(terms.log_mean[i]))
            terms.dispersion[i] = dispersion * terms.rate[i]
    _deviance_terms(out, data.y, terms.mean, terms.dispersion)
    value, slope, bend = data.tally.poisson_saturated, 0.0, 0.0
    if exponent or not model.pooled:
        saturated_terms(data.y, terms.dispersion, spare.value, spare.a, spare.aa)
        for i in range(rows):
            positive = data.y[i] > 0.0
            out.value[i] += spare.value[i] if positive else 0.0
            out.a[i] += spare.a[i] if positive else 0.0
            out.aa[i] += spare.aa[i] if positive else 0.0
    else:
        saturated_terms(data.tally.value, terms.dispersion, spare.value, spare.a, spare.aa)
        value += dot(data.tally.rows, spare.value)
        slope, bend = dot(data.tally.rows, spare.a), dot(data.tally.rows, spare.aa)
    if truncation:
        _deviance_terms(spare, terms.nothing[:rows], terms.mean, terms.dispersion)
        truncate(out, spare, rows, truncation)
    if exponent:
        _let_size_follow_mean(terms, rows, exponent)
    return value, slope, bend


@routine
def _terms_of_a_zero(out: CountTerms, mean: Floats, a: float, logs: Floats) -> None:
    """Of log P(Y = 0) = -log(1 + a m) / a. The logarithms are left in `logs`."""
    size = 1.0 / a
    for i in range(len(mean)):
        odds = a * mean[i]
        logs[i], out.a[i] = log_and_gap(odds, 1.0 + odds) if a else (0.0, 0.0)
    for i in range(len(mean)):
        m, odds = mean[i], a * mean[i]
        share = 1.0 / (1.0 + odds)
        weight, slope = m * share, (logs[i] - odds * share) * size * size
        if odds < 1.0:
            slope = m * weight - (out.a[i] * size * size if odds > 1e-30 else 0.5 * m * m)
        bend = (weight * weight - 2.0 * slope) * size
        if odds < 3e-3:
            bend = m * m * m * polynomial(odds, _ZERO_BEND_SERIES)
        out.value[i], out.a[i], out.aa[i] = -logs[i] * size if odds > 1e-30 else -m, slope, bend
        out.m[i], out.mm[i], out.ma[i] = -weight, -weight * share, weight * weight


@routine
def small_counts(
    data: Data, a: float, terms: Terms, truncation: float
) -> tuple[float, float, float]:
    """As `negative_binomial`, for one size and counts too small to lose digits in its plain form:

    P(y) = P(0) (m / (1 + a m))^y (1 + a) (1 + 2 a) ... (1 + (y - 1) a) / y!
    """
    rows, out, zero, logs = len(data.y), terms.counts, terms.spare, terms.rate
    _terms_of_a_zero(zero, terms.mean[:rows], a, logs)
    for i in range(rows):
        y = data.y[i]
        out.value[i] = zero.value[i] + y * (within_reach(terms.log_mean[i]) - logs[i])
        out.a[i], out.aa[i] = zero.a[i] + y * zero.m[i], zero.aa[i] + y * zero.ma[i]
    for i in range(rows):
        grown = 1.0 + a * data.y[i]
        out.m[i] = data.y[i] + grown * zero.m[i]
        out.mm[i], out.ma[i] = grown * zero.mm[i], grown * zero.ma[i] + data.y[i] * zero.m[i]
    if truncation:
        truncate(out, zero, rows, truncation)
    value, slope, bend = -data.log_factorials, 0.0, 0.0
    for k in range(len(data.above)):
        value += data.above[k] * log1p(k * a) if a else 0.0
        share = k / (1.0 + k * a)
        slope, bend = slope + data.above[k] * share, bend - data.above[k] * share * share
    return value, slope, bend


@routine
def small_nb1_counts(
    data: Data, a: float, terms: Terms, truncation: float
) -> tuple[float, float, float]:
    """The same for a variance of (1 + a) m:

    P(y) = P(0) m (m + a) ... (m + (y - 1) a) / ((1 + a)^y y!), with log P(0) in proportion to m.
    """
    rows, out, zero, inverse = len(data.y), terms.counts, terms.spare, terms.rate
    inverse[0] = 1.0
    _terms_of_a_zero(zero, inverse[:1], a, terms.dispersion)
    log_zero, zero_slope, zero_bend = zero.value[0], zero.a[0], zero.aa[0]
    log_ratio, share = terms.dispersion[0], 1.0 / (1.0 + a)
    for i in range(rows):
        inverse[i] = 1.0 / (terms.mean[i] + a)
    # The product of the factors after the first, each over m + a, with two derivatives in a.
    for i in range(rows):
        product, first, second = 1.0, 0.0, 0.0
        k, factor, growth = 1.0, 1.0, a * inverse[i]
        while k < data.y[i]:
            second, first = second * factor + 2.0 * k * first, first * factor + k * product
            product, k, factor = product * factor, k + 1.0, factor + growth
        out.value[i], out.a[i], out.aa[i] = product, first, second
    for i in range(rows):
        scale = inverse[i] / out.value[i]
        out.a[i] = slope = out.a[i] * scale
        out.aa[i] = out.aa[i] * scale * inverse[i] - slope * slope
    for i in range(rows):
        y = data.y[i]
        logs = log(out.value[i]) - (y - 1.0) * log(inverse[i]) + within_reach(terms.log_mean[i])
        out.value[i] = (logs - y * log_ratio if y > 0.0 else 0.0) + terms.mean[i] * log_zero
    for i in range(rows):
        m, mixed = terms.mean[i], out.a[i] + a * out.aa[i]
        out.m[i] = data.y[i] - a * out.a[i] + m * log_zero
        out.mm[i], out.ma[i] = a * mixed + m * log_zero, m * zero_slope - mixed
    for i in range(rows):
        out.a[i] += terms.mean[i] * zero_slope - data.y[i] * share
        out.aa[i] += terms.mean[i] * zero_bend + data.y[i] * share * share
    if truncation:
        for i in range(rows):
            zero.value[i] = zero.m[i] = zero.mm[i] = terms.mean[i] * log_zero
        for i in range(rows):
            zero.a[i] = zero.ma[i] = terms.mean[i] * zero_slope
            zero.aa[i] = terms.mean[i] * zero_bend
        truncate(out, zero, rows, truncation)
    return -data.log_factorials, 0.0, 0.0
