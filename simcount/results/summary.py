"""All that is kept of a run of replicates. Summaries merge, and merging in order is repeatable."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simcount.arrays import AnyArray, Floats, Ints, consecutive
from simcount.results.moments import Moments
from simcount.results.sketch import Sketch
from simcount.statistics.declare import Statistic
from simcount.statistics.evaluate import Coordinates

TALLIES = {
    "fits": (
        ("model", "status"),
        "Replicates by the status of the fit. Only ok and boundary enter its averages.",
    ),
    "forecasts_failed": (
        ("model", "procedure"),
        "Valid fits that the procedure could not forecast. Only its own averages omit them.",
    ),
    "refits_dropped": (
        ("model", "procedure"),
        "Parametric refits that had no valid estimate, over all replicates.",
    ),
}


class Series(NamedTuple):
    """A statistic, or its gap, and where it lies among all the series of a summary."""

    name: str
    dims: tuple[str, ...]
    description: str
    source: Statistic
    span: slice


@dataclass(frozen=True)
class Layout:
    """Every statistic's entries in one flat order, so that a summary is a few long arrays."""

    statistics: Sequence[Statistic]
    coordinates: Coordinates

    def shape(self, dims: Sequence[str]) -> tuple[int, ...]:
        return tuple(len(self.coordinates[dim]) for dim in dims)

    @cached_property
    def series(self) -> list[Series]:
        named = []
        for entry in self.statistics:
            named.append((entry.name, entry.dims, entry.description, entry))
            if entry.gap:
                about = (
                    f"{entry.name} on test rows minus on training rows, paired within a replicate."
                )
                named.append((f"{entry.name}_gap", entry.gap_dims, about, entry))
        spans = consecutive(math.prod(self.shape(dims)) for _, dims, _, _ in named)
        return [Series(*fields, span) for fields, span in zip(named, spans, strict=True)]

    @cached_property
    def variables(self) -> dict[str, Series]:
        """Each variable that has a Monte Carlo error, and the series that it comes from."""
        medians = [s for s in self.series if s.source.heavy and s.name == s.source.name]
        return {s.name: s for s in self.series} | {f"{s.name}_median": s for s in medians}

    @property
    def needs_forecasts(self) -> bool:
        return any("procedure" in entry.dims for entry in self.statistics)

    @property
    def size(self) -> int:
        return self.series[-1].span.stop if self.series else 0

    def _where(self, chosen: Sequence[bool]) -> Ints:
        sizes = [series.span.stop - series.span.start for series in self.series]
        return np.flatnonzero(np.repeat(np.array(chosen, bool), sizes))

    @cached_property
    def heavy(self) -> Ints:
        return self._where([s.source.heavy and s.name == s.source.name for s in self.series])

    @cached_property
    def squared(self) -> Ints:
        return self._where([series.source.across == "rms" for series in self.series])

    def flatten(self, values: Mapping[str, Floats], replicates: int) -> Floats:
        flat = np.empty((self.size, replicates))
        for series in self.series:
            own = values[series.source.name]
            if series.name != series.source.name:
                own = series.source.gap_of(own)
            flat[series.span] = own.reshape(-1, replicates)
        return flat


@dataclass(frozen=True)
class Summary:
    replicates: int
    moments: Moments
    sketch: Sketch
    tallies: dict[str, Ints]
    # The first failure of each model, or model and procedure.
    messages: dict[str, str]
    kept: tuple[Floats, ...]  # runs of (series, replicates), if replicates are kept

    @classmethod
    def of(
        cls,
        layout: Layout,
        flat: Floats,
        tallies: dict[str, Ints],
        messages: dict[str, str],
        keep: bool,
    ) -> Summary:
        kept = (flat.copy(),) if keep else ()
        flat[layout.squared] **= 2
        return cls(
            flat.shape[1], Moments.of(flat), Sketch.of(flat[layout.heavy]), tallies, messages, kept
        )

    def merged(self, later: Summary) -> Summary:
        return Summary(
            self.replicates + later.replicates,
            self.moments.merged(later.moments),
            self.sketch.merged(later.sketch),
            {name: counts + later.tallies[name] for name, counts in self.tallies.items()},
            later.messages | self.messages,
            self.kept + later.kept,
        )

    def to_arrays(self) -> list[AnyArray]:
        return [
            np.array(self.replicates),
            np.array(self.moments),
            np.array(self.sketch),
            *(self.tallies[name] for name in TALLIES),
            np.array(list(self.messages.items()), str),
            np.hstack(self.kept) if self.kept else np.empty(0),
        ]

    @classmethod
    def from_arrays(cls, next_array: Callable[[], AnyArray]) -> Summary:
        replicates = int(next_array())
        moments = Moments(*next_array())
        sketch = Sketch(*next_array())
        tallies, messages = {name: next_array() for name in TALLIES}, dict(next_array().tolist())
        kept = next_array()
        return cls(
            replicates, moments, sketch, tallies, messages, (kept,) if kept.ndim == 2 else ()
        )
