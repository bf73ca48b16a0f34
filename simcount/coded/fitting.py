"""Drive the fitter's steps from Python, with the products and factorings of a coded design."""

import math
from collections.abc import Iterator

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.coded.arrow import Arrow
from simcount.coded.matrix import Coded, given
from simcount.coded.rank import WELL_CONDITIONED, spanning_root
from simcount.coded.root import Root
from simcount.coded.whitened import Whitened
from simcount.kernels.fitting import driven
from simcount.kernels.fitting.batch import (
    BOUNDARY,
    FAILED,
    HASTY_STEPS,
    OK,
    PATIENT_STEPS,
    RANK_DEFICIENT,
    Estimates,
)
from simcount.kernels.fitting.newton import TOLERANCE, Data, Iterate
from simcount.kernels.fitting.profile import COEF, new_probes

_SAMPLED_ONE_IN, _SAMPLED_PER_TERM, _RUN = 16, 500, 64
_Equations = tuple[Arrow, Floats]


class _Climb:
    """The search for one fit. Reading a large design is most of the cost, so one sweep over it both
    takes a step and forms the equations for the next."""

    def __init__(self, x: Coded, y: Floats, exposure: Floats) -> None:
        self.x = x
        self.recipe: Floats | None = None
        nothing = np.empty((0, 0))
        self.data = Data(nothing, dense(y), dense(exposure))
        coef, step = np.zeros((2, x.layout.terms))
        self.state = Iterate(coef, step, nothing, *np.zeros((4, x.rows)))
        self.tally = driven.tally_of(self.data.y)
        # The latest step's reach over the root of its gain, from which the next one's is foreseen.
        self._reach_by_gain = math.inf

    def _solve(self, matrix: Arrow, sums: Floats, least: float = 1e-15) -> float:
        """Into `step`. Returns the gain."""
        self.root = Root.of(matrix, self.recipe, least)
        whitened = self.root.after_recipe(sums[:, None])
        self.state.step[:] = (whitened.mT @ self.root)[0, 0]
        return float((whitened**2).sum())

    def _sweep(
        self, coef: Floats | None, y: Floats | None = None, dispersion: float = 0.0
    ) -> tuple[float, _Equations | None]:
        """Move the means to any `coef`, and form the equations for any `y`.

        Returns how far the log means moved, and those equations.
        """
        state, reaches = self.state, [0.0]
        combined = None if coef is None else self.x.combinations(coef)

        def move(rows: slice, tile: Floats) -> None:
            if combined:
                old = state.predictor[rows], self.data.exposure[rows], state.mean[rows]
                reaches.append(driven.move_rows(combined(rows, tile)[0], *old))

        def weigh(rows: slice, tile: Floats) -> tuple[Floats, Floats]:
            assert y is not None
            move(rows, tile)
            weight, score = np.empty((2, tile.shape[1]))
            driven.weigh_rows(y[rows], state.mean[rows], dispersion, weight, score)
            return weight, score

        equations = None
        if y is None:
            for rows, tile in self.x.tiles():
                move(rows, tile)
        else:
            # A step that is too long may overflow, and is then taken back.
            with np.errstate(over="ignore", invalid="ignore"):
                equations = self.x.normal_equations(weigh, self.recipe)
        return float(np.max(reaches)), equations

    def _rows_to_start_from(self) -> Iterator[Ints | slice]:
        """A sample is enough where it has many rows for each term, and no levels to miss."""
        x = self.x
        if len(x.codes) == 0 and x.rows >= _SAMPLED_PER_TERM * _SAMPLED_ONE_IN * x.layout.terms:
            starts = np.arange(0, x.rows - _RUN, _RUN * _SAMPLED_ONE_IN)
            yield (starts[:, None] + np.arange(_RUN)).ravel()
        yield slice(None)

    def start(self, careful: bool, warm: Floats | None) -> bool:
        """False if the columns are dependent."""
        state = self.state
        driven.weigh_for_start(self.data, state, careful)
        log_rates = given(state.weight, state.scratch)
        for rows in self._rows_to_start_from():
            some = given(state.weight[rows], state.scratch[rows])
            self._solve(*self.x[..., rows].normal_equations(some, None), WELL_CONDITIONED)
            if self.root.pivots().all():
                break
        if careful or not self.root.pivots().all():
            root = spanning_root(self.x, dense(self.data.exposure > 0))
            if not root.pivots().all():
                return False
            self.recipe = root.own_recipe
            self._solve(*self.x.normal_equations(log_rates, self.recipe))
        self.resume(state.step if warm is None else warm)
        return True

    def resume(self, coef: Floats) -> None:
        """The means follow at the next sweep."""
        self.state.coef[:] = coef
        self._pending: Floats | None = self.state.coef

    def _shortened(self, data: Data, dispersion: float, reach: float) -> float:
        """Take a step back, and find how much of it is safe."""
        self._sweep(self.state.coef)
        self.state.scratch[:] = self.state.step @ self.x
        return driven.safe_length(data, self.state, dispersion, reach)

    def newton(self, data: Data, dispersion: float, tolerance: float, patience: int) -> bool:
        coef, step, last_gain, equations = self.state.coef, self.state.step, math.inf, None
        for _ in range(patience):
            equations = equations or self._sweep(self._pending, data.y, dispersion)[1]
            assert equations
            gain, self._pending = self._solve(*equations), None
            last = driven.is_last(self._reach_by_gain * math.sqrt(gain), gain, last_gain, tolerance)
            reach, equations = self._sweep(coef + step, None if last else data.y, dispersion)
            if not reach < math.inf:
                return False
            if reach > 1:
                self.resume(coef + step * self._shortened(data, dispersion, reach))
                equations = None
            else:
                coef += step
            self._reach_by_gain = reach / math.sqrt(max(gain, 1e-300))
            if driven.is_last(reach, gain, last_gain, tolerance):
                return bool(self.root.pivots().all())
            last_gain = gain
        return False

    def factor_expected_information(self, dispersion: float) -> None:
        def weigh(rows: slice, _: Floats) -> tuple[Floats, Floats]:
            weight = self.state.mean[rows] / (1 + dispersion * self.state.mean[rows])
            return weight, weight

        self.root = Root.of(self.x.normal_equations(weigh, self.recipe)[0], self.recipe)

    def firth(self) -> bool:
        """Newton steps on the counts plus half their leverage."""
        for _ in range(PATIENT_STEPS):
            if self._pending is not None:
                self._sweep(self._pending)
            self.factor_expected_information(0.0)
            leverage = self.state.mean * Whitened(self.root, self.x).quadratic()[0]
            if self.newton(self.data._replace(y=self.data.y + leverage / 2), 0.0, 1e-9, 1):
                return True
        return False

    def best_dispersion(self) -> float:
        """From the Poisson fit to near the best fit. NaN if the search fails."""
        data, state, probes = self.data, self.state, new_probes(self.x.layout.terms)
        constant = driven.constant_of(data, self.tally)
        driven.record_probe(probes[0], data, state, self.tally, 0.0, constant)
        latest, before, unit = 0, 0, 1 / data.y.max()
        for used in range(1, len(probes)):
            dispersion, resume, tolerance, latest, before = driven.plan_probe(
                probes, used, latest, before, unit, state.mean
            )
            if resume >= 0 and resume != before:
                self.resume(probes[resume, COEF:])
            if latest < 0:
                return dispersion
            if not self.newton(data, dispersion, tolerance, PATIENT_STEPS):
                break
            driven.record_probe(probes[latest], data, state, self.tally, dispersion, constant)
        return math.nan

    def finish(self, held: float, penalized: bool, careful: bool) -> float:
        """From the start to the estimates. Returns their dispersion, or NaN if there are none."""
        patience = PATIENT_STEPS if careful else HASTY_STEPS
        if penalized:
            return 0.0 if self.firth() else math.nan
        if not self.newton(self.data, 0.0 if math.isnan(held) else held, TOLERANCE, patience):
            return math.nan
        if not careful and driven.may_be_separated(self.data, self.state):
            return math.nan
        if not math.isnan(held):
            return held
        best = self.best_dispersion()
        return best if best >= 0 and self.newton(self.data, best, TOLERANCE, patience) else math.nan


def fit_batch(
    x: Coded,
    y: Floats,
    exposure: Floats,
    dispersion: Floats,
    *,
    warm: Floats | None = None,
    penalized: bool = False,
    careful: bool = False,
) -> Estimates:
    """As the kernels' `fit_batch`. All the fits share the design."""
    fits = len(dispersion)
    status, coef = np.full(fits, FAILED), np.full((fits, x.layout.terms), np.nan)
    found, variance, loglik = np.full((3, fits), np.nan)
    root = Root.unknown(x.layout, fits)
    for fit, held in enumerate(dispersion.tolist()):
        climb = _Climb(x, y[fit * len(y) // fits], exposure[fit * len(exposure) // fits])
        if not climb.start(careful, None if warm is None else warm[fit * len(warm) // fits]):
            status[fit] = RANK_DEFICIENT
            continue
        if math.isnan(own := climb.finish(held, penalized, careful)):
            continue
        estimated = math.isnan(held)
        status[fit] = BOUNDARY if estimated and own == 0 else OK
        loglik[fit], variance[fit] = driven.conclude(
            climb.data, climb.state, climb.tally, own, estimated
        )
        # At dispersion 0, Newton's last matrix already is the expected information.
        if own > 0:
            climb.factor_expected_information(own)
        coef[fit], found[fit], root[fit : fit + 1] = climb.state.coef, own, climb.root
    return Estimates(status, coef, root.as_array, found, variance, loglik)
