"""Faults in the mean. Each is put right before the next is looked for, so none is named twice."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Bools, Floats, dense
from simcount.data.columns import Labels
from simcount.diagnosis.finding import NOTE, Budget, Finding, amount, found, note
from simcount.diagnosis.span import orthonormal
from simcount.diagnosis.terms import Term, indicators, single_levels, spline
from simcount.diagnosis.working import Verdict, WorkingModel
from simcount.errors import counted

_MOST_FAULTS = 4
# A fault matters if it moves a typical row's mean by the first share, or a group's by the second.
_TYPICAL_ROW, _ONE_GROUP = 0.02, 0.1


class Repair(NamedTuple):
    working: WorkingModel
    columns: Floats  # that were added
    findings: list[Finding]


def _totals(groups: Labels, working: WorkingModel) -> tuple[Floats, Floats, Floats]:
    """Each group's observed and expected total, and how far out that is, roughly."""
    inside = (groups.codes >= 0) & working.kept
    observed, expected, information = (
        dense(np.bincount(groups.codes[inside], values[inside], len(groups.levels)))
        for values in (working.data.y, working.mean, working.weight)
    )
    return observed, expected, np.sqrt(information) * np.log((observed + 0.5) / (expected + 0.5))


def _of_groups(term: Term, verdict: Verdict, working: WorkingModel) -> Finding:
    assert term.groups
    observed, expected, distance = _totals(term.groups, working)
    worst, *rest = np.argsort(-np.abs(distance))
    others = [group for group in rest if abs(distance[group]) > 3]
    levels, ratio = term.groups.levels, observed[worst] / max(expected[worst], 1e-300)

    def gap(group: int) -> str:
        name = f"= {levels[group]!r}" if term.kind == "level" else levels[group]
        side = "under" if observed[group] > expected[group] else "over"
        counts = f"{amount(observed[group])} observed against {amount(expected[group])}"
        return f"{term.subject} {name} is {side}-predicted, with {counts}"

    subject = f"{term.subject}{' = ' if term.kind == 'level' else ' '}{levels[worst]}"
    what = "; ".join(map(gap, [worst, *others[:1]]))
    if others[1:]:
        what += f"; and {len(others) - 1} more {'is' if len(others) == 2 else 'are'} out too"
    remedy = f"Add {term.written} to the model."
    if term.kind == "drift":
        what = f"The rate drifts over time: {what}"
        remedy = f"Add {term.written or 'a curve'} in {term.subject}, or fit only recent rows."
    matters = (
        abs(np.log(max(ratio, 1e-9))) > _ONE_GROUP or _typical(verdict, working) > _TYPICAL_ROW
    )
    return found(term.kind, subject, verdict.p_value, what, remedy, matters)


def _typical(verdict: Verdict, working: WorkingModel) -> float:
    return float(np.sqrt(np.average(verdict.change**2, weights=working.weight)))


def _worded(term: Term, verdict: Verdict, working: WorkingModel) -> Finding:
    if term.groups:
        return _of_groups(term, verdict, working)
    typical, remedy = _typical(verdict, working), f"Add {term.written} to the model."
    if term.kind == "curvature":
        what = f"The effect of {term.subject} is curved"
    elif term.kind == "interaction":
        what = f"The effects of {term.subject.replace(':', ' and ', 1)} depend on each other"
    else:
        logs = term.columns()[0]
        contrast = orthonormal(logs[None], working.weight, working.basis)[0]
        power = 1 + (contrast @ working.scores) / (contrast @ (working.weight * logs))
        what = f"Counts are not proportional to {term.subject}, but grow as its power {power:.2g}"
    what += f", so a typical mean is {typical:.0%} out" if typical > 0.01 else ""
    return found(term.kind, term.subject, verdict.p_value, what, remedy, typical > _TYPICAL_ROW)


def _significant(
    working: WorkingModel, terms: list[Term], budget: Budget
) -> list[tuple[Term, Verdict]]:
    """The strongest first."""
    terms = [*terms, *single_levels(working.data, working.weight, working.scores)]
    verdicts = ((term, working.test(term.columns())) for term in terms)
    passed = [(t, v) for t, v in verdicts if v and v.p_value < budget.level(t.weight)]
    return sorted(passed, key=lambda pair: -pair[1].strength - np.log(pair[0].weight))


def _all_zero(term: Term, working: WorkingModel) -> Bools | None:
    """The rows of groups with no event, which a term of their own would fit by 0."""
    if term.groups is None:
        return None
    empty = np.flatnonzero(_totals(term.groups, working)[0] == 0)
    return np.isin(term.groups.codes, empty)


def repair_mean(working: WorkingModel, terms: list[Term], budget: Budget) -> Repair:
    findings: list[Finding] = []
    named: dict[tuple[str, str], int] = {}  # the place of each fault among the findings
    added = np.empty((0, len(working.mean)))
    for _ in range(2 * _MOST_FAULTS):
        if not (passed := _significant(working, terms, budget)):
            break
        if len(named) == _MOST_FAULTS:
            if more := {(term.kind, term.subject) for term, _ in passed} - set(named):
                findings.append(note(f"{counted(len(more), 'more term')} may be missing too."))
            break
        term, verdict = passed[0]
        if term.kind == "curvature":
            # The simplest curve is tried first, and gives way to a spline if it is not enough.
            curves = (pair for pair in passed if pair[0][:2] == term[:2])
            term, verdict = max(curves, key=lambda pair: pair[0].weight)
        if (place := named.setdefault((term.kind, term.subject), len(findings))) == len(findings):
            findings.append(_worded(term, verdict, working))
        elif term.kind == "curvature":
            text = findings[place].text.partition(" Add ")[0]
            remedy = (
                f" Add {spline(term.subject)} to the model." if findings[place].kind != NOTE else ""
            )
            findings[place] = findings[place]._replace(text=text + remedy)
        mending = term.columns()
        if term.kind == "drift" and term.groups:
            # What one shape leaves of a drift would pass for serial dependence.
            mending = np.vstack([mending, indicators(term.groups.codes)])
        columns = orthonormal(mending, working.weight, working.basis)
        repaired = working.refitted(columns) or working.refitted(columns, _all_zero(term, working))
        if repaired is None:
            break
        working, added = repaired, np.vstack([added, mending])
    return Repair(working, added, findings)
