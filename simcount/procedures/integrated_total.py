"""The total of rows under `integrated`.

Each row's forecast is lifted a little by the error in its own mean. Over many terms those errors
average out of a total, while the lifts would add up. So a total has an error of its own, worked out
for the sum, and that multiplies all its rows alike.
"""

import math

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Floats, Ints, dense
from simcount.distributions.base import Groups
from simcount.distributions.total import Dependence, Total
from simcount.inference.error import SamplingError, skewed
from simcount.kernels.forecasting.parts import Mixtures

# Equally likely values of the error, each paired with an evenly spread choice of the dispersion.
_POINTS = np.arange(256) + 0.5
_DEVIATES = ndtri(_POINTS / len(_POINTS))
_CHOICES = _POINTS * (math.sqrt(5) - 1) / 2 % 1


class IntegratedTotal(Total):
    def __init__(
        self,
        parts: Mixtures,
        dependence: Dependence | None,
        groups: Groups | None,
        error: SamplingError,
        x: Floats,
    ) -> None:
        super().__init__(parts, dependence, groups)
        self._error, self._x = error, x

    def shared_nodes(self, parts: Mixtures, rows: Ints) -> tuple[Mixtures, Floats]:
        posterior, mean = self._error.components, parts.mean
        shares = mean / mean.sum(axis=1, keepdims=True).clip(1e-300)
        x = self._x if len(rows) == self._x.shape[2] else self._x.take(rows, axis=-1)
        error, evenness = self._error.of_total(x, shares)
        node = (posterior.weight.cumsum(axis=1)[:, :-1, None] < _CHOICES).sum(axis=1)

        def at_points(values: Floats) -> Floats:
            return np.take_along_axis(values, node, axis=1)

        scale = np.sqrt(at_points(error.variances[:, 0]))
        shift = error.shift + scale * skewed(_DEVIATES, error.skewness)
        dependence = at_points(posterior.dependence)
        nodes = parts._replace(
            weight=np.full(node.shape, 1 / node.shape[1]),
            dispersion=at_points(posterior.dispersion) * evenness[:, None] + dependence,
            basis=np.ones((len(mean), 1, mean.shape[1])),
            shift=dense(shift[:, None]),
            spread=np.empty((len(mean), 0)),
            node_spread=np.zeros(node.shape),
        )
        return nodes, dependence
