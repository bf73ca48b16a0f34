"""Read the columns that a formula and the options name."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

from simcount.analysis.observed import Roles
from simcount.config.models import ModelOptions
from simcount.data.files import TableFile
from simcount.data.formula import parse_formula
from simcount.data.sheets import folded
from simcount.data.zero_formula import with_zero_part


def open_table(path: Path, names: Sequence[str], arguments: Namespace) -> TableFile:
    return TableFile(path, names, arguments.decimal, arguments.dash)


def _counts(roles: Roles) -> tuple[str, ...]:
    outcome = roles.formula.outcome
    return outcome.variables if outcome and not outcome.compares else ()


def read_training(
    arguments: Namespace, also: Sequence[str | None] = (), models: Sequence[ModelOptions] = ()
) -> tuple[Roles, pd.DataFrame]:
    exposure, cluster = arguments.exposure, arguments.cluster
    split, time = getattr(arguments, "split", None), getattr(arguments, "time", None)
    # What a "." in the formula stands for is known only once the header is found.
    written = parse_formula(arguments.formula, ["(any)"])
    for key, model in ((model.zero_part, model) for model in models):
        written = with_zero_part(written, key, getattr(model, key), ["(any)"]) if key else written
    named = [*written.written, *filter(None, [exposure, cluster, *also])]
    file = open_table(arguments.data, named, arguments)
    spelling = {folded(name): name for name in named}
    available = [spelling.get(folded(name), name) for name in file.names]
    roles = Roles.parse(arguments.formula, available, exposure, cluster, [split], models=models)
    frame = file.frame(
        [*roles.names, *filter(None, also)],
        roles.labels,
        counts=_counts(roles),
        numbers=[exposure],
        time=None if time in roles.names else time,
    )
    # The formula only takes these out, so their cells do not matter.
    for name in {name for one in (roles.formula, *roles.variants) for name in one.removed} - set(
        frame
    ):
        frame[name] = np.nan
    # Arrow would otherwise hold on to the memory of the file's text, where numpy cannot use it.
    del file
    pyarrow.default_memory_pool().release_unused()
    return roles, frame


def read_test(arguments: Namespace, roles: Roles, training: pd.DataFrame) -> pd.DataFrame:
    """The held-out file, read as the training file was."""
    names = [str(name) for name in training if training[name].notna().any()]
    file = open_table(arguments.test, names, arguments)
    return file.frame(names, roles.labels, counts=_counts(roles), like=training)
