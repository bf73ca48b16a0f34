"""What is wrong with a model, or with anyone's forecasts, and what to do about it.

The mean is looked at first, then dependence, then the distribution. Each fault is put right, or
allowed for, before the next is looked for, so that one fault is not reported as its symptoms.
docs/findings.md describes the looks.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.config.settings import Measures
from simcount.diagnosis import distribution, held_out, influence
from simcount.diagnosis.dependence import Serial, serial
from simcount.diagnosis.distribution import Rivals, distribution_faults
from simcount.diagnosis.evidence import Data, Judged
from simcount.diagnosis.finding import NOTE, USUAL, Budget, Finding, found, note
from simcount.diagnosis.influence import influential_rows
from simcount.diagnosis.mean import Repair, repair_mean
from simcount.diagnosis.span import orthonormal
from simcount.diagnosis.terms import Term, candidate_terms
from simcount.diagnosis.working import WorkingModel
from simcount.errors import counted
from simcount.models.algebra import with_columns
from simcount.models.rows import Rows

_FEWEST_ROWS, _FEWEST_EVENTS = 30, 20
_LEAST_CORRELATION = 0.05


def _budget(data: Data, judged: Judged, terms: list[Term]) -> Budget:
    looks = [influence.WEIGHT, distribution.WEIGHT, held_out.weight_of(data, judged)]
    looks += [USUAL for labels in data.by.values() if len(labels.present()) > 2]
    if data.time is not None:
        looks.append(USUAL)
    return Budget(sum(looks) + sum(term.weight for term in terms))


def _mean_faults(
    working: WorkingModel, judged: Judged, terms: list[Term], budget: Budget
) -> Repair:
    """A far-out row looks like curvature, and curvature makes rows look far out. So the terms are
    tried without such rows, and the rows are named only if no term then accounts for them."""
    rows = influential_rows(working, judged, budget)
    without = rows and working.refitted(without=rows.rows)
    if not (rows and without):
        return repair_mean(working, terms, budget)
    repair = repair_mean(without, terms, budget)
    mended = repair.working
    y, mean = working.data.y[rows.rows], mended.mean[rows.rows]
    z = (y - mean) / np.sqrt(mean * (1 + mended.inverse_size[rows.rows] * mean))
    if repair.findings and (np.abs(z) < 4).all() and (y > mean / 10).all():
        return repair
    place = int(any(finding.kind != NOTE for finding in repair.findings))
    findings = [*repair.findings[:place], rows.finding, *repair.findings[place:]]
    return repair._replace(findings=findings)


def _within_clusters(working: WorkingModel) -> Floats:
    """The scores, less what each cluster's own level accounts for."""
    if (cluster := working.data.cluster) is None:
        return working.scores
    level = np.bincount(cluster, working.scores) / np.bincount(cluster, working.weight).clip(1e-300)
    return working.scores - working.weight * level[cluster]


def _serial_findings(
    working: WorkingModel, found_serial: Serial, budget: Budget
) -> Iterator[Finding]:
    what = f"Successive residuals have a correlation of {found_serial.correlation:.2f}"
    matters = found_serial.correlation > _LEAST_CORRELATION
    if found_serial.p_value >= budget.level(USUAL):
        return
    if name := working.data.time_name:
        remedy = "Totals will vary more than forecast. Add log(1 + the previous count) as a term."
        yield found("serial", "", found_serial.p_value, f"{what} over {name}", remedy, matters)
    elif matters:
        yield note(f"{what} in the order of the rows. If that is their order in time, pass --time.")


def _between_clusters(cluster: Ints, residuals: Floats) -> float:
    """The design effect of the residuals' correlation within clusters."""
    centered = residuals - residuals.mean()
    clusters = len(np.unique(cluster))
    effect = (np.bincount(cluster, centered) ** 2).sum() / max(float(centered @ centered), 1e-300)
    return max(effect * (clusters + 1) / max(clusters - 3, 1), 1)


def _repaired_rows(judged: Judged, repair: Repair) -> Rows:
    assert judged.rows
    rows, working, added = judged.rows, repair.working, repair.columns
    if working.data.is_test is not None:
        added = np.vstack([added, working.data.is_test])
    if len(added):
        weight = working.kept.astype(np.float64)
        added = orthonormal(added, weight, orthonormal(rows.x[0], weight))
        rows = replace(rows, x=with_columns(rows.x, added))
    return rows if working.kept.all() else rows.subset(np.flatnonzero(working.kept))


def _after(finding: Finding, earlier: list[Finding]) -> Finding:
    """Its figures are those of the model with the earlier faults put right."""
    if all(one.kind in (NOTE, "serial") for one in earlier):
        return finding
    return finding._replace(text=f"Beyond that, {finding.text[0].lower()}{finding.text[1:]}")


def _verdict(findings: list[Finding], data: Data) -> Iterator[Finding]:
    if len(data.y) < _FEWEST_ROWS or data.y.sum() < _FEWEST_EVENTS:
        yield note(
            f"With {counted(len(data.y), 'row')} and {counted(int(data.y.sum()), 'event')}, the "
            "check could not tell: it would miss all but a gross fault."
        )
    elif all(finding.kind in (NOTE, "overfit") for finding in findings):
        yield note("No look finds a fault that is both real and large.")


class Diagnosis:
    """Of any number of models on the same rows."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._rivals: dict[Hashable, Rivals] = {}

    def _distribution(
        self, judged: Judged, repair: Repair, design_effect: float, budget: Budget
    ) -> list[Finding]:
        assert judged.fits
        rows, y = _repaired_rows(judged, repair), repair.working.data.y[None, repair.working.kept]
        key = rows.x.shape, (rows.x @ np.ones((*y.shape, 1))).round(6).tobytes()
        rivals = self._rivals.setdefault(key, Rivals(y))
        if rows is judged.fits.rows and rows.cluster is None:
            rivals.remember(judged.fits)
        return distribution_faults(
            judged.fits.options, rows, rivals, design_effect, self._measures, budget
        )

    def of(self, data: Data, judged: Judged) -> list[Finding]:
        """The most serious first, and notes last."""
        start = WorkingModel.of(data, judged)
        terms = candidate_terms(data, judged.mean)
        budget = _budget(data, judged, terms)
        repair = _mean_faults(start, judged, terms, budget)
        working, findings = repair.working, list(repair.findings)
        sound_mean = all(finding.kind == NOTE for finding in findings)
        if held_out.is_new(data, judged):
            # Where a fit lacks a term, its total and slope are symptoms of that.
            whole = [
                *held_out.total_fault(start, judged, budget),
                *held_out.slope_fault(start, judged, budget),
            ]
            findings = findings + whole if judged.fits else whole + findings

        order = np.arange(len(data.y)) if data.time is None else data.time.codes
        over_time = serial(order, working.weight, _within_clusters(working))
        if not (data.doubt and data.doubt.foresaw(over_time, order, working.weight, working.mean)):
            findings += _serial_findings(working, over_time, budget)
        if any(finding.kind == "serial" for finding in findings):
            # Slow swings are part of such dependence, so drift is the lesser news.
            findings.sort(key=lambda finding: finding.kind == "drift")
        design_effect = 1.0
        if data.time is not None and over_time.p_value < 0.05:
            design_effect = (1 + over_time.correlation) / (1 - over_time.correlation)
        if data.cluster is not None:
            residuals = working.scores / np.sqrt(working.weight.clip(1e-300))
            design_effect *= _between_clusters(data.cluster, residuals)

        if judged.fits:
            for finding in self._distribution(judged, repair, design_effect, budget):
                findings.append(_after(finding, findings))
        elif all(finding.kind in (NOTE, "serial") for finding in findings):
            findings += held_out.tested_distribution(judged, design_effect, budget)
        if data.is_test is not None and all(finding.kind == NOTE for finding in findings):
            findings += held_out.changed_dispersion(judged, budget)
        if sound_mean:
            findings += held_out.overfitting(working, judged)
        explained = any(finding.kind != NOTE for finding in findings)
        findings += held_out.coverage_findings(data, judged, design_effect, budget, explained)
        faults = [finding for finding in findings if finding.kind != NOTE]
        notes = [finding for finding in findings if finding.kind == NOTE]
        return [*faults, *_verdict(findings, data), *notes]
