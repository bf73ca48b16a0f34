"""Both tails of one negative binomial, at a cost that does not grow with the mean.

P(Y <= k) is the incomplete beta function I_p(size, k + 1) with p = size / (size + mean). The
smaller tail is computed directly, so it is accurate in relative terms. A rough tail, for a part of
a mixture, is within 1e-8 in absolute terms instead.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, aligned
from simcount.kernels.elementary import exp, log_and_gap
from simcount.kernels.jit import crowded, formula, inlined, routine
from simcount.kernels.negbin import half_deviance, saturated

# Indistinguishable from the Poisson, and keeps the size finite.
LEAST_DISPERSION = 1e-40
# From this shape on, the beta density is close enough to normal for a fixed quadrature rule.
_LARGE_SHAPE = 100.0
_MOST_TERMS = 2000
LANES = 16
# Two Gauss-Legendre rules, end to end: a fine one, and a rough one.
_FINE, _ROUGH = 32, 16
_legendre = np.hstack([np.polynomial.legendre.leggauss(nodes) for nodes in (_FINE, _ROUGH)])
_NODES = 0.5 * (_legendre[0] + 1)
_WEIGHTS = 0.5 * _legendre[1]
# Where only the absolute error matters, a tail whose leading factor is below this is left out.
_NEGLIGIBLE = 1e-12


class _Beta(NamedTuple):
    """A tail is I_x(a, b), where y = 1 - x and deficit = a y - b x."""

    a: float
    b: float
    x: float
    y: float
    deficit: float


class _Fraction(NamedTuple):
    older_top: float
    older_bottom: float
    top: float
    bottom: float


@formula
def _choose_tail(
    count: float, mean: float, dispersion: float, peak: float
) -> tuple[_Beta, float, float]:
    """The tail to compute, P(Y = count), and x^a y^b / B(a, b), negated for the upper tail."""
    log_mass = peak - half_deviance(count, mean, dispersion)[0]
    # In two halves, so that it can underflow.
    mass = exp(0.5 * log_mass) ** 2
    dispersion = max(dispersion, LEAST_DISPERSION)
    size, following = 1.0 / dispersion, count + 1.0
    p = 1.0 / (1.0 + dispersion * mean)
    q = dispersion * mean * p
    deficit = (mean - following) * p
    factor = mass * (q * (count + size))
    # Just above the mean of a very skewed distribution, the lower fraction is still the faster.
    if (deficit >= 0.0) | ((following * p < 2.5) & (p < 0.5)):
        return _Beta(size, following, p, q, deficit), mass, factor
    return _Beta(following, size, q, p, -deficit), mass, -factor


@formula
def _needs_fraction(beta: _Beta, factor: float) -> bool:
    return (min(beta.a, beta.b) < _LARGE_SHAPE) & (factor != 0.0)


@formula
def _first_term(beta: _Beta) -> _Fraction:
    value = (beta.a + 1.0) / (beta.a * (beta.deficit + 1.0))
    return _Fraction(0.0, value, value, 1.0)


@formula
def _next_term(beta: _Beta, fraction: _Fraction, m: float, rough: bool) -> tuple[_Fraction, bool]:
    """The continued fraction for I_x(a, b) over x^a y^b / B(a, b), and whether it still moves.

    This is the even part of the usual one, which takes the deficit as given and so does not
    cancel when x is near 1.
    """
    a, b, x, y, deficit = beta
    older_top, older_bottom, top, bottom = fraction
    inverse_behind, inverse_ahead = 1.0 / (a + 2.0 * m - 1.0), 1.0 / (a + 2.0 * m + 1.0)
    pull = m * (b - m) * x * inverse_behind
    numerator = (a + m - 1.0) * inverse_behind * (a + b + m - 1.0) * x * pull
    denominator = m + pull + (a + m) * inverse_ahead * (deficit + 1.0 + m * (1.0 + y))
    new_top = denominator * top + numerator * older_top
    new_bottom = denominator * bottom + numerator * older_bottom
    tolerance = 1e-9 if rough else 1e-14
    moving = abs(new_top * bottom - top * new_bottom) > tolerance * abs(new_top * bottom)
    shrink = 2.0**-200 if abs(bottom) > 2.0**200 else 1.0
    return _Fraction(top * shrink, bottom * shrink, new_top * shrink, new_bottom * shrink), moving


@routine
def _quadrature(beta: _Beta, rough: bool) -> float:
    """The same ratio, by integrating the beta density from x away from its mode."""
    a, b, x, y, deficit = beta
    slope = deficit + x - y
    curvature = (a - 1.0) * y * y + (b - 1.0) * x * x
    first, last, fall = (_FINE, _FINE + _ROUGH, 25.0) if rough else (0, _FINE, 42.0)
    nodes, weights = _NODES[first:last], _WEIGHTS[first:last]
    # Where a parabola through the log density has fallen by so much.
    reach = 2.0 * fall / (slope + math.sqrt(slope * slope + 2.0 * fall * curvature))
    total = 0.0
    for node in range(len(nodes)):
        t = reach * nodes[node]
        bend = (a - 1.0) * log_and_gap(-y * t, 1.0 - y * t)[1]
        bend += (b - 1.0) * log_and_gap(x * t, 1.0 + x * t)[1]
        total += weights[node] * exp(-slope * t - bend)
    return reach * total


@formula
def _both_tails(
    beta: _Beta, factor: float, fraction: _Fraction, rough: bool
) -> tuple[float, float]:
    tail = 0.0
    if _needs_fraction(beta, factor):
        tail = abs(factor) * (fraction.top / fraction.bottom)
    elif factor != 0.0:
        tail = abs(factor) * _quadrature(beta, rough)
    return (tail, 1.0 - tail) if math.copysign(1.0, factor) > 0.0 else (1.0 - tail, tail)


@routine
def tails(count: float, mean: float, dispersion: float) -> tuple[float, float, float]:
    """P(Y <= count), P(Y > count) and P(Y = count), for count >= 0 and mean > 0."""
    beta, mass, factor = _choose_tail(count, mean, dispersion, saturated(count, dispersion))
    fraction, moving, term = _first_term(beta), _needs_fraction(beta, factor), 1.0
    while moving and term < _MOST_TERMS:
        fraction, moving = _next_term(beta, fraction, term, False)
        term += 1.0
    cdf, sf = _both_tails(beta, factor, fraction, False)
    return cdf, sf, mass


# A record's arrays have a fixed length and place, so loops over them need no checks for overlap.
_FIELDS = "count", "mean", "dispersion", "peak", "mass", "factor", "moving"
_LANES = np.dtype([(name, float, LANES) for name in _FIELDS + _Beta._fields + _Fraction._fields])


def new_lanes() -> AnyArray:
    """An array whose one entry is room for `many_tails`."""
    return aligned(_LANES.itemsize // 8).view(_LANES)


@formula
def _recall(lanes: Any, i: int) -> tuple[_Beta, _Fraction]:
    beta = _Beta(lanes.a[i], lanes.b[i], lanes.x[i], lanes.y[i], lanes.deficit[i])
    return beta, _Fraction(lanes.older_top[i], lanes.older_bottom[i], lanes.top[i], lanes.bottom[i])


@formula
def _keep(lanes: Any, i: int, fraction: _Fraction, moving: bool) -> None:
    lanes.older_top[i], lanes.older_bottom[i], lanes.top[i], lanes.bottom[i] = fraction
    lanes.moving[i] = moving


@crowded
def _begin_side_by_side(lanes: Any, rough: bool) -> None:
    for i in range(LANES):
        beta, mass, factor = _choose_tail(
            lanes.count[i], lanes.mean[i], lanes.dispersion[i], lanes.peak[i]
        )
        if rough & (abs(factor) < _NEGLIGIBLE * min(beta.a, 1.0)):
            factor = math.copysign(0.0, factor)
        lanes.a[i], lanes.b[i], lanes.x[i], lanes.y[i], lanes.deficit[i] = beta
        lanes.mass[i], lanes.factor[i] = mass, factor
        _keep(lanes, i, _first_term(beta), _needs_fraction(beta, factor))


@inlined
def _side_by_side(lanes: Any, rough: bool) -> None:
    _begin_side_by_side(lanes, rough)
    for term in range(1, _MOST_TERMS):
        unsettled = 0
        for i in range(LANES):
            beta, fraction = _recall(lanes, i)
            following, moving = _next_term(beta, fraction, float(term), rough)
            # A lane that has settled stands still, so that its neighbours do not affect it.
            active = lanes.moving[i] > 0.0
            _keep(lanes, i, following if active else fraction, active & moving)
            unsettled += active & moving
        if unsettled == 0:
            break


@crowded
def _peaks(out: Floats, count: Floats, dispersion: Floats) -> None:
    for i in range(len(out)):
        out[i] = saturated(count[i], dispersion[i])


@inlined
def _peaks_by_run(
    out: Floats, count: Floats, dispersion: Floats, counts: Floats, dispersions: Floats
) -> None:
    """A mixture's components come in runs that differ only in the mean, so each run's is found
    once. The last two arguments are room for the runs."""
    runs = 0
    for i in range(len(out)):
        counts[runs], dispersions[runs] = count[i], dispersion[i]
        runs += i + 1 == len(out) or count[i + 1] != count[i] or dispersion[i + 1] != dispersion[i]
    _peaks(out[:runs], counts, dispersions)
    run = runs - 1
    for i in range(len(out) - 1, -1, -1):
        if count[i] != counts[run] or dispersion[i] != dispersions[run]:
            run -= 1
        out[i] = out[run]


@routine
def many_tails(
    count: Floats,
    mean: Floats,
    dispersion: Floats,
    cdf: Floats,
    sf: Floats,
    mass: Floats,
    room: AnyArray,
    rough: bool,
) -> None:
    """`tails` for each of the means, several at a time so that it vectorizes."""
    lanes = room[0]
    if rough:
        _peaks_by_run(mass[: len(mean)], count, dispersion, cdf, sf)
    else:
        _peaks(mass[: len(mean)], count, dispersion)
    for first in range(0, len(mean), LANES):
        for i in range(LANES):
            k = np.uint64(min(first + i, len(mean) - 1))
            lanes.count[i], lanes.mean[i], lanes.dispersion[i] = count[k], mean[k], dispersion[k]
            lanes.peak[i] = mass[k]
        _side_by_side(lanes, rough)
        for i in range(min(LANES, len(mean) - first)):
            beta, fraction = _recall(lanes, i)
            cdf[first + i], sf[first + i] = _both_tails(beta, lanes.factor[i], fraction, rough)
            mass[first + i] = lanes.mass[i]
