"""The cells of a study: the full cross of `[vary]`, with each `$name` filled in."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from simcount import limits
from simcount.config.arithmetic import Substitution
from simcount.config.population import FAMILY_PARAMETER, Population
from simcount.config.schema import checked
from simcount.config.settings import SAMPLES, Methods, Settings
from simcount.errors import InputError

Label = bool | int | float | str
_REPLACED_ONE_BY_ONE = ("covariates", "coefficients", "options")


@dataclass(frozen=True)
class Cell:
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
    for combination in itertools.product(*grid.values()):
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
        yield Cell(labels, populations, methods[which], unread)
