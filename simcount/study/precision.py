"""When a cell has had enough replicates.

A cell runs in stages whose ends depend on nothing, and stops after the first at which its errors
are small enough. So neither the workers nor an interruption can change where it stops, and a run
with tighter targets passes through the same stages.
"""

from collections.abc import Mapping

import numpy as np

from simcount.errors import InputError, suggestion
from simcount.results.dataset import figures_of
from simcount.results.summary import Layout, Summary
from simcount.results.views import is_yes_or_no

SHORTEST_STAGE = 256
# An error that rests on fewer replicates is too rough to stop on.
_FEWEST_USED = 100


def stage_end(replicate: int) -> int:
    """Where the stage that holds this replicate ends. Each doubling has up to four stages."""
    length = max(SHORTEST_STAGE, 1 << max(replicate.bit_length() - 3, 0))
    return (replicate // length + 1) * length


def check_targets(targets: Mapping[str, float], layout: Layout) -> None:
    for name in targets:
        if name not in layout.variables:
            raise InputError(
                f"precision: the study has no statistic {name!r}, which may need its group in "
                f"statistics. {suggestion(name.removesuffix('_mcse'), layout.variables)}"
            )


def is_precise(summary: Summary, layout: Layout, targets: Mapping[str, float]) -> bool:
    """Whether each statistic has a value, and every one of its errors is within its target."""
    figures = figures_of(layout, summary, targets)
    for name, target in targets.items():
        used = figures[f"{layout.variables[name].name}_n"]
        defined = used > 0
        value, error, used = figures[name][defined], figures[f"{name}_mcse"][defined], used[defined]
        # A rare outcome may not have shown yet, so a share gets Agresti and Coull's error.
        share = (value.clip(0, 1) * used + 2) / (used + 4)
        cautious = np.maximum(error, np.sqrt(share * (1 - share) / (used + 4)))
        error = np.where(is_yes_or_no(value, error, used), cautious, error)
        if not (defined.any() and (used >= _FEWEST_USED).all() and (error <= target).all()):
            return False
    return True
