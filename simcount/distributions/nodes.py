"""Parameter vectors that all rows share, and the law of each row under each of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simcount.arrays import Bools, Floats, Ints, dense
from simcount.families.base import Family
from simcount.families.law import ZERO_PART_CODES, Law, ZeroPart
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.joint.thinning import NodeLaws, nodes_needed, thin

_VALUES_AT_ONCE = 2**16
# As in the kernels that fit: past this, a log mean has no more to say.
_FARTHEST = 100.0
# Thinned rows are taken together where they have nearly as many laws as each other.
_WIDTHS = np.array([8, 16, 32, 64, 128])


@dataclass(frozen=True)
class Nodes:
    """Equally likely parameter vectors."""

    coef: Floats  # (replicates, nodes, terms): the count part's, then the zero part's
    dispersion: Floats  # (replicates, nodes)
    zero_shift: Floats | None = None  # added to every row's log odds; like the dispersion
    # Two rows of one cluster have this times their means as covariance; like the dispersion.
    dependence: Floats | None = None
    used: Ints | None = None  # by replicate, how many of the first nodes count, if not all
    # Whether they are evenly spread over a posterior, so that the first few stand for them all.
    balanced: bool = False
    # What a posterior's skewness adds to the log mean of one row's forecast; like the dispersion.
    lift: Floats | None = None

    def count(self, replicate: int) -> int:
        return self.coef.shape[1] if self.used is None else int(self.used[replicate])


class Piece(NamedTuple):
    """Some rows, each as a mixture of laws."""

    replicates: Ints
    rows: Ints
    law: Law  # (rows, laws)
    weight: Floats

    def average(self, values: Floats) -> Floats:
        return np.einsum("...rl,rl->...r", values, self.weight)


@dataclass(frozen=True)
class RowLaws:
    family: Family
    zero_part: ZeroPart | None
    nodes: Nodes
    x: Floats  # (replicates, terms, rows)
    z: Floats
    exposure: Floats  # (replicates, rows)
    zero_offset: Floats
    cluster: Ints | None = None

    def by_node(self, replicate: int, rows: Any, nodes: Any, lift: Floats | None = None) -> Law:
        """As (nodes, rows). `lift` is added to each node's log means."""
        coef, terms = self.nodes.coef[replicate, nodes], self.x.shape[1]
        log_rate = coef[:, :terms] @ self.x[replicate][:, rows]
        if lift is not None:
            log_rate += lift[nodes, None]
        mean = self.exposure[replicate, rows] * np.exp(log_rate.clip(-_FARTHEST, _FARTHEST))
        log_odds = None
        if self.zero_part:
            log_odds = coef[:, terms:] @ self.z[replicate][:, rows]
            log_odds += self.zero_offset[replicate, rows]
            if self.nodes.zero_shift is not None:
                log_odds += self.nodes.zero_shift[replicate, nodes, None]
        dispersion = self.nodes.dispersion[replicate, nodes, None]
        return Law(
            self.family, np.minimum(mean, LARGEST_MEAN), dispersion, self.zero_part, log_odds
        )

    def by_row(self, replicate: int, rows: Any, nodes: Any) -> Law:
        """As (rows, nodes)."""
        law = self.by_node(replicate, rows, nodes)
        log_odds = None if law.log_odds is None else law.log_odds.T
        return Law(self.family, law.count_mean.T, law.dispersion.T, self.zero_part, log_odds)

    @cached_property
    def _for_kernels(self) -> NodeLaws:
        nodes = self.nodes
        zeros = np.zeros(nodes.dispersion.shape)
        shift, lift = (zeros if one is None else one for one in (nodes.zero_shift, nodes.lift))
        by_row = self.x, self.z, self.exposure, self.zero_offset
        arrays = map(dense, (nodes.coef.mT, nodes.dispersion, shift, lift, *by_row))
        return NodeLaws(float(self.family.power), ZERO_PART_CODES[self.zero_part], *arrays)

    @cached_property
    def _enough_nodes(self) -> Ints:
        return nodes_needed(self._for_kernels)

    def pieces(self, exact: Bools | None = None) -> Iterator[Piece]:
        """Every row, thinned if the nodes are a posterior's. Or only the `exact` rows, in full."""
        if not self.nodes.balanced:
            return self._plain_pieces(
                np.ones(self.exposure.shape, bool) if exact is None else exact
            )
        if exact is None:
            return self._thinned_pieces(self._enough_nodes, merge=self.family.log_pmf is None)
        return self._thinned_pieces(exact * self.nodes.coef.shape[1], merge=False)

    def _plain_pieces(self, chosen: Bools) -> Iterator[Piece]:
        for replicate, rows in enumerate(map(np.flatnonzero, chosen)):
            nodes = self.nodes.count(replicate)
            for start in range(0, len(rows), step := max(1, _VALUES_AT_ONCE // nodes)):
                some = rows[start : start + step]
                law = self.by_row(replicate, some, slice(nodes))
                weight = np.full((len(some), nodes), 1 / nodes)
                yield Piece(np.full(len(some), replicate), some, law, weight)

    def _thinned_pieces(self, counts: Ints, merge: bool) -> Iterator[Piece]:
        """Each row takes so many of the first nodes. One that takes none is left out."""
        for nodes in np.unique(counts[counts > 0]).tolist():
            places, widths = np.argwhere(counts == nodes), np.r_[_WIDTHS[nodes > _WIDTHS], nodes]
            step = (4 if merge else 1) * _VALUES_AT_ONCE // nodes
            for start in range(0, len(places), step):
                replicates, rows = places[start : start + step].T.copy()
                thinned, used = thin(self._for_kernels, replicates, rows, nodes, merge)
                padded = widths[widths.searchsorted(used)]
                for width in np.unique(padded):
                    some = padded == width
                    weight, mean, dispersion, log_odds = (part[some, :width] for part in thinned)
                    law = Law(self.family, mean, dispersion)
                    if self.zero_part:
                        law = replace(law, zero_part=self.zero_part, log_odds=log_odds)
                    yield Piece(replicates[some], rows[some], law, weight)

    @cached_property
    def _central(self) -> RowLaws:
        """With one node, in the middle of them all."""
        nodes = self.nodes
        arrays = nodes.coef, nodes.dispersion, nodes.zero_shift
        middle: list[Any] = [None if one is None else one.mean(1, keepdims=True) for one in arrays]
        return replace(self, nodes=Nodes(*middle))

    def centering(self, replicate: int, rows: Ints) -> Floats | None:
        """For each node, the lift that leaves the log of these rows' total linear in its error.

        Errors in log means raise a sum, by half their variance. The fitted total has been raised
        so already, and with many terms a second helping would put every node above it.
        """
        if not self.nodes.balanced:
            return None
        coef = self.nodes.coef[replicate, :, : self.x.shape[1]]
        # Not the estimates' own means, which can be wild where the likelihood is flat.
        mean = self._central.by_node(replicate, rows, slice(1)).mean[0]
        errors, share = coef - coef.mean(axis=0), mean / max(mean.sum(), 1e-300)
        linear, whole = np.zeros((2, len(coef)))
        step = max(1, _VALUES_AT_ONCE // len(coef))
        for start in range(0, len(rows), step):
            moves = errors @ self.x[replicate][:, rows[start : start + step]]
            moves = moves.clip(-_FARTHEST, _FARTHEST)
            linear += moves @ share[start : start + step]
            whole += np.exp(moves) @ share[start : start + step]
        if self.nodes.lift is not None:
            # A total's log has the variance of one term, where a row's has that of them all.
            linear += self.nodes.lift[replicate] / coef.shape[1]
        return linear - np.log(np.maximum(whole, 1e-300))

    def drawn(self, replicate: int, node: Ints, rng: np.random.Generator) -> Law:
        """Of all rows under these nodes, each with its own draw of the clusters' effects."""
        lift = None if self.nodes.lift is None else self.nodes.lift[replicate]
        law = self.by_node(replicate, slice(None), node, lift)
        if self.cluster is None or self.nodes.dependence is None:
            return law
        cluster = self.cluster[replicate]
        strength = np.maximum(self.nodes.dependence[replicate, node, None], 1e-40)
        effects = rng.gamma(1 / strength, strength, (len(node), cluster.max() + 1))
        # The effects account for some of the dispersion.
        shared = strength * np.average(law.count_mean, axis=1, keepdims=True) ** (
            2 - law.family.power
        )
        dispersion = np.maximum(law.dispersion - shared, 0) / (1 + strength)
        return replace(law, count_mean=law.count_mean * effects[:, cluster], dispersion=dispersion)
