"""Faults in how counts spread around their mean.

Too many zeros, too much variance and a variance of the wrong form each look like the others. So
each is fitted, and the one that gains most is named and put right before the next is looked for.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Floats
from simcount.coded import Coded
from simcount.config.models import ModelOptions
from simcount.config.schema import checked
from simcount.config.settings import Measures, category_names
from simcount.diagnosis.finding import SLIGHT, USUAL, Budget, Finding, amount, found
from simcount.inference.clusters import cluster_factors
from simcount.models import fit_model
from simcount.models.base import Fitted
from simcount.models.rows import Rows
from simcount.statistics.evidence import Estimation, PredictedSample
from simcount.statistics.significance import TESTS, run_tests

# Of the looks at the variance, at zeros, at underdispersion, and three slight ones.
WEIGHT = 2.5 * USUAL + 3 * SLIGHT
# A gap matters from this share of the variance, of the rarer of zeros and others, and of the rows.
_VARIANCE, _ZEROS, _ROWS = 0.05, 0.03, 0.01
_FAMILY_KEYS = {"family", "size", "variance_ratio", "zero_inflation", "hurdle"}
OVERDISPERSED = "Use the family negbin or nb1."
UNDERDISPERSED = "Intervals are wider than they need be; the procedure conformal narrows them."
MISSHAPEN = "Look for rounding, a cap or a mixture, or use the procedure conformal."


@dataclass
class Rivals:
    """Fits of several families to the same rows. Models that share their mean share these."""

    y: Floats
    known: dict[Hashable, Fitted] = field(default_factory=dict)

    def remember(self, fits: Fitted) -> None:
        if not fits.options.firth:
            options = checked(ModelOptions, family_of(fits.options))
            self.known.setdefault((options, float(fits.rows.exposure.sum())), fits)

    def fit(self, family: dict[str, Any], rows: Rows) -> Fitted | None:
        options = checked(ModelOptions, family)
        if options.zero_part is None:
            rows = Rows(rows.x, rows.exposure)
        elif rows.z is None:
            rows = replace(rows, z=np.ones((1, 1, rows.x.shape[2])))
        key = options, float(rows.exposure.sum())
        if key not in self.known:
            if isinstance(rows.x, Coded) and not options.has_one_size:
                rows = self._with_dense_columns(rows, rows.x, options)
            self.known[key] = fit_model(options, replace(rows, cluster=None), self.y)
        return self.known[key] if self.known[key].valid[0] else None

    def _with_dense_columns(self, rows: Rows, x: Coded, options: ModelOptions) -> Rows:
        """Where they would cost too much, the means keep the shape that a plain fit gives them.
        The rival then gains less than it could, and never more."""
        if not x.has_too_many_levels:
            return replace(rows, x=np.asarray(x))
        plain = self.fit({"family": "negbin" if options.estimates_size else "poisson"}, rows)
        mean = plain.fitted if plain else rows.exposure
        return replace(rows, x=np.ones((1, 1, x.rows)), exposure=mean)


def family_of(options: ModelOptions) -> dict[str, Any]:
    return options.model_dump(include=_FAMILY_KEYS, exclude_none=True)


class _Change(NamedTuple):
    kind: str
    family: dict[str, Any]
    weight: float


def _changes(fits: Fitted) -> Iterator[_Change]:
    own, options = family_of(fits.options), fits.options
    free = {key: value for key, value in own.items() if key not in ("size", "variance_ratio")}
    for name in ("negbin", "nb1"):
        if not (options.estimates_size and name == options.family):
            usual = options.estimates_size or name == "negbin"
            yield _Change("overdispersion", free | {"family": name}, USUAL if usual else SLIGHT)
    if options.zero_part is None:
        yield _Change("zeros", own | {"zero_inflation": "1"}, USUAL)


def _doubt(fits: Fitted) -> float:
    """How far the coefficients' errors can bias a deviate, as they do that of a variance.

    Against a known dispersion the bias only hides a fault, but between shapes it goes either way.
    """
    return fits.terms / np.sqrt(2 * fits.y.size) if fits.options.estimates_size else 0.0


def zeros_finding(observed: float, expected: float, rows: int, p_value: float) -> Finding:
    many = observed > expected
    what = (
        f"There are too {'many' if many else 'few'} zeros: {amount(observed)} against "
        f"{amount(expected)} expected"
    )
    remedy = "Use a zero-inflated or a hurdle model." if many else "Use a hurdle model."
    matters = abs(observed - expected) > _ZEROS * min(expected, rows - expected)
    return found("zeros", "", p_value, what, remedy, matters)


def _zeros(fits: Fitted, p_value: float) -> Finding:
    expected = fits.law(fits.rows).zero.sum()
    return zeros_finding((fits.y == 0).sum(), expected, fits.y.size, p_value)


def _worded(change: _Change, before: Fitted, after: Fitted, p_value: float) -> Finding:
    old, new = (one.law(one.rows).variance[0] for one in (before, after))
    if change.kind == "zeros":
        extra = 1 - after.law(after.rows).scale.mean()
        what = (
            f"There are too many zeros: {amount((before.y == 0).sum())} against "
            f"{amount(before.law(before.rows).zero.sum())} expected, as if {extra:.0%} of rows "
            "could have no other count"
        )
        return found(
            "zeros", "", p_value, what, "Use a zero-inflated or a hurdle model.", extra > _ZEROS
        )
    logs, family = np.log(new / old), change.family["family"]
    if before.options.estimates_size:
        how = "in proportion to the mean" if family == "nb1" else "as the square of the mean"
        what = f"The variance has the wrong form: its excess grows {how}"
    else:
        ratio = np.exp(logs.mean())
        what = (
            f"There is overdispersion: a typical count's variance is {ratio:.3g} times the model's"
        )
    matters = np.sqrt((logs**2).mean()) > _VARIANCE
    return found("overdispersion", "", p_value, what, f"Use the family {family}.", matters)


def frequency_finding(
    observed: Floats, expected: Floats, edges: list[int], p_value: float
) -> Finding:
    worst = int(np.abs(np.sqrt(observed) - np.sqrt(expected.clip(0))).argmax())
    what = (
        f"The frequencies of counts are off, most at {category_names(edges)[worst]}, with "
        f"{amount(observed[worst])} rows against {amount(expected[worst])}"
    )
    matters = np.abs(observed - expected).sum() / 2 > _ROWS * observed.sum()
    return found("frequencies", "", p_value, what, MISSHAPEN, matters)


def _tests(fits: Fitted, measures: Measures) -> tuple[dict[str, float], dict[str, float]]:
    estimation = [Estimation(fits, fits.rows, "in sample")]
    sample = PredictedSample(
        measures, fits.y, fits.fitted, fits.rows.exposure, fits.inverse_size, estimation
    )
    outcomes = run_tests(sample)
    assert outcomes is not None
    z, p_values = (dict(zip(TESTS, values[:, 0], strict=True)) for values in outcomes)
    return z, p_values


def _what_no_family_mends(
    fits: Fitted, poisson: Fitted | None, measures: Measures, budget: Budget
) -> Finding | None:
    if poisson and fits.estimates.dispersion[0] == 0:
        z, p_values = _tests(poisson, measures)
        if z["dispersion"] < 0 and p_values["dispersion"] / 2 < budget.level(USUAL / 2):
            ratio = ((poisson.y - poisson.fitted) ** 2 / poisson.fitted).sum() / (
                fits.y.size - poisson.terms
            )
            what = f"There is underdispersion: the variance is {ratio:.2g} times the mean"
            matters = ratio < 1 - _VARIANCE
            return found(
                "underdispersion", "", p_values["dispersion"] / 2, what, UNDERDISPERSED, matters
            )
    p_values = _tests(fits, measures)[1]
    if (
        p_values["zeros"] < budget.level(SLIGHT)
        and not p_values["frequencies"] < p_values["zeros"] / 100
    ):
        return _zeros(fits, p_values["zeros"])
    if p_values["frequencies"] < budget.level(SLIGHT):
        edges = np.array(measures.categories, float)[:, None, None]
        under = fits.distribution(fits.rows, fits.fitted).below(edges + 0 * fits.y).sum(axis=(1, 2))
        observed, expected = (
            np.diff(rows, append=fits.y.size) for rows in ((fits.y < edges).sum(axis=(1, 2)), under)
        )
        return frequency_finding(observed, expected, measures.categories, p_values["frequencies"])
    return None


def distribution_faults(
    options: ModelOptions,
    rows: Rows,
    rivals: Rivals,
    design_effect: float,
    measures: Measures,
    budget: Budget,
) -> list[Finding]:
    """`design_effect` is what dependence multiplies a likelihood ratio by."""
    findings: list[Finding] = []
    family, marginal = family_of(options), rows
    poisson = rivals.fit({"family": "poisson"}, rows)
    if rows.cluster is not None and poisson and not options.estimates_size:
        # The forecasts allow for the clusters' effects, so only what is left counts against them.
        rows = replace(rows, exposure=rows.exposure * cluster_factors(rows, rivals.y))
    fits = rivals.fit(family, rows)
    while fits:
        gains, scale = [], design_effect if rows is marginal else 1.0
        for change in _changes(fits):
            if rival := rivals.fit(change.family, rows):
                gain = float(rival.estimates.loglik[0] - fits.estimates.loglik[0])
                # Exact for a parameter at its boundary, and a bound for a rival of equal size.
                p_value = float(ndtr(_doubt(fits) - np.sqrt(2 * max(gain, 0) / scale)))
                if p_value < budget.level(change.weight):
                    added = rival.terms - rival.rows.x.shape[1] + rival.options.estimates_size
                    gains.append((gain - added, change, rival, p_value))
        if not gains:
            break
        _, change, rival, p_value = max(gains, key=lambda entry: entry[0])
        if change.kind not in [finding.kind for finding in findings]:
            findings.append(_worded(change, fits, rival, p_value))
        if rival.rows.x.shape[1] < rows.x.shape[1]:
            # Its means were held, so what it leaves unexplained need not be another fault.
            return findings
        if rival.options.estimates_size and rows is not marginal:
            rows = marginal
            fits = rivals.fit(change.family, rows)
        else:
            fits = rival
    if fits is None or design_effect > 1 or marginal.cluster is not None:
        return findings
    last = _what_no_family_mends(fits, poisson, measures, budget)
    if last and last.kind not in [finding.kind for finding in findings]:
        findings.append(last)
    return findings
