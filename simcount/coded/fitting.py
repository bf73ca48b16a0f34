"""Drive the fitter's steps from Python, with the products and factorings of a coded design."""

import math

import numpy as np

from simcount.arrays import Floats, dense
from simcount.coded.matrix import Coded
from simcount.coded.rank import orthonormal_recipe, spanning_root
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
from simcount.kernels.fitting.likelihood import new_tally
from simcount.kernels.fitting.newton import TOLERANCE, Data, Iterate
from simcount.kernels.fitting.profile import COEF, new_probes

# Where a term keeps less than this share of its squared length, the columns are conditioned first.
# An intercept beside L levels keeps 1 / L, so the dense fitter's threshold would be too eager.
_WELL_CONDITIONED = 1e-8


class _Climb:
    """The search for one fit."""

    def __init__(self, x: Coded, y: Floats, exposure: Floats) -> None:
        self.x = x
        self.recipe: Floats | None = None
        nothing = np.empty((0, 0))
        self.data = Data(nothing, dense(y), dense(exposure))
        coef, step = np.zeros((2, x.layout.terms))
        self.state = Iterate(coef, step, nothing, *np.empty((4, x.rows)))
        self.tally = new_tally(x.rows)

    def _solve(self, least: float = 1e-15) -> float:
        """The normal equations of `weight` and `scratch`, into `step`. Returns the gain."""
        self.root = Root.of(self.x.gram(self.state.weight, self.recipe), self.recipe, least)
        whitened = self.root @ self.x.sums(self.state.scratch)[:, None]
        self.state.step[:] = (whitened.mT @ self.root)[0, 0]
        return float((whitened**2).sum())

    def move_to(self, coef: Floats) -> None:
        self.state.coef[:] = coef
        self.x.combine(self.state.coef, self.state.predictor)
        driven.update_means(self.data, self.state)

    def start(self, careful: bool, warm: Floats | None) -> bool:
        """False if the columns are dependent."""
        driven.weigh_for_start(self.data, self.state, careful)
        self._solve(_WELL_CONDITIONED)
        if careful or not self.root.pivots().all():
            exposed = dense(self.data.exposure > 0)
            if not spanning_root(self.x, exposed).pivots().all():
                return False
            self.recipe = orthonormal_recipe(self.x, exposed)
            self._solve()
        self.move_to(self.state.step if warm is None else warm)
        return True

    def newton(self, data: Data, dispersion: float, tolerance: float, patience: int) -> bool:
        state, last_gain = self.state, math.inf
        for _ in range(patience):
            driven.weigh_for_step(data, state, dispersion)
            if not math.isfinite(gain := self._solve()):
                return False
            self.x.combine(state.step, state.scratch)
            done = driven.take_step(data, state, dispersion, gain, last_gain, tolerance)
            driven.update_means(data, state)
            if done:
                return bool(self.root.pivots().all())
            last_gain = gain
        return False

    def factor_expected_information(self, dispersion: float) -> None:
        mean, weight = self.state.mean, self.state.weight
        np.multiply(mean, dispersion, out=weight)
        weight += 1
        np.divide(mean, weight, out=weight)
        self.root = Root.of(self.x.gram(weight, self.recipe), self.recipe)

    def firth(self) -> bool:
        """Newton steps on the counts plus half their leverage."""
        for _ in range(PATIENT_STEPS):
            self.factor_expected_information(0.0)
            leverage = self.state.mean * Whitened(self.root, self.x).quadratic()[0]
            if self.newton(self.data._replace(y=self.data.y + leverage / 2), 0.0, 1e-9, 1):
                return True
        return False

    def best_dispersion(self) -> float:
        """From the Poisson fit to near the best fit. NaN if the search fails."""
        data, state, probes = self.data, self.state, new_probes(self.x.layout.terms)
        driven.record_probe(probes[0], data, state, self.tally, 0.0)
        latest, before, unit = 0, 0, 1 / data.y.max()
        for used in range(1, len(probes)):
            dispersion, resume, tolerance, latest, before = driven.plan_probe(
                probes, used, latest, before, unit, state.mean
            )
            if resume >= 0:
                self.move_to(probes[resume, COEF:])
            if latest < 0:
                return dispersion
            if not self.newton(data, dispersion, tolerance, PATIENT_STEPS):
                break
            driven.record_probe(probes[latest], data, state, self.tally, dispersion)
        return math.nan

    def finish(self, given: float, penalized: bool, careful: bool) -> float:
        """From the start to the estimates. Returns their dispersion, or NaN if there are none."""
        patience = PATIENT_STEPS if careful else HASTY_STEPS
        if penalized:
            return 0.0 if self.firth() else math.nan
        if not self.newton(self.data, 0.0 if math.isnan(given) else given, TOLERANCE, patience):
            return math.nan
        if not careful and driven.may_be_separated(self.data, self.state):
            return math.nan
        if not math.isnan(given):
            return given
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
    for fit, given in enumerate(dispersion.tolist()):
        climb = _Climb(x, y[fit * len(y) // fits], exposure[fit * len(exposure) // fits])
        if not climb.start(careful, None if warm is None else warm[fit * len(warm) // fits]):
            status[fit] = RANK_DEFICIENT
            continue
        if math.isnan(own := climb.finish(given, penalized, careful)):
            continue
        estimated = math.isnan(given)
        status[fit] = BOUNDARY if estimated and own == 0 else OK
        loglik[fit], variance[fit] = driven.conclude(
            climb.data, climb.state, climb.tally, own, estimated
        )
        # At dispersion 0, Newton's last matrix already is the expected information.
        if own > 0:
            climb.factor_expected_information(own)
        coef[fit], found[fit], root[fit : fit + 1] = climb.state.coef, own, climb.root
    return Estimates(status, coef, root.as_array, found, variance, loglik)
