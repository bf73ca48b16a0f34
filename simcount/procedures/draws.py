"""The mixture over parameters drawn from their estimated sampling distribution."""

from simcount import limits
from simcount.arrays import Floats
from simcount.config.models import Draws
from simcount.distributions.averaged import Averaged
from simcount.distributions.base import Distribution
from simcount.distributions.mixture import Mixture
from simcount.distributions.sampled import Sampled
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster


class DrawsForecaster(Forecaster):
    spec: Draws

    def prepare(self) -> None:
        limits.DRAWN.check(self.spec.draws * self.fits.terms, "draws")
        self.nodes = self.fits.drawn_nodes(self.streams, self.spec.draws, self.spec.draw_size)

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        mixture = super().forecast(rows, mean)
        if self.spec.counts == "exact":
            return mixture
        assert isinstance(mixture, Mixture | Averaged)
        return Sampled(mixture, self.streams, "train" if rows is self.fits.rows else "test")
