"""Which model to use: the simplest whose held-out forecasts are as good as the best."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.diagnosis.finding import Finding, note

# A total log score within this of the best is as good whatever its error: the price of two more
# parameters. So is one within a row's share that nobody could notice.
_CLOSE, _CLOSE_BY_ROW = 2.0, 2e-4
_ERRORS = 2.0


class Contender(NamedTuple):
    scores: Floats  # of the held-out rows
    parameters: float
    faults: int  # that were found
    wrong_family: bool  # whether one of them is a fault that another family mends


def paired_error(differences: Floats, units: Ints | None) -> float:
    """Of their mean, over rows or over units of rows that depend on each other."""
    if not np.isfinite(differences).all():
        return np.nan
    deviations = differences - differences.mean()
    sums = deviations if units is None else np.bincount(units, deviations)[np.unique(units)]
    if len(sums) < 2:
        return np.nan
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(differences))


def _is_as_good(one: Contender, best: Contender, units: Ints | None) -> bool:
    differences = one.scores - best.scores
    if one is best or differences.sum() <= _CLOSE:
        return True
    # A model that is too narrow loses by a few wild scores, whose spread would excuse it.
    gap, error = differences.mean(), paired_error(differences, units)
    return one.faults <= best.faults and bool(gap <= _CLOSE_BY_ROW or gap <= _ERRORS * error)


def recommend(contenders: Mapping[str, Contender], units: Ints | None) -> tuple[str, Finding]:
    means = {
        label: np.nan_to_num(one.scores.mean(), nan=np.inf) for label, one in contenders.items()
    }
    best = min(means, key=lambda label: means[label])
    with np.errstate(invalid="ignore"):
        good = [
            label for label, one in contenders.items() if _is_as_good(one, contenders[best], units)
        ]
        # Held-out scores can miss what the diagnosis sees, as where new clusters' effects swamp it.
        sound = [label for label in good if not contenders[label].wrong_family] or good
        chosen = min(sound, key=lambda label: (contenders[label].parameters, means[label]))

        def behind(label: str) -> str:
            differences = contenders[label].scores - contenders[chosen].scores
            return f"{label} by {differences.mean():.2g} (± {paired_error(differences, units):.2g})"

        worse = sorted(
            (label for label in contenders if label not in good), key=lambda label: means[label]
        )
        gaps = ", ".join(map(behind, worse))
    if len(contenders) == 1:
        return chosen, note(f"{chosen} is the only model that was assessed.", "recommendation")
    text = f"Use {chosen}: it has the best held-out log score."
    if others := [label for label in good if label != chosen]:
        simpler = any(contenders[one].parameters < contenders[chosen].parameters for one in others)
        why = "the simplest whose distribution shows no fault" if simpler else "the simplest"
        text = f"Use {chosen}: of the models that forecast held-out rows best, it is {why}. "
        text += f"It is as good as {', '.join(others)}."
    if worse:
        text += f" A row's log score is worse under {gaps}."
    return chosen, note(text, "recommendation")
