"""Fit the Poisson, or the negative binomial with one size, to a batch of data sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from simcount.arrays import Floats
from simcount.coded import Coded, fitting
from simcount.config.models import ModelOptions
from simcount.distributions.averaged import Averaged
from simcount.distributions.base import Distribution
from simcount.distributions.mixture import Mixture
from simcount.distributions.nodes import Nodes, RowLaws
from simcount.distributions.total import Dependence
from simcount.errors import FitError
from simcount.families import FAMILIES, Family
from simcount.families.law import Law
from simcount.kernels.fitting.batch import FAILED, SEPARATED, Estimates, fit_batch
from simcount.models.algebra import log_mean_variance, means
from simcount.models.base import Fitted
from simcount.models.covariance import covariance_root
from simcount.models.existence import find_separation, why_no_estimate
from simcount.models.rows import Rows
from simcount.streams import Streams


def estimate(
    x: Floats,
    y: Floats,
    exposure: Floats,
    dispersion: Floats,
    firth: bool = False,
    warm: Floats | None = None,
) -> Estimates:
    """`fit_batch`, with the exact check for separation paid only where a fit gave up."""
    fitter: Callable[..., Estimates] = fitting.fit_batch if isinstance(x, Coded) else fit_batch
    out = fitter(x, y, exposure, dispersion, warm=warm, penalized=firth)
    for fit in np.flatnonzero(out.status == FAILED):
        design, counts, time = (a[fit * len(a) // len(dispersion)] for a in (x, y, exposure))
        if not firth and (not counts.any() or find_separation(design, counts, time > 0)):
            out.status[fit] = SEPARATED
            continue
        alone = design[None], counts[None], time[None], dispersion[fit : fit + 1]
        for values, again in zip(out, fitter(*alone, penalized=firth, careful=True), strict=True):
            values[fit : fit + 1] = again
    return out


@dataclass
class Fits(Fitted):
    """The parameters are the coefficients alone, since the size is orthogonal to them."""

    @classmethod
    def of(cls, options: ModelOptions, rows: Rows, y: Floats) -> Self:
        assert options.has_one_size, "any other model goes through fit_model"
        dispersion = np.full(len(y), options.given_dispersion)
        estimates = estimate(rows.x, y, rows.exposure, dispersion, options.firth)
        fits = cls(options, rows, y, estimates, estimates.root)
        if options.covariance != "model":
            fits.use_covariance(
                lambda valid: covariance_root(
                    options.covariance, valid.estimates, valid.rows, valid.y
                )
            )
        return fits

    def error(self, names: Sequence[str]) -> FitError:
        used = self.rows.exposure[0] > 0
        return why_no_estimate(self.estimates.status[0], self.rows.x[0], self.y[0], used, names)

    def release_design(self) -> None:
        _ = self.hidden_dispersion
        self.rows = replace(self.rows, x=np.empty((len(self), self.rows.x.shape[1], 0)))

    @property
    def family_and_dispersion(self) -> tuple[Family, Floats]:
        """A quasi-Poisson model's counts are NB1, with its own variance ratio floored at 1."""
        if self.options.covariance != "quasi" or self.options.family != "poisson":
            return super().family_and_dispersion
        ratio = (self.se[:, 0] / np.linalg.norm(self.estimates.root[..., 0], axis=1)) ** 2
        return FAMILIES["nb1"], (ratio - 1).clip(0)

    def law(self, rows: Rows) -> Law:
        family, dispersion = self.family_and_dispersion
        return Law(family, means(rows.x, self.estimates.coef, rows.exposure), dispersion[:, None])

    def log_mean_gradient(self, rows: Rows) -> Floats:
        return rows.x

    def mixture(self, rows: Rows, mean: Floats, dispersion: Floats, **parts: Floats) -> Mixture:
        """Arguments are as for `Mixture.of`."""
        family, own = self.family_and_dispersion
        if family is not self.options.counts:
            parts["row_dispersion"] = np.asarray(family.inverse_size(mean, own[:, None]))
        mixture = Mixture.of(mean, dispersion, **parts)
        if rows.cluster is not None:
            mixture.dependence = Dependence(rows.cluster, self.dependence)
        return mixture

    def distribution(self, rows: Rows, mean: Floats, nodes: Nodes | None = None) -> Distribution:
        if nodes is None:
            return self.mixture(rows, mean, self.estimates.dispersion[:, None])
        if isinstance(rows.x, Coded) and rows.x.has_too_many_levels:
            return self._averaged(rows, mean, nodes)
        count = nodes.dispersion.shape[1]
        used = np.full((len(self), 1), count) if nodes.used is None else nodes.used[:, None]
        shift = (nodes.coef - self.estimates.coef[:, None]).mT
        weight = (np.arange(count) < used) / used
        return self.mixture(rows, mean, nodes.dispersion, weight=weight, basis=rows.x, shift=shift)

    def _averaged(self, rows: Rows, mean: Floats, nodes: Nodes) -> Averaged:
        """The kernels for mixtures need dense columns, whereas this only multiplies by them."""
        family, own = self.family_and_dispersion
        zeros = 0 * nodes.dispersion
        if family is not self.options.counts:
            nodes = replace(nodes, dispersion=own[:, None] + zeros)
        if rows.cluster is not None:
            nodes = replace(nodes, dependence=self.dependence[:, None] + zeros)
        x, exposure, no_terms = rows.x, rows.exposure, np.empty((1, 0, mean.shape[1]))
        laws = RowLaws(family, None, nodes, x, no_terms, exposure, 0 * exposure, rows.cluster)
        return Averaged(laws, mean)

    def drawn_nodes(self, streams: Streams, draws: int, draw_size: bool) -> Nodes:
        """Normal in the coefficients, and in log(1 + mean(y) / size), which unlike log(size) is
        regular at the Poisson."""
        estimates = self.estimates
        coef = (
            estimates.coef[:, None]
            + streams.normal("coefficients", (draws, self.terms)) @ self.root
        )
        if not (draw_size and self.options.estimates_size):
            return Nodes(coef, estimates.dispersion[:, None].repeat(draws, axis=1))
        typical = self.y.mean(axis=1)
        ratio = 1 + typical * estimates.dispersion
        error = np.sqrt(estimates.dispersion_variance) * typical / ratio
        drawn = np.log(ratio)[:, None] + error[:, None] * streams.normal("size", (draws,))
        return Nodes(coef, np.expm1(drawn.clip(0, 100)) / typical[:, None])

    @property
    def weight(self) -> Floats:
        """Each row's expected information about its log mean."""
        return self.fitted / (1 + self.estimates.dispersion[:, None] * self.fitted)

    @cached_property
    def hidden_dispersion(self) -> Floats:
        """What fitting the coefficients takes off the dispersion's score: sum(w leverage) / 2."""
        return (log_mean_variance(self.estimates.root, self.rows.x) * self.weight**2).sum(1) / 2
