"""Where a curve that is known only by simulation meets a target.

Bisection on a few replicates finds the neighbourhood. Then each round spends most of its
replicates at the current estimate, which fixes the curve's height, and the rest on either side,
which fixes its slope. A quadratic through the nearby points gives the next estimate. The interval
is Fieller's: the places where that curve is within 1.96 standard errors of the target. A share
such as power is fitted on the probit scale, where it is nearly straight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simcount.errors import InputError

_Z = float(ndtri(0.975))
# Standard errors beyond which a point is taken to lie on one side of the target.
_SURE = 3.5
_FIRST_LOOK, _LAST_LOOK_AT_A_BOUND = 128, 8192
_FIRST_ROUND = 1024
# Of a round, for each side: while the slope is rough, and once it is known to a tenth.
_SIDE_SHARES = 0.2, 0.03


class Estimate(NamedTuple):
    value: float
    error: float
    trials: int = 0  # of which it is a share, if each replicate gives 0 or 1

    def probit(self) -> Estimate:
        """Finite even for a share of 0 or 1, whose error would otherwise be 0 by luck."""
        share = (self.value * self.trials + 0.375) / (self.trials + 0.75)
        z = float(ndtri(share))
        density = math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        return Estimate(z, math.sqrt(share * (1 - share) / self.trials) / density)

    def errors_above(self, target: float) -> float:
        error = self.error
        if self.trials and 0 < target < 1:
            error = math.sqrt(target * (1 - target) / self.trials)
        return (self.value - target) / max(error, 1e-300)


class Crossing(NamedTuple):
    value: float
    lower: float
    upper: float


class _Point(NamedTuple):
    place: float  # on the working scale
    replicates: int
    estimate: Estimate


class _Curve(NamedTuple):
    """On the working scale. An end of the interval is infinite if the points do not bound it."""

    crossing: Crossing
    slope: float  # NaN unless it is clearly of the expected sign
    slope_is_precise: bool
    rise: float  # by how much the sides should differ from the centre
    miss: float  # how far the centre is past the target, in standard errors


@dataclass
class Search:
    measure: Callable[[float, int], Estimate]  # at a value, from so many new replicates
    target: float
    bounds: tuple[float, float]
    whole: bool  # whether only whole numbers can be tried
    tolerance: float
    most_replicates: int
    names: tuple[str, str]  # of the setting and the statistic
    replicates: int = 0
    _direction: int = 0
    _points: list[_Point] = field(default_factory=list)

    def _place(self, value: float) -> float:
        """Positive settings are searched on the log scale."""
        return math.log(value) if self.bounds[0] > 0 else value

    def _value(self, place: float) -> float:
        return math.exp(place) if self.bounds[0] > 0 else place

    def _allowed(self, place: float) -> float:
        value = min(max(self._value(place), self.bounds[0]), self.bounds[1])
        return round(value) if self.whole else value

    def _measured(self, value: float, replicates: int) -> Estimate:
        self.replicates += replicates
        return self.measure(value, replicates)

    def _side(self, value: float, most: int) -> tuple[int, Estimate]:
        """1 above the target, -1 below it, and 0 if so many replicates cannot tell."""
        replicates = _FIRST_LOOK
        while True:
            found = self._measured(value, replicates)
            if abs(found.errors_above(self.target)) > _SURE:
                return (1 if found.value > self.target else -1), found
            if replicates >= most:
                return 0, found
            replicates *= 4

    def _not_between(self, *seen: tuple[float, Estimate]) -> InputError:
        setting, statistic = self.names
        figures = " and ".join(
            f"{found.value:.4g} (± {found.error:.2g}) at {setting} = {value:g}"
            for value, found in seen
        )
        return InputError(
            f"The target {self.target:g} is not between the bounds {self.bounds[0]:g} and "
            f"{self.bounds[1]:g}: {statistic} is {figures}. Move the bounds."
        )

    def _bracket(self) -> tuple[float, float]:
        (below, first), (above, last) = (
            self._side(bound, _LAST_LOOK_AT_A_BOUND) for bound in self.bounds
        )
        if below == above:
            raise self._not_between(*zip(self.bounds, (first, last), strict=True))
        self._direction = 1 if above > below else -1
        low, high = map(self._place, self.bounds)
        for _ in range(60):
            value = self._allowed((low + high) / 2)
            middle = self._place(value)
            if not low < middle < high or high - low < 1e-4 * self._widest(middle):
                break
            if not (side := self._side(value, _FIRST_LOOK)[0] * self._direction):
                break
            low, high = (low, middle) if side > 0 else (middle, high)
        return low, high

    def _widest(self, centre: float) -> float:
        """How far from the centre a quadratic is trusted."""
        if self.bounds[0] > 0:
            return 0.4
        span = self.bounds[1] - self.bounds[0]
        return min(span / 8, max(0.4 * abs(centre), span / 500))

    def _design(self, centre: float, reach: float, side_share: float) -> dict[float, float]:
        """The values to try, with each one's share of the replicates."""
        middle = min(max(self._value(centre), self.bounds[0]), self.bounds[1])
        sides = [self._value(centre - reach), self._value(centre + reach)]
        if self.whole:
            inner = [math.floor(middle), math.floor(middle) + 1]
            sides = [min(round(sides[0]), inner[0] - 1), max(round(sides[1]), inner[1] + 1)]
        # Where one side has no room, the other has two points.
        if sides[0] < self.bounds[0] and middle - self.bounds[0] < (sides[1] - middle) / 4:
            sides[0] = (middle + min(sides[1], self.bounds[1])) / 2
        elif sides[1] > self.bounds[1] and self.bounds[1] - middle < (middle - sides[0]) / 4:
            sides[1] = (middle + max(sides[0], self.bounds[0])) / 2
        centres = inner if self.whole and abs(middle) < 50 else [middle]
        shares = [(value, side_share) for value in sides]
        shares += [(value, (1 - 2 * side_share) / len(centres)) for value in centres]
        design: dict[float, float] = {}
        for value, share in shares:
            value = min(max(round(value) if self.whole else value, self.bounds[0]), self.bounds[1])
            design[value] = design.get(value, 0) + share
        return design

    def _curve(self, centre: float, reach: float, degree: int) -> _Curve:
        near = [point for point in self._points if abs(point.place - centre) <= 1.3 * reach]
        offsets = np.array([point.place - centre for point in near]) / reach
        counts = np.array([point.replicates for point in near])
        estimates, target = [point.estimate for point in near], self.target
        spread = math.sqrt(np.mean([point.estimate.error**2 * point.replicates for point in near]))
        rise = spread / 2
        if all(estimate.trials for estimate in estimates):
            # Further out, a side's share may be 0 or 1, which says little about the curve.
            rise = 0.7
            estimates, target = [estimate.probit() for estimate in estimates], ndtri(target)
        values, errors, _ = np.array(estimates).T
        powers = np.arange(min(len(set(offsets.tolist())), degree + 1))
        # Weights from each point's own error would favour those that were lucky.
        root = np.sqrt(counts)
        to_coefficients = np.linalg.pinv(offsets[:, None] ** powers * root[:, None]) * root
        grid = np.linspace(-2, 2, 8001)
        to_heights = grid[:, None] ** powers @ to_coefficients
        past = self._direction * (to_heights @ values - target)
        past /= np.linalg.norm(to_heights * errors, axis=1).clip(1e-300)

        middle = len(grid) // 2

        def reached(height: float) -> float:
            """The place nearest the centre at which the curve has risen to so many errors."""
            step = -1 if past[middle] > height else 1
            beyond = np.flatnonzero(step * past[middle::step] >= step * height)
            return (
                centre + reach * grid[middle + step * beyond[0]] if len(beyond) else step * np.inf
            )

        slope = to_coefficients[1] @ values
        clarity = self._direction * slope / max(np.linalg.norm(to_coefficients[1] * errors), 1e-300)
        return _Curve(
            Crossing(reached(0), reached(-_Z), reached(_Z)),
            abs(slope) / reach if clarity > _SURE else math.nan,
            bool(clarity > 10),
            rise,
            past[middle],
        )

    def _excess_width(self, found: Crossing) -> float:
        """The interval's longer arm, over what the tolerance allows."""
        if not all(map(math.isfinite, found)):
            return math.inf
        scale = abs(found.value)
        if found.lower <= 0 <= found.upper:
            # No interval is within a share of 0.
            scale = (self.bounds[1] - self.bounds[0]) / 10
        arm = max(found.upper - found.value, found.value - found.lower)
        return arm / (self.tolerance * scale)

    def _refuse_if_outside(self, curve: _Curve, centre: float, precise: bool) -> None:
        for bound, outwards in zip(self.bounds, (-1, 1), strict=True):
            place = self._place(bound)
            beyond = outwards * (curve.crossing.value - place) > 0
            if centre == place and beyond and (precise or abs(curve.miss) > _SURE):
                nearest = min(reversed(self._points), key=lambda point: abs(point.place - place))
                raise self._not_between((self._value(nearest.place), nearest.estimate))

    def run(self) -> Crossing:
        """The interval is wider than the tolerance only if the replicates ran out."""
        below, above = self._bracket()
        centre, batch, spent = (below + above) / 2, _FIRST_ROUND, 0
        reach, side_share = min(above - below, self._widest(centre)), _SIDE_SHARES[0]
        low, high = map(self._place, self.bounds)
        while True:
            design = self._design(centre, reach, side_share)
            for value, share in design.items():
                replicates = max(math.ceil(share * batch), _FIRST_LOOK)
                found = self._measured(value, replicates)
                self._points.append(_Point(self._place(value), replicates, found))
            spent += batch
            furthest = max(abs(self._place(value) - centre) for value in design)
            # Between close bounds there is too little bend to be worth estimating.
            curve = self._curve(centre, furthest, 1 if high - low < reach else 2)
            crossing = Crossing(*map(self._value, curve.crossing))
            excess = self._excess_width(crossing)
            self._refuse_if_outside(curve, centre, excess <= 1)
            wanted = 2 * reach if math.isnan(curve.slope) else curve.rise / curve.slope
            wanted = min(max(wanted, 1e-4 * self._widest(centre)), self._widest(centre))
            trusted = low <= curve.crossing.value <= high and reach <= 1.25 * wanted
            if (excess <= 1 and trusted) or self.replicates >= self.most_replicates:
                return crossing
            step = min(max(curve.crossing.value - centre, -furthest), furthest)
            centre, reach = min(max(centre + step, low), high), wanted
            side_share = _SIDE_SHARES[1] if curve.slope_is_precise else _SIDE_SHARES[0]
            # Far from the goal the width is itself rough, so the rounds approach it in steps.
            batch = math.ceil(spent * min(max(0.8 * (excess**2 - 1), 0.1), 2))
            batch = min(batch, self.most_replicates - self.replicates)
