"""Which rows are held out."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simcount.analysis.observed import Observed, Roles
from simcount.arrays import Bools, Ints
from simcount.data.arguments import as_whole, refuse_unless_names
from simcount.data.columns import as_labels
from simcount.data.frames import as_frame, refuse_rows
from simcount.data.times import time_order
from simcount.errors import InputError
from simcount.streams import generator


class Fold(NamedTuple):
    train: Ints
    test: Ints
    period: str = ""  # its times in words, where folds run forward


class Scheme(NamedTuple):
    description: str
    training: Ints  # the rows of the in-sample fit
    folds: list[Fold]
    crossed: bool = False  # whether each fold is also trained on by the others


def _once(is_test: Bools, description: str) -> Scheme:
    fold = Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))
    for rows, name in ((fold.train, "train"), (fold.test, "test")):
        if len(rows) == 0:
            raise InputError(f"There are no usable {name} rows.")
    return Scheme(description, fold.train, [fold])


def _by_column(observed: Observed, name: str) -> Scheme:
    labels = as_labels(observed.columns[name])
    words = np.array(labels.levels, object)[labels.codes[0]]
    side = np.array([level.strip().lower() for level in labels.levels])[labels.codes[0]]
    cause = "a split column must hold 'train' or 'test'"
    refuse_rows(~np.isin(side, ("train", "test")), words, observed.index, repr(name), cause)
    return _once(side == "test", f"the rows marked 'test' in {name!r}")


def _check_count(folds: int, least: int, units: int, what: str) -> None:
    if not isinstance(folds, int | np.integer) or not least <= folds <= units:
        raise InputError(
            f"folds must be a whole number from {least} to {units:,}, given the {what}, not "
            f"{folds!r}."
        )


def _shuffled(observed: Observed, folds: int, seed: int, cluster: str | None) -> Scheme:
    everyone = units = np.arange(len(observed))
    if cluster:
        units = np.unique(as_labels(observed.columns[cluster]).codes[0], return_inverse=True)[1]
    _check_count(
        folds,
        2,
        int(units.max()) + 1,
        f"number of levels of {cluster!r}" if cluster else "number of rows",
    )
    fold = (generator("folds", seed).permutation(units.max() + 1) % folds)[units]
    together = f", each level of {cluster!r} kept together" if cluster else ""
    parts = [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]
    return Scheme(f"{folds} random folds (seed {seed}){together}", everyone, parts, crossed=True)


def _forward(observed: Observed, folds: int, time: str) -> Scheme:
    """Cut time into folds + 1 periods, and forecast each from all those before it."""
    column = observed.columns[time]
    _, examples, moment, sizes = np.unique(
        time_order(column, time, observed.index),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    _check_count(folds, 1, len(sizes) - 1, f"distinct values of {time!r}")
    cuts = (
        np.searchsorted(sizes.cumsum(), np.arange(1, folds + 1) * len(observed) / (folds + 1)) + 1
    )
    # Every period keeps at least one moment, however unevenly the rows fall.
    steps = np.arange(folds)
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(sizes) - folds) + steps
    period = np.searchsorted(cuts, moment, side="right")
    parts = []
    for k, (first, stop) in enumerate(itertools.pairwise([*cuts, len(sizes)]), 1):
        ends = as_labels(column[:, examples[[first, stop - 1]]])
        words = " to ".join(dict.fromkeys(ends.levels[code] for code in ends.codes[0]))
        parts.append(
            Fold(np.flatnonzero(period < k), np.flatnonzero(period == k), f"{time} {words}")
        )
    return Scheme(
        f"{folds} periods of {time!r}, each forecast from those before it",
        np.arange(len(observed)),
        parts,
    )


@dataclass(frozen=True)
class HoldOut:
    """The user's choice, as in `simcount.check`."""

    split: str | None = None
    test: Any = None
    folds: int | None = None
    time: str | None = None
    cluster: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        refuse_unless_names(split=self.split, time=self.time, cluster=self.cluster)
        object.__setattr__(self, "seed", as_whole(self.seed, "seed"))

    def arrange(self, roles: Roles, frame: pd.DataFrame, by: list[str]) -> tuple[Observed, Scheme]:
        """All the usable rows, and which of them are held out."""
        in_folds = self.folds is not None or self.time is not None
        if (self.split is not None) + (self.test is not None) + in_folds > 1:
            raise InputError(
                "Choose one way to hold rows out: split, test, or folds (with or without time)."
            )
        observed = roles.for_fitting(frame, [*filter(None, (self.split, self.time))], by)
        folds = 5 if self.folds is None else self.folds
        if self.test is not None:
            both = observed.followed_by(
                roles.for_fitting(as_frame(self.test), (), by, observed.labelled)
            )
            return both, _once(np.arange(len(both)) >= len(observed), "a separate table")
        if self.split:
            return observed, _by_column(observed, self.split)
        if self.time:
            return observed, _forward(observed, folds, self.time)
        return observed, _shuffled(observed, folds, self.seed, self.cluster)
