"""Tests and intervals for a jointly fitted model."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp, stdtrit

from simcount.arrays import Bools, Floats, Ints
from simcount.inference.posterior import joint_posterior
from simcount.inference.restricted import Inverted
from simcount.inference.wald import (
    Inference,
    gradients_and_shares,
    joint_p_value,
    normal_score,
    squared_length,
)
from simcount.kernels.design import means
from simcount.kernels.fitting.batch import BOUNDARY, FAILED, RANK_DEFICIENT
from simcount.kernels.joint.batch import fit_batch
from simcount.kernels.joint.probe import row_derivatives
from simcount.kernels.joint.terms import HURDLE, Samples
from simcount.models.covariance import matrix_power
from simcount.models.joint import JointFits, by_parameter, samples_of
from simcount.models.rows import Rows, sum_by

# With more rows than this, a fit under a hypothesis climbs from the estimates and does not search.
_MOST_ROWS_SEARCHED = 400
# A profile is a parabola if a standard error moves no parameter's rows further than this.
_SLIGHT_MOVE = 0.03
_MOST_JACKKNIVES = 50
_VALUES_AT_ONCE = 2**16


class _Null(NamedTuple):
    """The best fit under a hypothesis."""

    loglik: Floats
    point: Floats  # all the parameters
    free_dispersion: Floats  # 1 where it was estimated, and is above 0


def _keeping(contrast: Floats) -> Floats:
    """Moves of the coefficients that leave a contrast as it is: (replicates, terms - 1, terms)."""
    pivot = np.abs(contrast).argmax(axis=1, keepdims=True)
    each = np.eye(contrast.shape[1])
    ratios = contrast / np.take_along_axis(contrast, pivot, axis=1)
    others = np.arange(len(each) - 1)[:, None]
    moves = each - ratios * each[pivot[:, 0]]
    return np.take_along_axis(moves, others + (others >= pivot), axis=1)


class _Refitted(Inverted):
    """A contrast within one part is tested by fitting again. One across the parts, such as the
    log mean of a model with zeros, is no combination of coefficients, and is left to Wald."""

    fits: JointFits

    @abstractmethod
    def _chi_square(self, null: _Null, contrasts: Floats) -> Floats: ...

    @cached_property
    def _sample(self) -> Samples:
        return samples_of(self.fits.rows, self.fits.y)

    def _best(self, x: Floats, z: Floats, start: Floats, near: bool) -> tuple[_Null, Floats]:
        """The best fit among `start` plus any combination of these designs' columns."""
        fits, sample, terms = self.fits, self._sample, self._sample.x.shape[1]
        offset = sample.zero_offset + (start[:, None, terms:-1] @ sample.z)[:, 0]
        reduced = Samples(x, z, fits.y, means(sample.x, start[:, :terms], sample.exposure), offset)
        given, starts = np.full(len(fits), fits.options.given_dispersion), None
        if near and fits.y.shape[1] > _MOST_ROWS_SEARCHED and fits.bounded.all():
            unmoved = np.zeros((len(fits), x.shape[1] + z.shape[1]))
            starts = np.c_[unmoved, fits.estimates.dispersion]
        found = fit_batch(reduced, fits.likelihood, given, starts=starts)
        # Separation under the hypothesis still leaves the likelihood a highest value.
        loglik = np.where(np.isin(found.status, (RANK_DEFICIENT, FAILED)), np.nan, found.loglik)
        point = np.c_[start[:, :-1], found.dispersion]
        return _Null(loglik, point, np.isnan(given) * (found.dispersion > 0)), found.coef

    def _statistic(self, contrast: Floats, value: Floats) -> Floats:
        fits, (x, z, *_) = self.fits, self._sample
        distance, terms = value - self.estimates(contrast)[:, 0], x.shape[1]
        in_zeros = contrast[:, terms:-1].any()
        if contrast[:, -1].any() or (in_zeros and contrast[:, :terms].any()):
            return -distance / fits.log_mean_se(contrast)[:, 0]
        # The others follow as far as their covariance says, unless that leads to infinity.
        root = fits.estimates.root * fits.bounded[..., None]
        towards = root.swapaxes(1, 2) @ (root @ contrast) + 1e-12 * contrast
        towards = (towards / (towards * contrast).sum(axis=1, keepdims=True))[..., 0]
        start = fits.parameters + np.nan_to_num(distance)[:, None] * towards
        moves = [np.eye(len(design[0]))[None] for design in (x, z)]
        moves[int(in_zeros)] = _keeping(contrast[:, terms:-1] if in_zeros else contrast[:, :terms])
        null, coef = self._best(moves[0] @ x, moves[1] @ z, start, near=True)
        changes = np.split(coef[:, None], [moves[0].shape[1]], axis=2)
        null.point[:, :terms] += (changes[0] @ moves[0])[:, 0]
        null.point[:, terms:-1] += (changes[1] @ moves[1])[:, 0]
        return -np.sign(distance) * np.sqrt(self._chi_square(null, contrast).clip(0))

    def first_reach(self, contrasts: Floats) -> Floats:
        """At a boundary the standard error is no guide, so the rows' own scale stands in."""
        x, z, *_ = self._sample
        spreads = [np.sqrt((design**2).mean(axis=2)) for design in (x, z)]
        unit = np.abs(contrasts[:, :-1].swapaxes(1, 2)) @ (1 / np.hstack(spreads))[..., None]
        error = self.fits.log_mean_se(contrasts)
        steady = self.fits.estimates.root * self.fits.bounded[..., None]
        usual = np.linalg.norm(steady @ contrasts, axis=1)
        return np.minimum(error, np.maximum(unit[..., 0], usual))

    def joint_statistic(self, terms: Sequence[int]) -> Floats:
        (x, z, *_), held = self._sample, np.isin(np.arange(self.fits.terms), terms)
        designs = x[:, ~held[: x.shape[1]]], z[:, ~held[x.shape[1] :]]
        null, coef = self._best(*designs, np.zeros(self.fits.parameters.shape), near=False)
        null.point[:, np.flatnonzero(~held)] = coef
        return self._chi_square(null, self.coefficients[..., terms])

    def mean_deviates(self, rows: Rows, distance: Floats) -> Floats:
        method = self if self.fits.options.zero_part is None else Inference(self.fits)
        return Inference.mean_deviates(method, rows, distance)

    def mean_limits(self, rows: Rows, level: float) -> Floats:
        method = self if self.fits.options.zero_part is None else Inference(self.fits)
        return Inference.mean_limits(method, rows, level)


class JointProfile(_Refitted):
    def _chi_square(self, null: _Null, contrasts: Floats) -> Floats:
        return 2 * (self.fits.estimates.loglik - null.loglik)


class JointScore(_Refitted):
    def _chi_square(self, null: _Null, contrasts: Floats) -> Floats:
        """By the observed information, or where that is not positive by the scores' own spread."""
        fits, rows, point = self.fits, self.fits.rows, np.nan_to_num(null.point)
        first, second = row_derivatives(self._sample, fits.likelihood, point)
        first[2] *= null.free_dispersion[:, None]
        second[2] *= null.free_dispersion[:, None]
        second[:, 2] *= null.free_dispersion[:, None]
        design, scores = by_parameter(rows, np.ones(first.shape)), by_parameter(rows, first)
        parts = np.split(design, [rows.x.shape[1], fits.terms], axis=1)
        products = [
            part @ by_parameter(rows, -by).mT for part, by in zip(parts, second, strict=True)
        ]
        found = self._given(np.concatenate(products, axis=1), scores, contrasts)
        found = np.where(found >= 0, found, self._given(scores @ scores.mT, scores, contrasts))
        return np.where(np.isnan(null.loglik), np.nan, found)

    def _given(self, information: Floats, scores: Floats, contrasts: Floats) -> Floats:
        scale = 1 / np.sqrt(np.abs(np.einsum("rii->ri", information)).clip(1e-30))[..., None]
        balanced = np.nan_to_num(scale * information * scale.mT) + 1e-12 * np.eye(scale.shape[1])
        directions = (scale * np.linalg.solve(balanced, scale * contrasts)).mT
        # How far each row would move the contrasts, in one step from the hypothesis.
        moves, options = directions @ scores, self.fits.options
        if options.covariance == "cluster":
            cluster = self.fits.rows.cluster
            assert cluster is not None
            moves = sum_by(cluster, moves.swapaxes(0, 1), cluster.max() + 1).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            variance = moves @ moves.mT if options.robust else directions @ contrasts
            return squared_length(moves.sum(axis=2), variance)


def _spare(fits: JointFits) -> tuple[Floats, Floats]:
    """The rows that inform the count part, and how many its coefficients leave."""
    counted = fits.y if fits.likelihood.zero_part == HURDLE else fits.rows.exposure
    rows = np.count_nonzero(counted, axis=1, keepdims=True).astype(np.float64)
    if fits.options.zero_part == "zero_inflation":
        rows = np.maximum((fits.law(fits.rows).scale * (counted > 0)).sum(axis=1, keepdims=True), 1)
    return rows, np.maximum(rows - fits.rows.x.shape[1], 1)


class _PosteriorMeans(Inference):
    """Intervals for means, that span both the posterior's and the delta method's."""

    fits: JointFits

    @cached_property
    def _mean_degrees(self) -> Floats:
        """The posterior already spans the dispersion, but two moments leave out its tails."""
        if (cluster := self.fits.rows.cluster) is not None:
            return np.array([[max(len(np.unique(codes)) - 1, 1)] for codes in cluster], np.float64)
        return _spare(self.fits)[1] if self.fits.options.estimates_size else np.inf + self.degrees

    def _errors(self, rows: Rows, groups: Sequence[Ints] | None = None) -> tuple[Floats, Floats]:
        """The mean and sd of log(true mean / estimate), for each row or each group's total. Each
        is stacked: by the posterior, and by the delta method."""
        fits, fitted = self.fits, self.fits.mean(rows).clip(1e-300)
        laws = fits.row_laws(rows, fits.once(joint_posterior).nodes)
        nodes = laws.nodes.coef.shape[1]
        step = max(1, _VALUES_AT_ONCE // nodes)
        shift, sd = np.zeros((2, len(fits), fitted.shape[1] if groups is None else len(groups)))
        for replicate, mean in enumerate(fitted):
            for start in range(0, len(mean) if groups is None else 0, step):
                some = slice(start, start + step)
                logs = np.log(
                    laws.by_node(replicate, some, slice(None)).mean.clip(1e-300) / mean[some]
                )
                shift[replicate, some], sd[replicate, some] = logs.mean(axis=0), logs.std(axis=0)
            for group, members in enumerate(groups or ()):
                lift, total = laws.centering(replicate, members), np.zeros(nodes)
                for run in np.split(members, range(step, len(members), step)):
                    total += laws.by_node(replicate, run, slice(None), lift).mean.sum(axis=1)
                logs = np.log(total.clip(1e-300) / mean[members].sum())
                shift[replicate, group], sd[replicate, group] = logs.mean(), logs.std()
        # A prior can mislead the posterior, which also trusts the family as no sandwich does.
        gradient = fits.log_mean_gradient(rows)
        if groups is not None:
            parts = gradients_and_shares(fits, rows, groups)
            gradient = np.concatenate([x @ shares[..., None] for x, shares in parts], axis=2)
        centers = np.stack([shift.clip(-sd, sd), np.zeros(sd.shape)])
        return centers, np.stack([sd, fits.log_mean_se(gradient)])

    def _limits_from(self, shift: Floats, sd: Floats, level: float) -> Floats:
        reach = stdtrit(self._mean_degrees, (1 + level) / 2) * sd
        return np.stack([(shift - reach).min(axis=0), (shift + reach).max(axis=0)])

    def mean_deviates(self, rows: Rows, distance: Floats) -> Floats:
        shift, sd = self._errors(rows)
        both = (shift - distance) / sd.clip(1e-300)
        return normal_score(np.clip(0, both.min(axis=0), both.max(axis=0)), self._mean_degrees)

    def mean_limits(self, rows: Rows, level: float) -> Floats:
        return self._limits_from(*self._errors(rows), level)

    def group_limits(self, rows: Rows, groups: Sequence[Ints], level: float) -> Floats:
        return self._limits_from(*self._errors(rows, groups), level)


class JointAdjusted(_PosteriorMeans, JointProfile):
    """The likelihood ratio, read as it is exactly for a normal model with an estimated variance.

    There, r^2 = n log(1 + k F / (n - p)) for k coefficients. The zero part's have no such variance.
    """

    def _as_f(self, statistic: Floats, in_counts: Bools) -> tuple[Floats, Floats]:
        """k F and its degrees of freedom."""
        rows, spare = _spare(self.fits)
        scaled = in_counts & self.fits.options.estimates_size
        grown = spare * np.expm1((statistic / rows).clip(None, 600))
        return np.where(scaled, grown, statistic), np.where(scaled, spare, np.inf)

    def _is_unbounded(self, contrast: Floats) -> Bools:
        """Whether nearly all its variance comes from directions that lead to infinity."""
        parts = (self.fits.estimates.root @ contrast) ** 2
        return (parts * self.fits.bounded[..., None]).sum(axis=1) < 0.01 * parts.sum(axis=1)

    def _is_parabola(self, contrast: Floats) -> bool:
        """Whether so many rows bear on the contrast that its profile needs no refit."""
        fits, (x, z, *_) = self.fits, self._sample
        if fits.y.shape[1] <= _MOST_ROWS_SEARCHED or fits.estimates.status.max() == BOUNDARY:
            return False
        whitened = fits.root @ contrast
        move = (fits.root.mT @ whitened).mT / np.linalg.norm(whitened, axis=1, keepdims=True)
        moves = np.concatenate(
            [move[..., : x.shape[1]] @ x, move[..., x.shape[1] : -1] @ z], axis=2
        )
        return bool((np.abs(moves) ** 3).sum() < _SLIGHT_MOVE * (moves**2).sum())

    def _statistic(self, contrast: Floats, value: Floats) -> Floats:
        if self._is_parabola(contrast):
            root = Inference.statistics(self, contrast, value[:, None])
        else:
            root = super()._statistic(contrast, value)[:, None]
        in_counts = np.asarray(contrast[:, : self._sample.x.shape[1]].any(axis=1))
        # With no zeros to go on, the root overstates the surprise. The likelihood ratio is then
        # the chance of seeing none, and half of it is the mid-p value.
        mid_root = -np.sign(root) * ndtri_exp(-(root**2) / 2 - np.log(2))
        root = np.where(self._is_unbounded(contrast) & ~in_counts, mid_root, root)
        squared, degrees = self._as_f(root**2, in_counts)
        return normal_score(np.sign(root) * np.sqrt(squared), degrees)[:, 0]

    def joint(self, terms: Sequence[int]) -> tuple[Floats, Floats]:
        in_counts = np.array(min(terms) < self._sample.x.shape[1])
        statistic, degrees = self._as_f(self.joint_statistic(terms).clip(0)[:, None], in_counts)
        return statistic[:, 0], joint_p_value(statistic, len(terms), degrees)[:, 0]


def _jackknife_root(fits: JointFits) -> Floats | None:
    """Of one fit, from leaving out each cluster in turn. None if a part has no estimate."""
    assert fits.rows.cluster is not None
    kept = fits.rows.cluster != np.unique(fits.rows.cluster)[:, None]
    parts = fits.refit(replace(fits.rows, exposure=fits.rows.exposure * kept), fits.y * kept)
    if not parts.valid.all():
        return None
    changes = parts.parameters - fits.parameters
    # A part at another boundary has coefficients that differ by chance amounts, or not at all.
    changes = np.vstack([changes * np.sqrt(1 - 1 / len(kept)), fits.root[0, ~fits.bounded[0]]])
    return matrix_power((changes.T @ changes)[None], 0.5)[0]


class JointRobust(_PosteriorMeans):
    """Student's t, on a cluster jackknife or on a sandwich that allows for the coefficients."""

    def __init__(self, fits: JointFits) -> None:
        rows, spare = _spare(fits)
        root = fits.root * np.sqrt(rows / spare)[..., None]
        if fits.options.covariance == "cluster":
            assert fits.rows.cluster is not None
            for replicate, codes in enumerate(fits.rows.cluster):
                spare[replicate] = (clusters := len(np.unique(codes))) - 1
                if clusters <= _MOST_JACKKNIVES:
                    own = _jackknife_root(fits.take([replicate]))
                    root[replicate] = root[replicate] if own is None else own
        super().__init__(fits)
        self._wald = Inference(replace(fits, root=root))
        self._wald.degrees = spare

    def statistics(self, contrasts: Floats, values: Floats) -> Floats:
        return self._wald.deviates(contrasts, values)

    def limits(self, contrasts: Floats, level: float) -> Floats:
        return self._wald.limits(contrasts, level)

    def joint(self, terms: Sequence[int]) -> tuple[Floats, Floats]:
        """As Hotelling's test, since the inverse of a noisy matrix is too large on average."""
        degrees = self._wald.degrees[:, 0]
        left = np.where(degrees >= len(terms), degrees - len(terms) + 1, np.nan)
        statistic = self._wald.joint_statistic(terms) * left / degrees
        return statistic, joint_p_value(statistic, len(terms), left)
