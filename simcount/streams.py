"""Random numbers that depend on what they are for, and on nothing else in the study."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simcount.arrays import Floats, Ints

Generators = Callable[..., np.random.Generator]  # a generator for each purpose

# Replicates that share a generator for their normal draws, since making one takes 10 us.
_SHARING = 8


def generator(*key: object) -> np.random.Generator:
    """The key is hashed to a fixed length: as numpy seeds, [1, 2] and [1, 2, 0] would collide."""
    words = np.frombuffer(hashlib.sha256(repr(key).encode()).digest(), "<u4")
    return np.random.Generator(np.random.SFC64(words))


@dataclass(frozen=True)
class Streams:
    """A replicate's numbers are the same whichever others are computed with it."""

    key: str
    replicates: Ints

    def take(self, index: Ints) -> Streams:
        return replace(self, replicates=self.replicates[index])

    def generators(self, *purpose: object) -> Iterator[np.random.Generator]:
        """One for each replicate."""
        return (generator(self.key, *purpose, number) for number in self.replicates.tolist())

    def normal(self, purpose: str, shape: tuple[int, ...]) -> Floats:
        """Standard normal, as (replicates, *shape)."""
        out = np.empty((len(self.replicates), *shape))
        sharing = _SHARING if out[0].size < 100_000 else 1
        batches, places = np.divmod(self.replicates, sharing)
        for batch in np.unique(batches).tolist():
            members = batches == batch
            count = places[members].max() + 1
            drawn = generator(self.key, purpose, batch).standard_normal((count, *shape))
            out[members] = drawn[places[members]]
        return out
