"""Merge a cell's blocks in a fixed binary tree.

Floating-point sums depend on their order. Here block 2k is always merged with block 2k + 1, and
so on upwards, so the result is the same whoever computed which blocks, and whenever.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from simcount.results.summary import Summary
from simcount.study.precision import stage_end


@dataclass
class Tree:
    block: int  # replicates in a whole block
    nodes: dict[int, Summary] = field(default_factory=dict)  # by their first replicate
    staged: bool = False  # whether the stages of a run to a precision are kept apart

    def add(self, first: int, summary: Summary) -> None:
        # A short last block stays apart, so that a longer run can do it again in full.
        while (length := summary.replicates) >= self.block:
            sibling = self.nodes.get(first ^ length)
            if sibling is None or sibling.replicates != length:
                break
            if self.staged and stage_end(first) != stage_end(first ^ length):
                break
            del self.nodes[first ^ length]
            summary = sibling.merged(summary) if first & length else summary.merged(sibling)
            first &= ~length
        self.nodes[first] = summary

    def fit_to(self, replications: int) -> None:
        """Forget whatever a run of this length would not have made."""
        self.nodes = {
            first: summary
            for first, summary in self.nodes.items()
            if (end := first + summary.replicates) == replications
            or (end < replications and summary.replicates >= self.block)
        }

    @property
    def replicates(self) -> int:
        return sum(summary.replicates for summary in self.nodes.values())

    def _firsts(self, replicates: range) -> list[int]:
        return sorted(first for first in self.nodes if first in replicates)

    def gaps(self, replicates: range) -> Iterator[range]:
        """Those of them that are still to do."""
        start = replicates.start
        for first in self._firsts(replicates):
            if start < first:
                yield range(start, first)
            start = first + self.nodes[first].replicates
        if start < replicates.stop:
            yield range(start, replicates.stop)

    def merged(self, replicates: range, earlier: Summary | None) -> Summary:
        """These replicates, after any earlier ones."""
        parts = [self.nodes[first] for first in self._firsts(replicates)]
        return functools.reduce(Summary.merged, [earlier, *parts] if earlier else parts)
