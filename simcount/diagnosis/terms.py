"""The terms that a model may lack."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.data.columns import Column, Labels
from simcount.diagnosis.evidence import Data
from simcount.diagnosis.finding import SLIGHT, USUAL

MOST_COVARIATES = 15
_MOST_COLUMNS = 30
_PERIODS = 10
# However many terms of one kind there are, together they weigh no more than this.
_HEAVIEST_KIND = 4 * USUAL


class Term(NamedTuple):
    kind: str
    subject: str
    written: str  # as it would be added to a formula
    weight: float
    columns: Callable[[], Floats]  # made on demand, as (so many, rows)
    groups: Labels | None = None  # for a term that sets groups of rows apart


def spelt(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def spline(name: str) -> str:
    return f"ns({spelt(name)}, df=4)"


def _standardized(values: Floats) -> Floats:
    return (values - values.mean()) / max(values.std(), 1e-300)


def _width(column: Column) -> int:
    return len(column.present()) - 1 if isinstance(column, Labels) else 1


def indicators(codes: Ints) -> Floats:
    return 1.0 * (codes == np.unique(codes)[:, None])


def _expanded(column: Column) -> Floats:
    return (
        indicators(column.codes)[1:] if isinstance(column, Labels) else _standardized(column)[None]
    )


def _product(first: Column, second: Column) -> Floats:
    return (_expanded(first)[:, None] * _expanded(second)).reshape(-1, first.shape[0])


def _powers(values: Floats, *powers: int) -> Floats:
    return _standardized(values) ** np.array(powers)[:, None]


def _logs(values: Floats) -> Floats:
    return np.log(values.clip(1e-300))[None]


def _curves(name: str, values: Floats) -> Iterator[Term]:
    if len(np.unique(values[:10_000])) < 3:
        return
    yield Term("curvature", name, f"I({spelt(name)}^2)", USUAL, partial(_powers, values, 1, 2))
    yield Term("curvature", name, spline(name), SLIGHT, partial(_powers, values, 1, 2, 3, 4))
    if values.min() > 0 and values.max() > 10 * values.min():
        yield Term("curvature", name, f"log({spelt(name)})", SLIGHT, partial(_logs, values))


def _by_level(name: str, labels: Labels, kind: str, weight: float) -> Iterator[Term]:
    if 0 < _width(labels) <= _MOST_COLUMNS:
        yield Term(kind, name, spelt(name), weight, partial(indicators, labels.codes), labels)


def _periods(time: Labels) -> Labels:
    """Runs of times with about equally many rows."""
    reached = np.bincount(time.codes, minlength=len(time.levels)).cumsum()
    period = np.unique((reached - 1).clip(0) * _PERIODS // reached[-1], return_inverse=True)[1]
    ends = (np.flatnonzero(period == k)[[0, -1]] for k in range(period.max() + 1))
    names = (" to ".join(dict.fromkeys(time.levels[end] for end in pair)) for pair in ends)
    return Labels(period[time.codes], tuple(names))


def _drifts(name: str, time: Labels) -> Iterator[Term]:
    periods, order = _periods(time), dense(time.codes)
    yield Term("drift", name, "a trend", USUAL, partial(_powers, order, 1), periods)
    yield from (term._replace(written="") for term in _by_level(name, periods, "drift", USUAL / 2))
    for first in range(1, len(periods.levels)):
        later = partial(_powers, dense(periods.codes >= first), 1)
        yield Term("drift", name, "a step", USUAL / _PERIODS, later, periods)


def _strongest(data: Data, log_rate: Floats) -> dict[str, Column]:
    """Every covariate or, of too many to take in pairs, those that the mean follows most."""

    def bearing(name: str) -> float:
        if isinstance(column := data.covariates[name], Labels):
            rows = np.bincount(column.codes).clip(1)
            return float((np.bincount(column.codes, log_rate) ** 2 / rows).sum())
        return float((_standardized(column) @ log_rate) ** 2 / len(column))

    names = set(sorted(data.covariates, key=bearing)[-MOST_COVARIATES:])
    return {name: column for name, column in data.covariates.items() if name in names}


def _all_terms(data: Data, mean: Floats) -> Iterator[Term]:
    for name, column in data.covariates.items():
        if not isinstance(column, Labels):
            yield from _curves(name, column)
    log_rate = np.log(mean.clip(1e-300) / data.exposure.clip(1e-300))
    pairs = itertools.combinations(_strongest(data, log_rate - log_rate.mean()).items(), 2)
    for (one, first), (other, second) in pairs:
        if 0 < _width(first) * _width(second) <= _MOST_COLUMNS:
            written = f"{spelt(one)}:{spelt(other)}"
            columns = partial(_product, first, second)
            yield Term("interaction", f"{one}:{other}", written, USUAL, columns)
    if data.exposure.min() < data.exposure.max():
        name = data.exposure_name or "the offset"
        written = f"log({spelt(name)})" if data.exposure_name else "the offset as a term"
        yield Term("exposure", name, written, USUAL, partial(_logs, data.exposure))
    for name, labels in data.by.items():
        yield from _by_level(name, labels, "level", USUAL)
    if data.time is not None and data.time_name and _width(data.time) > 1:
        yield from _drifts(data.time_name, data.time)


def candidate_terms(data: Data, mean: Floats) -> list[Term]:
    terms = list(_all_terms(data, mean))
    weights: dict[str, float] = {}
    for term in terms:
        weights[term.kind] = weights.get(term.kind, 0.0) + term.weight
    return [
        term._replace(weight=term.weight * min(_HEAVIEST_KIND / weights[term.kind], 1))
        for term in terms
    ]


def single_levels(data: Data, weight: Floats, scores: Floats, most: int = 3) -> Iterator[Term]:
    """Of each `by` column, the levels that look furthest out. All its levels share one weight."""
    for name, labels in data.by.items():
        if _width(labels) < 2:
            continue
        totals, information = (np.bincount(labels.codes, values) for values in (scores, weight))
        # On the log scale, a fall counts for as much as a rise.
        distance = np.sqrt(information) * np.abs(
            np.log((information + totals + 0.5) / (information + 0.5))
        )
        for code in np.argsort(-distance)[:most]:
            own = Labels(np.where(labels.codes == code, code, -1), labels.levels)
            columns = partial(_powers, dense(own.codes >= 0), 1)
            yield Term("level", name, spelt(name), USUAL / (_width(labels) + 1), columns, own)
