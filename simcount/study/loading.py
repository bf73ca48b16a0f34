"""Parse a study's formulas and import users' own code, once for all the cells that share them."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from simcount.analysis.own_procedures import SUIT_ANY_MODEL
from simcount.analysis.protocols import load
from simcount.config.grid import Cell
from simcount.config.models import Custom, Integrated, Model, Plugin
from simcount.config.population import EXPOSURE
from simcount.config.settings import Methods, Settings
from simcount.data.formula import Formula, parse_formula
from simcount.data.zero_formula import with_zero_part
from simcount.errors import InputError
from simcount.procedures.mixed import refuse_unless_suited
from simcount.study.sources import Source, importable


@contextlib.contextmanager
def under(key: str, cell: Cell | None = None) -> Iterator[None]:
    """Say which part of the config an error is about."""
    try:
        yield
    except InputError as error:
        where = f" (Where {cell}.)" if cell and cell.labels else ""
        raise InputError(f"{key}{error}{where}") from error.__cause__


def _procedures(methods: Methods) -> dict[str, Any]:
    given: dict[str, Any] = methods.procedures
    own = [label for label, spec in methods.models.items() if isinstance(spec, Custom)]
    if not given:
        given = {"plugin": Plugin(kind="plugin")} if own else {}
        return given | {"integrated": Integrated(kind="integrated")}
    if own and not any(isinstance(spec, SUIT_ANY_MODEL) for spec in given.values()):
        raise InputError(
            f"procedures: your model {own[0]!r} is measured under a 'plugin' procedure. Add one."
        )
    return given


class Loaded(NamedTuple):
    """A cell's methods, with users' own as objects."""

    models: dict[str, Any]
    procedures: dict[str, Any]
    own_statistics: dict[str, Any]
    formulas: dict[str, Formula]


class Loader:
    def __init__(self, source: Source, settings: Settings, allow_code: bool) -> None:
        self.source, self.settings, self.allow_code = source, settings, allow_code
        self._methods: dict[int, Loaded] = {}

    def methods(self, cell: Cell) -> Loaded:
        if (which := id(cell.methods)) not in self._methods:
            models = {
                label: self.loaded(spec, "fit", f"models.{label}")
                for label, spec in cell.methods.models.items()
            }
            procedures = {
                label: self.loaded(spec, "forecast", f"procedures.{label}")
                for label, spec in _procedures(cell.methods).items()
            }
            functions = {
                name: self.loaded(spec, "__call__", f"own_statistics.{name}")
                for name, spec in cell.methods.own_statistics.items()
            }
            formulas = {
                label: self._formula(label, model)
                for label, model in models.items()
                if isinstance(model, Model)
            }
            for label, formula in formulas.items():
                with under(f"models.{label}: "):
                    models[label] = models[label].with_random_intercept(formula.grouping)
                    for procedure in procedures.values():
                        refuse_unless_suited(procedure, models[label])
            self._methods[which] = Loaded(models, procedures, functions, formulas)
        return self._methods[which]

    def loaded(self, spec: Any, method: str, key: str) -> Any:
        if getattr(spec, "custom", None) is None:
            return spec
        with under(f"{key}: "), importable(self.source.folder):
            return load(spec.custom, spec.options, method, self.allow_code)

    def _formula(self, label: str, model: Model) -> Formula:
        with under(f"models.{label}.formula: "):
            truth = self.settings.truth
            table = truth.get("table")
            listed = table.get("columns", []) if isinstance(table, dict) else []
            available = [*truth.get("covariates", ()), *listed]
            formula = parse_formula(model.formula, available)
            if model.exposure and any(EXPOSURE in offset.variables for offset in formula.offsets):
                raise InputError(
                    "the exposure is already an offset. Remove this one, or set exposure = false."
                )
        if (key := model.zero_part) is None:
            return formula
        with under(f"models.{label}."):
            return with_zero_part(formula, key, getattr(model, key), available)
