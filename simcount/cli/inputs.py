"""Read the columns that a formula and the options name."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow

from simcount.analysis.observed import Roles
from simcount.data.files import TableFile
from simcount.data.sheets import folded


def read_training(
    arguments: Namespace, also: Sequence[str | None] = ()
) -> tuple[Roles, pd.DataFrame]:
    def roles(available: Sequence[str]) -> Roles:
        split = getattr(arguments, "split", None)
        return Roles.parse(
            arguments.formula, available, arguments.exposure, arguments.cluster, [split]
        )

    # What a "." in the formula stands for is known only once the header is found.
    named = [*roles(["(any)"]).names, *filter(None, also)]
    file = TableFile(arguments.data, named, arguments.decimal)
    spelling = {folded(name): name for name in named}
    found = roles([spelling.get(folded(name), name) for name in file.names])
    frame = file.frame([*found.names, *filter(None, also)], found.labels)
    # Arrow would otherwise hold on to the memory of the file's text, where numpy cannot use it.
    del file
    pyarrow.default_memory_pool().release_unused()
    return found, frame


def open_other(
    path: Path, names: Sequence[str], training: pd.DataFrame, roles: Roles, decimal: str | None
) -> tuple[TableFile, set[str]]:
    """A second file, and the columns that must be read as labels because the first's were."""
    labels = {str(name) for name in training if training[name].dtype.kind == "O"}
    return TableFile(path, names, decimal), labels | roles.labels
