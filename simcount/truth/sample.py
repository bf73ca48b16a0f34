"""One sample of each replicate in a batch, and what every kind of truth can do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from simcount.arrays import AnyArray, Floats
from simcount.config.population import OUTCOME, Population
from simcount.data.columns import Columns, take
from simcount.data.frames import to_frame
from simcount.distributions.base import Distribution
from simcount.truth.coefficients import TrueCoefficients
from simcount.truth.zeros import TrueZeros


@dataclass(frozen=True)
class Sample:
    columns: Columns  # the exposure is among them
    y: Floats
    # The true means and, made on demand for any of the replicates, distributions. A user's own
    # truth may not know them.
    mean: Floats | None = None
    law: Callable[[Any], Distribution] | None = None
    # For each replicate, why a user's truth gave no data, or "". Its rows are then placeholders.
    faults: AnyArray | None = None

    @cached_property
    def distribution(self) -> Distribution | None:
        return self.law(slice(None)) if self.law else None

    def take(self, replicates: Any) -> Sample:
        law, chosen = self.law, np.arange(len(self.y))[replicates]
        if len(chosen) == len(self.y):
            return self
        return Sample(
            take(self.columns, replicates),
            self.y[replicates],
            None if self.mean is None else self.mean[replicates],
            None if law is None else lambda index: law(chosen[index]),
            None if self.faults is None else self.faults[replicates],
        )

    def frame(self, replicate: int, with_counts: bool = True) -> pd.DataFrame:
        frame = to_frame(self.columns, replicate)
        return (
            frame.assign(**{OUTCOME: self.y[replicate].astype(np.int64)}) if with_counts else frame
        )


class Truth(Protocol):
    @property
    def example(self) -> Columns:
        """A few rows that show each column's type, and every value of those in `discrete`."""

    @property
    def discrete(self) -> set[str]: ...

    def sample(self, start: int, stop: int, counts: bool = True) -> Sample:
        """The data of these replicates. They lie in one batch of `batch_size`.

        Unless the `counts` are wanted, they may be left as NaN.
        """

    @property
    def coefficients(self) -> TrueCoefficients: ...

    @property
    def zeros(self) -> TrueZeros | None: ...

    def probe(self, rows: int) -> Columns:
        """About so many rows, spread over all that a sample could hold."""

    def dispersion(self, within_clusters: bool) -> float:
        """1/size where the counts are negative binomial or Poisson, and otherwise NaN.

        `within_clusters` asks about the counts given their clusters' effects.
        """


def power_of_two_below(limit: float) -> int:
    """At least 1. Runs of such lengths nest inside one another."""
    return 1 << max(0, int(limit).bit_length() - 1)


def batch_size(population: Population) -> int:
    """How many replicates share their random streams."""
    columns = max(len(population.covariates), len(population.coefficients), 16)
    return power_of_two_below(2**21 / columns / max(population.rows, 32))
