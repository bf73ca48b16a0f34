"""The one evaluation behind `run`, `check` and `assess`."""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.config.models import ModelOptions
from simcount.config.settings import SAMPLES, Measures
from simcount.distributions.base import Distribution
from simcount.statistics.declare import Needs, Statistic
from simcount.statistics.evidence import PredictedSample, ScoredForecast
from simcount.statistics.significance import TESTS

Coordinates = dict[str, list[Any]]
ALL = slice(None)


def own_coordinates(measures: Measures) -> Coordinates:
    return {
        "level": list(measures.levels),
        "category": list(measures.categories),
        "group": list(range(1, measures.groups + 1)),
        "bin": list(range(1, measures.bins + 1)),
        "test": list(TESTS),
    }


def by_construction(
    options: ModelOptions, spans_constant: bool
) -> list[tuple[str, dict[str, str]]]:
    """The in-sample checks that this model cannot fail, each as a variable and a place in it."""
    tests = ["dispersion"] if options.estimates_size else []
    checks: list[tuple[str, dict[str, str]]] = []
    if (
        spans_constant
        and options.has_one_size
        and options.given_dispersion == 0
        and not options.firth
    ):
        checks, tests = [("total_ratio", {}), ("calibration_slope", {})], ["total"]
    return checks + [
        (name, {"test": test}) for test in tests for name in ("rejection_rate", "p_value")
    ]


class Evaluation:
    """Each statistic's values, as (*dims, replicates), NaN until they are added.

    A study has one for each block of replicates. Real data is one replicate, `with_errors` from
    the sampling of its rows.
    """

    def __init__(
        self,
        statistics: Sequence[Statistic],
        coordinates: Mapping[str, Sequence[Any]],
        replicates: int,
        with_errors: bool = False,
    ) -> None:
        self.statistics, self.coordinates = statistics, coordinates
        self.values = {entry.name: self._blank(entry, replicates) for entry in statistics}
        self.errors = {
            entry.name: self._blank(entry, replicates) for entry in statistics if with_errors
        }

    def _blank(self, entry: Statistic, replicates: int) -> Floats:
        return np.full([*(len(self.coordinates[dim]) for dim in entry.dims), replicates], np.nan)

    def _due(self, name: str, model: bool, procedure: bool) -> list[Statistic]:
        return [
            entry
            for entry in self.statistics
            if ("model" in entry.dims, "procedure" in entry.dims) == (model, procedure)
            and (name == "test" or "sample" in entry.dims)
        ]

    def _add(
        self,
        due: Iterable[Statistic],
        subject: PredictedSample | ScoredForecast,
        place: Mapping[str, int],
        replicates: Any,
        cluster: Ints | None = None,
    ) -> None:
        for entry in due:
            if (found := entry.compute(subject)) is None:
                continue
            index, plain = entry.index(place), isinstance(found, np.ndarray)
            self.values[entry.name][index][..., replicates] = found if plain else found.estimate()
            if self.errors and not plain:
                with np.errstate(invalid="ignore"):
                    self.errors[entry.name][index][..., replicates] = found.error(cluster)

    def add_truth(self, sample: PredictedSample, replicates: Any) -> None:
        self._add(self._due("test", model=False, procedure=False), sample, {}, replicates)

    def add_model(
        self, sample: PredictedSample, model: int, name: str, replicates: Any = ALL
    ) -> None:
        """`name` is the sample's, train or test."""
        due = self._due(name, model=True, procedure=False)
        place = {"model": model, "sample": SAMPLES.index(name)}
        self._add(due, sample, place, replicates, sample.cluster)

    def add_terms(self, sample: PredictedSample, model: int, replicates: Any) -> None:
        """Only the statistics of coefficients, for a model that need not forecast."""
        due = [entry for entry in self.statistics if entry.of_coefficients]
        self._add(due, sample, {"model": model}, replicates)

    def add_forecasts(
        self,
        sample: PredictedSample,
        forecasts: list[Distribution],
        model: int,
        procedure: int,
        name: str,
        replicates: Any = ALL,
    ) -> ScoredForecast:
        due = self._due(name, model=True, procedure=True)
        needs = functools.reduce(operator.or_, (entry.needs for entry in due), Needs.NOTHING)
        scored = ScoredForecast.of(sample, forecasts, needs)
        place = {"model": model, "procedure": procedure, "sample": SAMPLES.index(name)}
        self._add(due, scored, place, replicates, sample.cluster)
        return scored

    def discard(self, replicates: Any, model: int, procedure: int | None = None) -> None:
        """Take out what was added for a fit or a forecast that turned out to have failed."""
        place = {"model": model} | ({} if procedure is None else {"procedure": procedure})
        for entry in self.statistics:
            if place.keys() <= set(entry.dims):
                self.values[entry.name][entry.index(place)][..., replicates] = np.nan
