"""What every batch of fitted models can do. Procedures, tests and statistics ask for no more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.distributions.base import Distribution
from simcount.distributions.nodes import Nodes
from simcount.distributions.zeros import distribution_of, draw_from
from simcount.errors import FitError
from simcount.families import Family
from simcount.families.law import Law
from simcount.kernels.fitting.batch import BOUNDARY, FAILED, Estimates
from simcount.models.algebra import log_mean_variance, standard_errors
from simcount.models.covariance import dependence_within_clusters
from simcount.models.rows import Rows
from simcount.streams import Streams

# Up to this mean, reading many counts off one table of a row's cdf beats drawing each afresh.
_TABULATED_MEAN = 200


def take_estimates(estimates: Estimates, index: Any) -> Estimates:
    return Estimates(*(values[index] for values in estimates))


@dataclass
class Fitted(ABC):
    """Estimates with the data that they came from, one for each replicate.

    The parameters are the coefficients, and after them any others that a row's mean depends on.
    """

    options: ModelOptions
    rows: Rows
    y: Floats
    estimates: Estimates
    root: Floats  # root' root is the parameters' covariance, of the kind that the options ask for
    _computed: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    @abstractmethod
    def of(cls, options: ModelOptions, rows: Rows, y: Floats) -> Self:
        """One fit for each sample of counts. A single replicate of rows is shared by them all."""

    @abstractmethod
    def error(self, names: Sequence[str]) -> FitError:
        """Why the first fit is not valid."""

    @abstractmethod
    def law(self, rows: Rows) -> Law:
        """Each row's distribution at the estimates."""

    @abstractmethod
    def distribution(self, rows: Rows, mean: Floats, nodes: Nodes | None = None) -> Distribution:
        """The forecast at the estimates, or averaged over these parameter vectors."""

    @abstractmethod
    def drawn_nodes(self, streams: Streams, draws: int, draw_size: bool) -> Nodes:
        """Parameter vectors from the estimates' sampling distribution."""

    @abstractmethod
    def log_mean_gradient(self, rows: Rows) -> Floats:
        """Of each row's expected count, as (replicates, parameters, rows)."""

    def refit(self, rows: Rows, y: Floats) -> Self:
        """The same model on other data, without any robust covariance."""
        covariance = "quasi" if self.options.covariance == "quasi" else "model"
        return self.of(self.options.model_copy(update={"covariance": covariance}), rows, y)

    def simulated(self, rng: np.random.Generator, samples: int) -> Floats:
        """New counts from the first fit, at its training rows."""
        law = self.law(self.rows)
        if law.count_mean.max() > _TABULATED_MEAN:
            return draw_from(law.take(np.zeros(samples, np.int64)), rng)
        uniform = rng.random((samples, *law.count_mean.shape)).clip(1e-300)
        return distribution_of(law).quantile(uniform)[:, 0]

    @property
    def as_node(self) -> Floats:
        """The estimates as a node's `coef`: all the parameters but the dispersion."""
        return self.estimates.coef

    def effect_variance(self, rows: Rows, groups: Sequence[Ints] | None = None) -> Floats | float:
        """What would still be unknown of each row's or group's log mean, given the parameters."""
        return 0.0

    def once[Value](self, compute: Callable[[Self], Value]) -> Value:
        """Share one computation between all that need it."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return cast(Value, self._computed[compute])

    def forget(self) -> None:
        """Drop all such results. They refer back to the fit, so its memory would be freed late."""
        self._computed.clear()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Any) -> Self:
        rows = self.rows.take(index) if len(self.rows.x) == len(self) else self.rows
        estimates = take_estimates(self.estimates, index)
        return replace(self, rows=rows, y=self.y[index], estimates=estimates, root=self.root[index])

    def use_covariance(self, root_of: Callable[[Self], Floats]) -> None:
        """`root_of` gets the valid fits. One that it gives NaN has too few data, and has failed."""
        if not (valid := self.valid).any():
            return
        chosen = self if valid.all() else self.take(valid)
        if len(chosen.rows.x) < len(chosen):
            chosen = replace(chosen, rows=chosen.rows.take(np.zeros(len(chosen), np.int64)))
        root = root_of(chosen)
        if len(root) < len(self):
            root, found = self.root.copy(), root
            root[valid] = found
        self.root, lacking = root, valid & np.isnan(standard_errors(root)).any(axis=1)
        for values in self.estimates:
            values[lacking] = FAILED if values is self.estimates.status else np.nan

    def release_design(self) -> None:  # noqa: B027  Doing nothing is always right.
        """Free the training design, if all that is needed from it can be worked out first."""

    @property
    def family_and_dispersion(self) -> tuple[Family, Floats]:
        """Of the counts that are forecast."""
        return self.options.counts, self.estimates.dispersion

    @property
    def inverse_size(self) -> Floats | None:
        """As (replicates, 1), if every row is negative binomial with that one size."""
        return self.estimates.dispersion[:, None] if self.options.has_one_size else None

    @property
    def valid(self) -> Bools:
        return self.estimates.status <= BOUNDARY

    @property
    def terms(self) -> int:
        return self.estimates.coef.shape[1]

    @property
    def parameters(self) -> Floats:
        return self.estimates.coef

    @cached_property
    def fitted(self) -> Floats:
        return self.law(self.rows).mean

    def mean(self, rows: Rows) -> Floats:
        return self.fitted if rows is self.rows else self.law(rows).mean

    @cached_property
    def se(self) -> Floats:
        return standard_errors(self.root)[:, : self.terms]

    def log_mean_se(self, gradient: Floats) -> Floats:
        """Of any combinations of the parameters, given as (replicates, parameters, so many)."""
        return np.sqrt(log_mean_variance(self.root, gradient))

    @cached_property
    def dependence(self) -> Floats:
        return dependence_within_clusters(self.rows, self.y, self.fitted)
