"""The cells of a study: the cross of `[vary]` less `exclude`, with each `$name` filled in."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Bools
from simcount.config.arithmetic import Substitution
from simcount.config.population import FAMILY_PARAMETER, Population
from simcount.config.schema import as_list, checked
from simcount.config.settings import SAMPLES, Methods, Settings
from simcount.data.columns import Column, Labels, label_of
from simcount.data.expressions import parse_expression
from simcount.data.syntax import QUOTED
from simcount.errors import InputError, listing, refuse_unknown

Label = bool | int | float | str
_REPLACED_ONE_BY_ONE = ("covariates", "coefficients", "options")


@dataclass(frozen=True)
class Cell:
    position: int  # in the full cross
    labels: dict[str, Label]
    populations: dict[str, Population]  # by sample
    methods: Methods  # one object for all the cells that agree on it
    # The labels that no `$name` reads. They alone tell such cells' random numbers apart.
    unread: dict[str, Label]

    def __str__(self) -> str:
        return describe(self.labels)


def describe(labels: dict[str, Label]) -> str:
    return ", ".join(f"{name} = {label}" for name, label in labels.items())


def axes(vary: dict[str, Any]) -> dict[str, dict[Label, Any]]:
    """For each varied setting, its labels and the value that each stands for."""
    found: dict[str, dict[Label, Any]] = {}
    for name, values in vary.items():
        if not name.isidentifier():
            raise InputError(f"vary: the name {name!r} may hold only letters, digits and _.")
        if isinstance(values, dict) and values:
            found[name] = values
            continue
        scalars = isinstance(values, list) and all(isinstance(value, Label) for value in values)
        if not scalars or not values or len({v for v in values if v == v}) < len(values):
            raise InputError(
                f"vary.{name}: expected a list of distinct numbers or words, such as [30, 150], or "
                f"a table of labelled values, not {values!r}."
            )
        mixed = len({isinstance(value, str) for value in values}) > 1
        found[name] = {str(value) if mixed else value: value for value in values}
    limits.CELLS.check(math.prod(len(axis) for axis in found.values()), "vary")
    return found


def find_label(name: str, labels: Sequence[Any], given: Mapping[str, Any]) -> Any:
    """The label that a user means, who may have typed it as text, or left out the only one."""
    if name not in given and len(labels) != 1:
        raise InputError(f"Say which value of {name!r} to use: {listing(labels)}.")
    wanted = given.get(name, labels[0] if labels else None)
    spelt = {str(wanted), label_of(wanted), str(wanted).capitalize()}
    matches = [label for label in labels if np.isscalar(wanted) and label == wanted]
    matches += [label for label in labels if spelt & {str(label), label_of(label)}]
    if not matches:
        raise InputError(f"{name} is never {wanted!r}. It takes {listing(labels)}.")
    return matches[0]


def _as_column(values: list[Any]) -> Column:
    if not all(isinstance(value, int | float) for value in values):
        return Labels(np.arange(len(values))[None], tuple(map(label_of, values)))
    return np.array([values], float)


def _meets(rule: str | dict[str, Any], grid: dict[str, dict[Label, Any]]) -> Bools:
    """For each cell of the full cross."""
    shape = [len(axis) for axis in grid.values()]
    positions = dict(
        zip(grid, np.indices(shape).reshape(len(shape), math.prod(shape)), strict=True)
    )
    if isinstance(rule, dict):
        met = np.ones(math.prod(shape), bool)
        refuse_unknown(rule, grid, "the study does not vary")
        for name, wanted in rule.items():
            labels = list(grid[name])
            chosen = [find_label(name, labels, {name: one}) for one in as_list(wanted)]
            met &= np.isin(positions[name], [labels.index(label) for label in chosen])
        return met
    columns: dict[str, Column] = {"inf": np.full((1, math.prod(shape)), np.inf)}
    for name, axis in grid.items():
        columns[name] = _as_column(list(axis))[:, positions[name]]
        tables = [value for value in axis.values() if isinstance(value, dict)]
        if len(tables) < len(axis):
            continue
        for key in tables[0]:
            column = _as_column([table.get(key) for table in tables])
            columns[f"{name}.{key}"] = column[:, positions[name]]
    condition = parse_expression(re.sub(rf"({QUOTED})|\$", r"\1", rule))
    refuse_unknown(condition.variables, columns, "the study does not vary")
    met = condition.evaluate(columns)
    if getattr(met, "dtype", None) != np.bool_:
        raise InputError(f"{rule!r} is not a condition like '$n < 50'.")
    return met[0]


def _excluded(rules: list[str | dict[str, Any]], grid: dict[str, dict[Label, Any]]) -> Bools:
    excluded = np.zeros(math.prod(map(len, grid.values())), bool)
    for rule in rules:
        try:
            excluded |= _meets(rule, grid)
        except InputError as error:
            raise InputError(f"exclude: {error}") from None
    if excluded.all():
        raise InputError("exclude: it leaves no cell to run.")
    return excluded


def _population(
    truth: dict[str, Any], own: dict[str, Any], sample: str, varied: bool
) -> Population:
    merged = truth | own
    for key in _REPLACED_ONE_BY_ONE:
        if isinstance(truth.get(key), dict) and isinstance(own.get(key), dict):
            merged[key] = truth[key] | own[key]
    # Where families differ, each takes only its own parameter from those on offer.
    if varied or "family" in own:
        for name in set(FAMILY_PARAMETER.values()) - {FAMILY_PARAMETER.get(str(merged["family"]))}:
            merged.pop(name, None)
    at_fault = sample if set(own) - {"rows", "mean_count"} and sample == "train" else "truth"
    sections = {"": at_fault, "rows": sample} | dict.fromkeys(own, sample)
    if sample == "test":
        # The training sample has passed, so whatever fails now was restated here.
        sections = {"": sample}
    return checked(Population, merged, sections)


def _populations(settings: Settings, values: Substitution) -> dict[str, Population]:
    truth, train, test = (
        values.filled(getattr(settings, name), name) for name in ("truth", *SAMPLES)
    )
    varied = str(settings.truth.get("family")).startswith("$")
    if "rows" in train:
        test = {"rows": train["rows"]} | test
    # Test rows keep the training intercept, or it would undo any shift in their covariates.
    if "mean_count" in truth and "mean_count" not in train:
        train = train | {"mean_count": truth.pop("mean_count")}
    return {
        sample: _population(truth, own, sample, varied)
        for sample, own in zip(SAMPLES, (train, test), strict=True)
    }


def cells(settings: Settings) -> Iterator[Cell]:
    """In row-major order of the axes."""
    grid = axes(settings.vary)
    methods: dict[str, Methods] = {}
    excluded = _excluded(settings.exclude, grid)
    for position, combination in enumerate(itertools.product(*grid.values())):
        if excluded[position]:
            continue
        labels = dict(zip(grid, combination, strict=True))
        values = Substitution({name: grid[name][label] for name, label in labels.items()})
        try:
            given = {
                key: values.filled(getattr(settings, key), key) for key in Methods.model_fields
            }
            which = repr([label for name, label in labels.items() if name in values.read])
            if which not in methods:
                methods[which] = checked(Methods, given)
            populations = _populations(settings, values)
        except InputError as error:
            raise InputError(f"{error} (Where {describe(labels)}.)" if labels else error) from None
        unread = {name: label for name, label in labels.items() if name not in values.read}
        yield Cell(position, labels, populations, methods[which], unread)
