"""Compute statistics and file them under their model, procedure and sample."""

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
from simcount.statistics.evidence import Case, Scene
from simcount.statistics.significance import TESTS

Coordinates = dict[str, list[Any]]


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


class Ledger:
    """Each statistic's values, as (*dims, replicates), NaN until they are entered."""

    def __init__(
        self,
        statistics: Sequence[Statistic],
        coordinates: Mapping[str, Sequence[Any]],
        replicates: int,
        with_errors: bool = False,
    ) -> None:
        self.statistics, self._coordinates = statistics, coordinates
        self.values = {entry.name: self._blank(entry, replicates) for entry in statistics}
        self.errors = {
            entry.name: self._blank(entry, replicates) for entry in statistics if with_errors
        }

    def _blank(self, entry: Statistic, replicates: int) -> Floats:
        return np.full([*(len(self._coordinates[dim]) for dim in entry.dims), replicates], np.nan)

    def _due(self, sample: str, model: bool, procedure: bool) -> list[Statistic]:
        return [
            entry
            for entry in self.statistics
            if ("model" in entry.dims, "procedure" in entry.dims) == (model, procedure)
            and (sample == "test" or "sample" in entry.dims)
        ]

    def _enter(
        self,
        due: Iterable[Statistic],
        subject: Scene | Case,
        place: Mapping[str, int],
        replicates: Any,
        cluster: Ints | None,
    ) -> None:
        for entry in due:
            if (found := entry.compute(subject)) is None:
                continue
            index = tuple(place.get(dim, slice(None)) for dim in entry.dims)
            plain = isinstance(found, np.ndarray)
            self.values[entry.name][index][..., replicates] = found if plain else found.estimate()
            if self.errors and not plain:
                with np.errstate(invalid="ignore"):
                    self.errors[entry.name][index][..., replicates] = found.error(cluster)

    def enter_truth(self, scene: Scene, replicates: Any) -> None:
        self._enter(self._due("test", False, False), scene, {}, replicates, None)

    def enter_model(self, scene: Scene, model: int, sample: str, replicates: Any) -> None:
        place = {"model": model, "sample": SAMPLES.index(sample)}
        self._enter(self._due(sample, True, False), scene, place, replicates, scene.cluster)

    def enter_terms(self, scene: Scene, model: int, replicates: Any) -> None:
        """Only the statistics of coefficients, for a model that need not forecast."""
        due = [entry for entry in self.statistics if "term" in entry.dims]
        self._enter(due, scene, {"model": model}, replicates, None)

    def enter_forecasts(
        self,
        scene: Scene,
        forecasts: list[Distribution],
        model: int,
        procedure: int,
        sample: str,
        replicates: Any,
    ) -> Case:
        due = self._due(sample, True, True)
        needs = functools.reduce(operator.or_, (entry.needs for entry in due), Needs.NOTHING)
        case = Case.of(scene, forecasts, needs)
        place = {"model": model, "procedure": procedure, "sample": SAMPLES.index(sample)}
        self._enter(due, case, place, replicates, scene.cluster)
        return case

    def strike(self, replicates: Any, model: int, procedure: int | None = None) -> None:
        """Take out what was entered for a fit or a forecast that turned out to have failed."""
        place = {"model": model} | ({} if procedure is None else {"procedure": procedure})
        for entry in self.statistics:
            if place.keys() <= set(entry.dims):
                index = tuple(place.get(dim, slice(None)) for dim in entry.dims)
                self.values[entry.name][index][..., replicates] = np.nan
