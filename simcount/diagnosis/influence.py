"""Single rows that the rest cannot account for, and that sway the fit or the total."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Bools, Ints
from simcount.data.frames import row_name
from simcount.diagnosis.evidence import Judged
from simcount.diagnosis.finding import USUAL, Budget, Finding, found
from simcount.diagnosis.span import leverages
from simcount.diagnosis.working import WorkingModel
from simcount.distributions.mixture import Mixture

WEIGHT = USUAL / 2
_EXAMINED, _NAMED = 8, 3
# A row sways the fit if leaving it out would move the estimates by this many standard errors, and
# the total if its error is this share of it.
_STANDARD_ERRORS, _SHARE_OF_TOTAL = 3.0, 0.2


class Influential(NamedTuple):
    rows: Bools
    finding: Finding


def _worded(rows: Ints, p_value: float, working: WorkingModel, judged: Judged) -> Finding:
    data, held = working.data, judged.held_out
    names = [row_name(data.index, row) for row in held.positions[rows[:_NAMED]]]
    subject = ", ".join(names) + (f" and {len(rows) - _NAMED} more" if len(rows) > _NAMED else "")
    y, rest = data.y[held.positions], ~np.isin(np.arange(len(held.mean)), rows)
    without = held.mean[rest].sum() / max(y[rest].sum(), 1)
    what = (
        f"The other rows cannot account for {subject}: the held-out total is predicted at "
        f"{held.mean.sum() / max(y.sum(), 1):.2f} times its count, and without "
        f"{'it' if len(rows) == 1 else 'them'} at {without:.2f}"
    )
    if abs((slope := judged.figures.slope) - 1) > 0.1:
        what += f", and the calibration slope is {slope:.2f}"
    remedy = "Look for a mistake in the data. If there is none, transform or cap what lies far out."
    return found("influential", subject, p_value, what, remedy, True)


def influential_rows(working: WorkingModel, judged: Judged, budget: Budget) -> Influential | None:
    held, data = judged.held_out, working.data
    y, mean, inverse_size = data.y[held.positions], held.mean, working.inverse_size[held.positions]
    # Cook's distance, from the error of a forecast that did not see the row.
    leverage = leverages(working.basis, working.weight)[held.positions]
    surprise = (y - mean) ** 2 / (mean * (1 + inverse_size * mean)).clip(1e-300)
    sway = np.maximum(
        np.sqrt(leverage * surprise) / _STANDARD_ERRORS,
        np.abs(y - mean) / max(y.sum(), 1) / _SHARE_OF_TOTAL,
    )
    rows = np.argsort(-sway)[:_EXAMINED]
    if len(rows := rows[(sway[rows] > 1) & (mean[rows] > 0)]) == 0:
        return None

    # The dispersion is itself uncertain, which matters this far into a tail.
    spare = max(len(data.y) - len(working.basis), 1)
    error = np.sqrt(2 / spare)
    widened = (inverse_size[rows] + 1 / mean[rows]) * np.exp(2 * error) - 1 / mean[rows]
    spread = held.log_mean_se[rows] * np.exp(2 * error) * len(data.y) / spare
    law = Mixture.of(
        mean[None, rows], row_dispersion=widened[None], spread=spread[None].clip(1e-6, 5)
    )
    lower, upper = law.tails(y[None, None, rows])
    tail = np.minimum(lower, upper + np.exp(law.logpmf(y[None, None, rows])))[0, 0]
    # A row's share of the level does not depend on its own count. Those that weigh most get most.
    p_values = (2 * tail / (1 / len(y) + mean[rows] / mean.sum()) * 2).clip(0, 1)
    if not (out := p_values < budget.level(WEIGHT)).any():
        return None
    mask = np.isin(np.arange(len(data.y)), held.positions[rows[out]])
    return Influential(mask, _worded(rows[out], p_values.min(), working, judged))
