"""The exact data of one replicate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simcount.config.grid import describe, find_label
from simcount.errors import InputError, refuse_unknown
from simcount.study.plan import Plan
from simcount.study.planner import plan_study
from simcount.study.recipe import CellPlan
from simcount.study.sources import Study, open_study


def _cell(plan: Plan, given: Mapping[str, Any]) -> CellPlan:
    refuse_unknown(given, plan.axes, "The study does not vary")
    labels = {name: find_label(name, axis, given) for name, axis in plan.axes.items()}
    for own in plan.cells:
        if own.cell.labels == labels:
            return own
    raise InputError(f"The study excludes the cell {describe(labels)}.")


def simulate(
    study: Study,
    replicate: int = 0,
    cell: Mapping[str, Any] | None = None,
    *,
    allow_code: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """The very rows that a study draws for one replicate of one cell.

    Name the cell by its varied settings, as keywords or in `cell`. The frame has the training rows
    and then the test rows: `sample`, the covariates, `exposure`, the count `y` and `true_mean`.

    >>> study = {
    ...     "vary": {"n": [10, 40]}, "truth": {"coefficients": {"Intercept": 1}},
    ...     "train": {"rows": "$n"}, "test": {"rows": 5},
    ...     "models": {"flat": {"family": "poisson", "formula": "1"}},
    ... }
    >>> simulate(study, replicate=7, n=40)["sample"].value_counts().to_dict()
    {'train': 40, 'test': 5}
    """
    if not isinstance(replicate, int | np.integer) or replicate < 0:
        raise InputError(f"A replicate's number is a whole number from 0, not {replicate!r}.")
    plan = plan_study(open_study(study), allow_code=allow_code)
    frames = []
    for name, truth in _cell(plan, {**(cell or {}), **settings}).truths(plan.tables).items():
        sample = truth.sample(int(replicate), int(replicate) + 1)
        if sample.faults is not None and sample.faults[0]:
            raise InputError(sample.faults[0])
        frame = sample.frame(0)
        frame.insert(0, "sample", name, allow_duplicates=True)
        frames.append(frame if sample.mean is None else frame.assign(true_mean=sample.mean[0]))
    return pd.concat(frames, ignore_index=True)
