"""Fit what a part of the data can support, and say which rows that leaves out of reach."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from simcount import limits
from simcount.analysis.observed import Observed, encode, with_zero_design
from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.config.schema import checked
from simcount.data.design import ZERO, Design
from simcount.data.expressions import Learnt
from simcount.kernels.fitting.batch import RANK_DEFICIENT, SEPARATED
from simcount.models import fit_model
from simcount.models.algebra import dependencies
from simcount.models.base import Fitted
from simcount.models.existence import find_separation, unidentified
from simcount.models.rows import Rows

ABSENT = "their level, or combination of terms, does not occur in the training rows"
ALL_ZERO = "their level, or combination of terms, has only zero counts in the training rows"
NO_FIT = "the training rows gave no valid fit, or had too few rows or clusters for its covariance"
TOO_FAR = "they lie so far outside the training rows that the forecast overflows"


@dataclass
class PartialFit:
    design: Design  # of the count part, which the models share
    zero_designs: dict[str, Design]  # by label, of the models that have a zero part
    learnt: Learnt
    rows: Ints  # of the training rows, those that were fitted
    terms: Ints
    blind: dict[str, Floats]  # for each cause, the directions that were lost
    fits: dict[str, Fitted] = field(default_factory=dict)
    # For each zero part, the columns that these rows can tell apart, and the directions lost.
    zero_terms: dict[str, tuple[Ints, Floats]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        design: Design,
        designs: Mapping[str, Design],
        training: Observed,
        models: Mapping[str, ModelOptions],
        cluster: str | None,
    ) -> PartialFit:
        learnt, y = Learnt(), training.y
        rows = encode(design, learnt, training, cluster)
        used, dependent, blind = np.ones(len(training), bool), np.zeros(len(design.names), bool), {}
        # Whether the count part has an estimate is the same question for every family.
        plain = checked(ModelOptions, {"family": "poisson", "cluster": cluster})
        poisson = fit_model(plain, rows, y)
        if poisson.estimates.status[0] in (RANK_DEFICIENT, SEPARATED) and y.any():
            x = rows.x[0]
            dependent, blind[ABSENT] = dependencies(x, used)
            # Separated rows are fitted by 0 in the limit, so the rest is the fit without them.
            while separation := find_separation(
                x.take(np.flatnonzero(~dependent), axis=-2), y[0], used
            ):
                used &= ~separation.rows
                dependent, blind[ALL_ZERO] = dependencies(x, used)
        zero_designs = {label: own.zero for label, own in designs.items() if own.zero}
        partial = cls(
            design, zero_designs, learnt, np.flatnonzero(used), np.flatnonzero(~dependent), blind
        )
        if blind and not dependent.all():
            rows, training = rows.subset(partial.rows, partial.terms), training.subset(partial.rows)
        for label, options in models.items():
            if options == plain and not blind:
                partial.fits[label] = poisson
            else:
                own, _ = partial._for_model(label, rows, training)
                partial.fits[label] = fit_model(options, own, training.y)
        return partial

    def _for_model(self, label: str, rows: Rows, observed: Observed) -> tuple[Rows, Bools]:
        """With any zero part, and which rows are out of its reach. The first call is to train."""
        if label not in self.zero_designs:
            return rows, np.zeros(len(observed), bool)
        rows = with_zero_design(rows, self.zero_designs[label], self.learnt, observed)
        assert rows.z is not None
        if label not in self.zero_terms:
            dependent, lost = dependencies(rows.z[0], np.ones(len(observed), bool))
            self.zero_terms[label] = np.flatnonzero(~dependent), lost
        terms, lost = self.zero_terms[label]
        return replace(rows, z=rows.z.take(terms, axis=1)), unidentified(lost, rows.z[0])

    def names(self, label: str) -> list[str]:
        """Of a model's coefficients that were fitted."""
        names = [self.design.names[term] for term in self.terms]
        if label in self.zero_designs:
            names += [ZERO + self.zero_designs[label].names[t] for t in self.zero_terms[label][0]]
        return names

    def unidentified(self, label: str) -> list[str]:
        """With a reference level lost, the others are measured from something else than their
        names say."""
        parts = [(self.design.names, lost) for lost in self.blind.values()]
        if label in self.zero_designs:
            names = [ZERO + name for name in self.zero_designs[label].names]
            parts.append((names, self.zero_terms[label][1]))
        return [names[term] for names, lost in parts for term in np.flatnonzero(lost.any(axis=0))]

    def encoded(
        self, new: Observed, cluster: str | None, labels: Collection[str]
    ) -> tuple[dict[str, Rows], dict[str, Bools]]:
        """The rows as each of these models sees them, and those out of reach for each cause."""
        rows = encode(self.design, self.learnt, new, cluster)
        causes = {cause: unidentified(lost, rows.x[0]) for cause, lost in self.blind.items()}
        if self.blind:
            rows = rows.subset(np.arange(len(new)), self.terms)
        by_model = {}
        for label in labels:
            by_model[label], unseen = self._for_model(label, rows, new)
            if unseen.any():
                known = np.any([np.zeros(len(new), bool), *causes.values()], axis=0)
                causes[ABSENT] = causes.get(ABSENT, False) | (unseen & ~known)
        return by_model, causes

    @property
    def counts_exist(self) -> bool:
        """Whether some model has a fit. If none has, the rows are at fault, not the models."""
        return any(fits.valid[0] for fits in self.fits.values())

    def reach(self, new: Observed, cluster: str | None) -> tuple[dict[str, Rows], dict[str, Bools]]:
        """The same for the valid fits, with the rows whose forecast would overflow."""
        valid = {label: fits for label, fits in self.fits.items() if fits.valid[0]}
        rows, causes = self.encoded(new, cluster, valid)
        largest = np.max([fits.mean(rows[label])[0] for label, fits in valid.items()], axis=0)
        return rows, causes | {TOO_FAR: ~(largest <= limits.SUPPORT.most)}
