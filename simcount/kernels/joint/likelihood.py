"""Each row's log probability, and its derivatives in the three things that it depends on.

They are the count part's log mean (m), its dispersion parameter (a), and the log odds of the zero
part (z). The names of the derivatives spell these out: `ma` is the mixed one in m and a.
"""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, aligned, aligned_rows
from simcount.kernels.elementary import exp, log, log_and_gap, polynomial
from simcount.kernels.fitting.likelihood import Tally, new_tally, tally_counts
from simcount.kernels.jit import formula, routine
from simcount.kernels.joint.foreign import differences
from simcount.kernels.joint.saturated import saturated_terms
from simcount.kernels.linalg import combine, dot, fill

NO_ZERO_PART, INFLATED, HURDLE = range(3)
# Past this log mean the log probability goes on in a straight line, so that nothing overflows.
_FARTHEST = 100.0
_EXPM1_SERIES = (1.0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040)
_GAP_SLOPE_SERIES = (-1 / 3, 2 / 4, -3 / 5, 4 / 6, -5 / 7)


class Likelihood(NamedTuple):
    """Which model, and the two priors that keep a posterior away from its boundaries."""

    power: float  # the count part's variance is m + a m^power
    zero_part: int
    log_pmf: int = 0  # the address of the family's own, unless it is a negative binomial
    zero_precision: float = 0.0  # of a normal prior on the root mean square of z'gamma
    untruncated: float = 0.0  # rows' worth of prior evidence that the count part passes 0
    pooled: bool = True  # whether rows with one count and one size share their gamma functions


class Samples(NamedTuple):
    """Data sets. An entry with fewer of them than there are fits is shared by consecutive fits."""

    x: Floats  # (designs, terms, rows)
    z: Floats  # (designs, terms of the zero part, rows)
    y: Floats  # (samples, rows)
    exposure: Floats
    zero_offset: Floats


class Data(NamedTuple):
    """One data set."""

    x: Floats
    z: Floats
    y: Floats
    offset: Floats
    zero_offset: Floats
    used: Floats  # 1 for a row with exposure, else 0
    counted: Floats  # 1 for a row that the count part sees
    tally: Tally
    rows: float
    counted_rows: float


class CountTerms(NamedTuple):
    value: Floats
    m: Floats
    a: Floats
    mm: Floats
    ma: Floats
    aa: Floats


class ZeroTerms(NamedTuple):
    z: Floats
    zz: Floats
    zm: Floats
    za: Floats


class Terms(NamedTuple):
    """The derivatives by row, with room to work them out."""

    counts: CountTerms
    zero: ZeroTerms
    spare: CountTerms
    log_mean: Floats
    log_odds: Floats
    mean: Floats
    dispersion: Floats  # the row's 1/size
    rate: Floats  # its derivative in a
    nothing: Floats


def new_terms(rows: int) -> Terms:
    # A tally is padded, so it can be longer than the rows.
    arrays = aligned_rows(22, rows + 8)
    arrays[:] = 0
    count, zero, spare = (
        CountTerms(*arrays[:6]),
        ZeroTerms(*arrays[6:10]),
        CountTerms(*arrays[10:16]),
    )
    return Terms(count, zero, spare, *arrays[16:])


def new_data(samples: Samples) -> Data:
    """Room for `load`."""
    rows = samples.y.shape[1]
    offset, used, counted = aligned_rows(3, rows)
    empty = aligned(0, rows)
    return Data(empty, empty, offset, offset, offset, used, counted, new_tally(rows), 0.0, 0.0)


@routine
def load(samples: Samples, fit: int, fits: int, model: Likelihood, room: Data) -> Data:
    x, z = samples.x[fit * len(samples.x) // fits], samples.z[fit * len(samples.z) // fits]
    y = samples.y[fit * len(samples.y) // fits]
    exposure = samples.exposure[fit * len(samples.exposure) // fits]
    zero_offset = samples.zero_offset[fit * len(samples.zero_offset) // fits]
    offset, used, counted = room.offset, room.used, room.counted
    rows = counted_rows = 0.0
    for i in range(len(y)):
        offset[i] = log(exposure[i]) if exposure[i] > 0.0 else 0.0
        used[i] = 1.0 if exposure[i] > 0.0 else 0.0
        counted[i] = used[i] if (y[i] > 0.0) | (model.zero_part != HURDLE) else 0.0
        rows, counted_rows = rows + used[i], counted_rows + counted[i]
    tally = tally_counts(y, room.tally)
    return Data(x, z, y, offset, zero_offset, used, counted, tally, rows, counted_rows)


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
def _truncate(out: CountTerms, zero: CountTerms, rows: int, weight: float) -> None:
    """Take off `weight` times log P(Y > 0), given the terms of log P(Y = 0)."""
    for i in range(rows):
        log_zero = zero.value[i]
        chance = exp(log_zero) if log_zero > -200.0 else 0.0
        rest = -log_zero * polynomial(log_zero, _EXPM1_SERIES) if log_zero > -0.02 else 1.0 - chance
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
def _add_zero_part(data: Data, terms: Terms, inflated: bool, precision: float) -> None:
    out, zero, shares = terms.counts, terms.zero, terms.spare
    for i in range(len(data.y)):
        log_odds, counts = terms.log_odds[i] + data.zero_offset[i], out.value[i]
        # The log odds that this count came from the count part, and not from the zero part.
        evidence = counts - log_odds if inflated else -np.inf
        evidence = np.inf if data.y[i] > 0.0 else evidence
        prior = exp(-min(abs(log_odds), 200.0))
        posterior = exp(-abs(evidence)) if abs(evidence) < 200.0 else 0.0
        likelier, surer = 1.0 / (1.0 + prior), 1.0 / (1.0 + posterior)
        value = (counts if evidence > 0.0 else log_odds) - max(log_odds, 0.0)
        out.value[i] = value + log((1.0 + posterior) * likelier)
        shares.value[i] = surer if evidence > 0.0 else posterior * surer
        shares.m[i] = posterior * surer * surer
        extra = posterior * surer if evidence > 0.0 else surer
        zero.z[i] = extra - (likelier if log_odds > 0.0 else prior * likelier)
        zero.zz[i] = posterior * surer * surer - prior * likelier * likelier
    for i in range(len(data.y)):
        used, pull = data.used[i], precision * terms.log_odds[i]
        out.value[i] -= 0.5 * pull * terms.log_odds[i]
        zero.z[i], zero.zz[i] = used * (zero.z[i] - pull), used * (zero.zz[i] - precision)
    if not inflated:
        return
    for i in range(len(data.y)):
        doubt = shares.m[i] * data.used[i]
        zero.zm[i], zero.za[i] = -doubt * out.m[i], -doubt * out.a[i]
    for i in range(len(data.y)):
        share, m, a = shares.value[i], out.m[i], out.a[i]
        out.mm[i] = share * out.mm[i] - zero.zm[i] * m
        out.ma[i] = share * out.ma[i] - zero.zm[i] * a
        out.aa[i] = share * out.aa[i] - zero.za[i] * a
        out.m[i], out.a[i] = share * m, share * a


@formula
def _within_reach(log_mean: float) -> float:
    return min(max(log_mean, -_FARTHEST), _FARTHEST)


@routine
def _negative_binomial(
    data: Data, model: Likelihood, dispersion: float, terms: Terms, truncation: float
) -> tuple[float, float, float]:
    """The count part's terms. Returns what was pooled: its value, and its two derivatives in a."""
    rows, exponent, out, spare = len(data.y), model.power - 2.0, terms.counts, terms.spare
    fill(terms.dispersion, dispersion)
    if exponent:
        for i in range(rows):
            terms.rate[i] = exp(exponent * _within_reach(terms.log_mean[i]))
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
        _truncate(out, spare, rows, truncation)
    if exponent:
        _let_size_follow_mean(terms, rows, exponent)
    return value, slope, bend


@routine
def evaluate(
    data: Data, model: Likelihood, coef: Floats, dispersion: float, terms: Terms
) -> tuple[float, float, float]:
    """The log-likelihood and its two derivatives in a. The rows' terms are left in `terms`.

    Their `value` lacks a constant, and their `a` and `aa` lack whatever was pooled.
    """
    rows, count_terms, truncation = len(data.y), len(data.x), 0.0
    out, log_mean = terms.counts, terms.log_mean[:rows]
    combine(log_mean, coef[:count_terms], data.x)
    for i in range(rows):
        log_mean[i] += data.offset[i]
        terms.mean[i] = exp(_within_reach(log_mean[i]))
    if model.zero_part == HURDLE:
        truncation = 1.0 - model.untruncated / max(data.counted_rows, 1.0)
    if model.log_pmf:
        value = slope = bend = 0.0
        differences(out, model.log_pmf, data.y, terms.mean, dispersion, model.power)
        if truncation:
            zeros = terms.nothing[:rows]
            differences(terms.spare, model.log_pmf, zeros, terms.mean, dispersion, model.power)
            _truncate(out, terms.spare, rows, truncation)
    else:
        value, slope, bend = _negative_binomial(data, model, dispersion, terms, truncation)
    for i in range(rows):
        out.value[i] += min((log_mean[i] - _within_reach(log_mean[i])) * out.m[i], 0.0)
    if model.zero_part != NO_ZERO_PART:
        combine(terms.log_odds[:rows], coef[count_terms : count_terms + len(data.z)], data.z)
        _add_zero_part(data, terms, model.zero_part == INFLATED, model.zero_precision / data.rows)
    for i in range(rows):
        counted = data.counted[i]
        out.m[i], out.mm[i], out.ma[i] = (
            counted * out.m[i],
            counted * out.mm[i],
            counted * out.ma[i],
        )
    value += dot(data.used, out.value)
    return value, slope + dot(data.counted, out.a), bend + dot(data.counted, out.aa)
