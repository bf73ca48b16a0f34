"""Whether the held-out rows come from another population than the training rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc, kolmogorov

from simcount.analysis.folds import Fold
from simcount.arrays import Floats
from simcount.data.columns import Column, Columns, Labels

_FALSE_ALARMS = 0.01
# In large data everything differs. A share must move this much to be worth a sentence.
_MATERIAL = 0.05


def _spread(values: Floats) -> str:
    low, high = np.quantile(values, [0.05, 0.95])
    return f"mean {values.mean():.4g} (middle 90% from {low:.4g} to {high:.4g})"


def _compare_numbers(train: Floats, test: Floats) -> tuple[float, float, str]:
    train, test = np.sort(train), np.sort(test)
    both = np.r_[train, test]
    gaps = np.searchsorted(train, both, "right") / len(train) - np.searchsorted(
        test, both, "right"
    ) / len(test)
    distance = np.abs(gaps).max()
    p_value = kolmogorov(distance * np.sqrt(len(train) * len(test) / len(both)))
    return distance, p_value, f"has {_spread(test)} against {_spread(train)} in training"


def _compare_labels(train: Labels, test: Labels) -> tuple[float, float, str]:
    counts = np.array(
        [np.bincount(side.codes, minlength=len(train.levels)) for side in (train, test)]
    )
    shares = counts / counts.sum(axis=1, keepdims=True)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    common = expected.min(axis=0) >= 1
    chi_square = ((counts - expected)[:, common] ** 2 / expected[:, common]).sum()
    moved = np.abs(shares[1] - shares[0])
    level = moved.argmax()
    words = (
        f"is {train.levels[level]!r} in {shares[1, level]:.0%} of rows against "
        f"{shares[0, level]:.0%} in training"
    )
    return moved.sum() / 2, chdtrc(max(common.sum() - 1, 1), chi_square), words


def _compare(column: Column, fold: Fold) -> tuple[float, float, str]:
    if isinstance(column, Labels):
        return _compare_labels(column[0, fold.train], column[0, fold.test])
    return _compare_numbers(column[0, fold.train], column[0, fold.test])


def shifts(columns: Columns, names: Sequence[str], folds: Sequence[Fold]) -> Iterator[str]:
    """A phrase for each column that differs beyond chance, for the fold where it does most."""
    for name in names:
        real = []
        for fold in folds:
            distance, p_value, words = _compare(columns[name], fold)
            if distance >= _MATERIAL and p_value < _FALSE_ALARMS / len(names) / len(folds):
                real.append((distance, f"{fold.period and f'in {fold.period}, '}{name!r} {words}"))
        if real:
            yield max(real)[1]
