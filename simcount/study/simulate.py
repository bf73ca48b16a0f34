"""The exact data of one replicate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simcount.data.columns import label_of
from simcount.errors import InputError, listing, suggestion
from simcount.study.plan import Plan
from simcount.study.planner import plan_study
from simcount.study.sources import Study, open_study


def _cell_number(plan: Plan, given: Mapping[str, Any]) -> int:
    for name in set(given) - set(plan.axes):
        raise InputError(f"The study does not vary {name!r}. {suggestion(name, plan.axes)}")
    number = 0
    for name, labels in plan.axes.items():
        if name not in given and len(labels) > 1:
            raise InputError(f"Say which value of {name!r} to use: {listing(labels)}.")
        wanted = given.get(name, labels[0])
        spelt = {str(wanted), label_of(wanted), str(wanted).capitalize()}
        matches = [i for i, label in enumerate(labels) if spelt & {str(label), label_of(label)}]
        if not matches:
            raise InputError(f"{name} is never {wanted!r}. It takes {listing(labels)}.")
        number = number * len(labels) + (labels.index(wanted) if wanted in labels else matches[0])
    return number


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
    for name, truth in (
        plan.cells[_cell_number(plan, {**(cell or {}), **settings})].truths(plan.tables).items()
    ):
        sample = truth.sample(int(replicate), int(replicate) + 1)
        if sample.faults is not None and sample.faults[0]:
            raise InputError(sample.faults[0])
        frame = sample.frame(0)
        frame.insert(0, "sample", name, allow_duplicates=True)
        frames.append(frame if sample.mean is None else frame.assign(true_mean=sample.mean[0]))
    return pd.concat(frames, ignore_index=True)
