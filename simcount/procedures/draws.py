"""The mixture over parameters drawn from their estimated sampling distribution."""

import numpy as np

from simcount import limits
from simcount.arrays import Floats
from simcount.config.models import Draws
from simcount.distributions.base import Distribution
from simcount.distributions.sampled import Sampled
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster


class DrawsForecaster(Forecaster):
    spec: Draws

    def prepare(self) -> None:
        draws, terms = self.spec.draws, self.fits.root.shape[1]
        limits.DRAWN.check(draws * terms, "draws")
        normal = self.streams.normal("coefficients", (draws, terms))
        self._shift = self.fits.root.swapaxes(1, 2) @ normal.swapaxes(1, 2)
        if self.spec.draw_size and self.fits.options.estimates_size:
            self._dispersion = self._drawn_dispersions()
        else:
            self._dispersion = self.fits.estimates.dispersion[:, None].repeat(draws, axis=1)

    def _drawn_dispersions(self) -> Floats:
        """Normal in log(1 + mean(y) / size), which unlike log(size) is regular at the Poisson."""
        estimates, typical = self.fits.estimates, self.fits.y.mean(axis=1)
        ratio = 1 + typical * estimates.dispersion
        error = np.sqrt(estimates.dispersion_variance) * typical / ratio
        normal = self.streams.normal("size", (self.spec.draws,))
        drawn = np.log(ratio)[:, None] + error[:, None] * normal
        return np.expm1(drawn.clip(0, 100)) / typical[:, None]

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        mixture = self.mixture(rows, mean, self._dispersion, basis=rows.x, shift=self._shift)
        if self.spec.counts == "exact":
            return mixture
        return Sampled(mixture, self.streams, "train" if rows is self.fits.rows else "test")
