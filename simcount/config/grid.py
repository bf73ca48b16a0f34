"""The cells of a study: the full cross of `[vary]`, with each `$name` filled in."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from simcount import limits
from simcount.config.population import FAMILY_PARAMETER, Population
from simcount.config.schema import checked
from simcount.config.settings import SAMPLES, Settings
from simcount.errors import InputError, suggestion

Label = bool | int | float | str
_REPLACED_ONE_BY_ONE = ("covariates", "coefficients", "options")


@dataclass(frozen=True)
class Cell:
    labels: dict[str, Label]
    populations: dict[str, Population]  # by sample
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


def _filled(value: Any, chosen: dict[str, Any], read: set[str], path: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(entry, chosen, read, f"{path}.{key}") for key, entry in value.items()}
    if isinstance(value, list):
        return [_filled(entry, chosen, read, path) for entry in value]
    if not (isinstance(value, str) and value.startswith("$")):
        return value
    names, found = value[1:].split("."), chosen
    for name in names:
        if not isinstance(found, dict) or name not in found:
            known = isinstance(found, dict) and found
            fix = suggestion(name, found) if known else "Add it there."
            raise InputError(f"{path}: {value!r} is not defined under [vary]. {fix}")
        found = found[name]
    read.add(names[0])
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
    at_fault = sample if set(own) - {"rows"} and sample == "train" else "truth"
    sections = {"": at_fault, "rows": sample} | dict.fromkeys(own, sample)
    if sample == "test":
        # The training sample has passed, so whatever fails now was restated here.
        sections = {"": sample}
    return checked(Population, merged, sections)


def cells(settings: Settings) -> Iterator[Cell]:
    """In row-major order of the axes."""
    grid = axes(settings.vary)
    varied = str(settings.truth.get("family")).startswith("$")
    for combination in itertools.product(*grid.values()):
        labels = dict(zip(grid, combination, strict=True))
        chosen = {name: grid[name][label] for name, label in labels.items()}
        read: set[str] = set()
        truth, train, test = (
            _filled(getattr(settings, name), chosen, read, name) for name in ("truth", *SAMPLES)
        )
        if "rows" in train:
            test = {"rows": train["rows"]} | test
        try:
            populations = {
                sample: _population(truth, own, sample, varied)
                for sample, own in zip(SAMPLES, (train, test), strict=True)
            }
        except InputError as error:
            raise InputError(f"{error} (Where {describe(labels)}.)" if labels else error) from None
        yield Cell(labels, populations, {k: v for k, v in labels.items() if k not in read})
