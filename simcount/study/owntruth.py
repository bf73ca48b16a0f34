"""A truth that a user wrote, drawn one replicate at a time and checked as it comes."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simcount.analysis.protocols import THEIR_FAULTS, as_forecast, describe_failure
from simcount.arrays import Floats
from simcount.config.population import EXPOSURE, OUTCOME, Population
from simcount.config.schema import Number, Section, checked
from simcount.data.columns import (
    Column,
    Columns,
    Labels,
    as_labels,
    like,
    recycled,
    take,
    values_of,
)
from simcount.data.frames import (
    as_frame,
    is_boolean,
    is_missing,
    read_columns,
    refuse_bad_counts,
    refuse_rows,
)
from simcount.distributions.base import Distribution
from simcount.errors import InputError
from simcount.streams import generator
from simcount.truth.coefficients import TrueCoefficients, is_term
from simcount.truth.sample import Sample

_PILOT_TRIES = 20


class _Stack(Distribution):
    """Batches of one replicate, one above another."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self._parts, self.mean = parts, np.vstack([part.mean for part in parts])

    def cdf(self, counts: Floats) -> Floats:
        return np.hstack([part.cdf(counts[:, [r]]) for r, part in enumerate(self._parts)])

    def quantile(self, probabilities: Floats) -> Floats:
        return np.hstack(
            [part.quantile(probabilities[:, [r]]) for r, part in enumerate(self._parts)]
        )


class _Drawn(NamedTuple):
    columns: dict[str, Column]
    y: Floats
    distribution: Distribution | None
    booleans: list[str]


class _Stated(Section):
    coefficients: dict[str, Number]


def _stated_coefficients(theirs: Any) -> dict[str, float]:
    given: Any = getattr(theirs, "coefficients", None)
    # An attribute of that name may be the user's own business, such as an array.
    if not hasattr(given, "items"):
        return {}
    return checked(_Stated, {"coefficients": dict(given.items())}).coefficients


class OwnTruth:
    def __init__(self, theirs: Any, population: Population, sample: str, key: str) -> None:
        self._theirs, self._rows = copy.deepcopy(theirs), population.rows
        self._sample, self._key = sample, key
        self.example: Columns = {}
        for attempt in range(_PILOT_TRIES):
            try:
                self._placeholder = self._draw("pilot", attempt)
                break
            except THEIR_FAULTS as error:
                if attempt == _PILOT_TRIES - 1:
                    raise InputError(
                        f"custom: the truth never gives data. {describe_failure(error)}"
                    ) from error
        columns = self._placeholder.columns
        discrete: dict[str, Column] = {
            name: Labels(np.arange(len(column.levels))[None], column.levels)
            for name, column in columns.items()
            if isinstance(column, Labels)
        }
        discrete |= dict.fromkeys(self._placeholder.booleans, np.array([[0.0, 1.0]]))
        self.example, self.discrete = recycled(columns | discrete), set(discrete)
        # A name that is no function of the columns can only be matched by a user's own model.
        self.stated = _stated_coefficients(theirs) | population.coefficients
        terms = {name: value for name, value in self.stated.items() if is_term(name, self.example)}
        self.coefficients = TrueCoefficients(terms, self.example, complete=False)
        self.zeros = None

    def _draw(self, *which: object) -> _Drawn:
        frame = as_frame(self._theirs.draw(generator(self._key, *which), self._rows, self._sample))
        if len(frame) != self._rows:
            raise InputError(f"Expected {self._rows} rows, not {len(frame)}.")
        frame = frame if EXPOSURE in frame else frame.assign(**{EXPOSURE: 1.0})
        columns = dict(
            read_columns(frame, [*(self.example or frame.columns), OUTCOME], frame.columns)
        )
        y, exposure = np.asarray(columns.pop(OUTCOME), float), np.asarray(columns[EXPOSURE], float)
        refuse_bad_counts(y[0], frame.index, OUTCOME)
        refuse_rows(
            ~(exposure[0] > 0), exposure, frame.index, EXPOSURE, "an exposure must be positive"
        )
        for name, column in columns.items():
            if is_missing(column).any() or (
                not isinstance(column, Labels) and np.isinf(column).any()
            ):
                raise InputError(f"{name!r} has missing or infinite values.")
            if isinstance(known := self.example.get(name, column), Labels):
                columns[name] = labels = Labels(
                    as_labels(column).codes_among(known.levels), known.levels
                )
                if is_missing(labels).any():
                    raise InputError(
                        f"{name!r} has a new level. Make it a pandas Categorical of all its levels."
                    )
            elif isinstance(column, Labels):
                raise InputError(f"{name!r} held numbers before, and holds labels now.")
        booleans = [name for name in columns if is_boolean(frame, name)]
        if not hasattr(self._theirs, "distribution"):
            return _Drawn(columns, y, None, booleans)
        law = as_forecast(
            self._theirs.distribution(frame.drop(columns=OUTCOME)), self._rows
        ).distribution
        law.interval([0.99])
        return _Drawn(columns, y, law, booleans)

    def sample(self, start: int, stop: int, counts: bool = True) -> Sample:
        drawn, faults = [], np.full(stop - start, "", object)
        for replicate in range(start, stop):
            try:
                drawn.append(self._draw(replicate))
            except THEIR_FAULTS as error:
                drawn.append(self._placeholder)
                faults[replicate - start] = f"The truth failed. {describe_failure(error)}"
        columns = {
            name: like(known, np.vstack([values_of(one.columns[name]) for one in drawn]))
            for name, known in self.example.items()
        }
        y = np.vstack([one.y for one in drawn])
        laws = [one.distribution for one in drawn if one.distribution]
        if not laws:
            return Sample(columns, y, faults=faults)
        numbers = np.arange(len(laws))
        return Sample(
            columns,
            y,
            _Stack(laws).mean,
            lambda index: _Stack([laws[r] for r in numbers[index]]),
            faults,
        )

    def dispersion(self, within_clusters: bool) -> float:
        return math.nan

    def probe(self, rows: int) -> Columns:
        drawn = self.sample(0, -(-rows // self._rows)).columns
        flat = {name: like(c, values_of(c).reshape(1, -1)) for name, c in drawn.items()}
        return take(flat, (slice(None), slice(rows)))
