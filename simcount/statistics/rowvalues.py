"""A statistic's value in each row. Studies need its mean, and real data its standard error too."""

from dataclasses import dataclass

import numpy as np

from simcount.arrays import AnyArray, Floats, Ints
from simcount.models.rows import sum_by


@dataclass(frozen=True)
class RowValues:
    values: AnyArray  # (*own dims, replicates, rows)
    summed: bool = False
    # To average within groups of rows: each row's code, and the number of groups. The groups
    # become the last of the own dimensions.
    within: tuple[Ints, int] | None = None
    # What the values are compared with. Rows' differing expectations are not sampling noise.
    expected: Floats | float = 0.0
    of_folds: bool = False  # the "rows" are whole folds, which clusters do not tie together

    def _sums(self, values: AnyArray) -> Floats:
        if self.within is None:
            if values.dtype == bool:
                return values.view(np.uint8).sum(axis=-1, dtype=np.uint32).astype(np.float64)
            return np.einsum("...i->...", values)
        codes, groups = self.within
        sums = [sum_by(codes, part, groups).T for part in values.reshape(-1, *codes.shape)]
        return np.reshape(sums, (*values.shape[:-2], groups, len(codes)))

    def _rows(self) -> Floats | float:
        if self.within is None:
            return self.values.shape[-1]
        rows = self._sums(np.ones(self.values.shape[-2:]))
        return np.where(rows > 0, rows, np.nan)

    def estimate(self) -> Floats:
        sums = self._sums(self.values)
        return sums if self.summed else sums / self._rows()

    def error(self, cluster: Ints | None) -> Floats:
        """The standard error over rows, or over clusters of rows, for a batch of one."""
        if self.within is not None:
            codes, groups = self.within
            deviations = self.values - self.expected
            members = (codes[0] == group for group in range(groups))
            errors = [
                RowValues(deviations[..., rows], self.summed).error(
                    None if cluster is None else cluster[:, rows]
                )
                for rows in members
            ]
            return np.stack(errors, axis=-2)
        deviations, rows = self.values - self.expected, self.values.shape[-1]
        if rows < 2:
            return np.full(deviations.shape[:-1], np.nan)
        deviations -= deviations.mean(axis=-1, keepdims=True)
        if cluster is not None and not self.of_folds:
            labels, codes = np.unique(cluster, return_inverse=True)
            clusters = RowValues(deviations, True, (codes.reshape(cluster.shape), len(labels)))
            deviations = clusters.estimate().swapaxes(-1, -2)
        units = deviations.shape[-1]
        squares = np.einsum("...i,...i->...", deviations, deviations)
        variance = squares * (units / (units - 1) if units > 1 else np.nan)
        return np.sqrt(variance) / (1 if self.summed else rows)
