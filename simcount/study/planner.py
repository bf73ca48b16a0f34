"""Check a whole study and work out its shape, before any replicate is run."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simcount import limits
from simcount.analysis.protocols import load
from simcount.config.grid import Cell, axes, cells
from simcount.config.models import Custom, Integrated, Model, Plugin
from simcount.config.population import CLUSTER, EXPOSURE
from simcount.config.schema import checked, plain
from simcount.config.settings import SAMPLES, Methods, Settings
from simcount.data.design import ZERO, Design, TermKey
from simcount.data.expressions import parse_expression
from simcount.data.formula import Formula, parse_formula
from simcount.data.hypotheses import columns_of_terms
from simcount.data.strata import levels_of
from simcount.data.zero_formula import with_zero_part
from simcount.errors import InputError
from simcount.kernels.fitting.batch import STATUSES
from simcount.procedures.mixed import refuse_unless_suited
from simcount.results.dataset import DIMENSIONS, PRECISION, SUFFIXES
from simcount.results.summary import TALLIES, Layout
from simcount.statistics import STATISTICS, chosen
from simcount.statistics.declare import Needs
from simcount.statistics.evaluate import own_coordinates
from simcount.study import identity
from simcount.study.categories import MOST_CELLS_TRIED, suited_categories
from simcount.study.designs import check_columns, plan_design
from simcount.study.own_estimates import OwnTerms
from simcount.study.own_statistics import declared
from simcount.study.plan import SECTIONS, Plan
from simcount.study.precision import SHORTEST_STAGE, check_targets
from simcount.study.recipe import (
    CellPlan,
    LoadedMethods,
    ModelInCell,
    Recipe,
    Seeds,
    Tables,
    truths_of,
    with_intercepts,
)
from simcount.study.sizing import block_plan
from simcount.study.sources import Source, importable, load_tables
from simcount.truth.coefficients import parse_term
from simcount.truth.estimands import estimands
from simcount.truth.sample import Truth

_RESERVED_BY_XARRAY = ("method", "drop", "tolerance")
_LONGEST_NAME = 200
_TABLE_COLUMNS = ("variable", "value", "mcse", "used", "note", "randomized")


@contextlib.contextmanager
def _under(key: str, cell: Cell | None = None) -> Iterator[None]:
    """Say which part of the config an error is about."""
    try:
        yield
    except InputError as error:
        where = f" (Where {cell}.)" if cell and cell.labels else ""
        raise InputError(f"{key}{error}{where}") from error.__cause__


def _variables_of(statistics: Iterable[str]) -> set[str]:
    return {
        f"{name}{gap}{suffix}"
        for name in statistics
        for gap in ("", "_gap")
        for suffix in ("", *SUFFIXES)
    }


def _check_names(settings: Settings) -> None:
    taken = {*_variables_of(STATISTICS), *TALLIES, *PRECISION, *DIMENSIONS}
    if not settings.hypotheses:
        taken.remove("hypothesis")
    for name in settings.own_statistics:
        if not (name.isidentifier() and name.isascii() and len(name) <= _LONGEST_NAME):
            raise InputError(
                f"own_statistics: the name {name!r} may hold only letters, digits and _, up to "
                f"{_LONGEST_NAME} of them."
            )
        if name.endswith((*SUFFIXES, "_gap")) or _variables_of([name]) & taken:
            raise InputError(
                f"own_statistics.{name}: the result already uses this name, or its ending. Try "
                f"{f'{name}_own'!r}."
            )
        taken |= _variables_of([name])
    for name in set(settings.vary) & {*taken, *_RESERVED_BY_XARRAY, *_TABLE_COLUMNS}:
        raise InputError(f"vary.{name}: the result already uses this name. Try {f'true_{name}'!r}.")


def _procedures(methods: Methods) -> dict[str, Any]:
    given: dict[str, Any] = methods.procedures
    own = [label for label, spec in methods.models.items() if isinstance(spec, Custom)]
    if not given:
        given = {"plugin": Plugin(kind="plugin")} if own else {}
        return given | {"integrated": Integrated(kind="integrated")}
    if own and not any(
        getattr(spec, "kind", "") in ("plugin", "conformal") for spec in given.values()
    ):
        raise InputError(
            f"procedures: your model {own[0]!r} is measured under a 'plugin' procedure. Add one."
        )
    return given


class _Loaded(NamedTuple):
    """A cell's methods, with users' own as objects."""

    models: dict[str, Any]
    procedures: dict[str, Any]
    own_statistics: dict[str, Any]
    formulas: dict[str, Formula]


class _Planner:
    def __init__(self, source: Source, allow_code: bool) -> None:
        self.source, self.allow_code = source, allow_code
        self.settings = settings = checked(Settings, source.config)
        self.axes = {name: list(labels) for name, labels in axes(settings.vary).items()}
        _check_names(settings)
        if "test" not in settings.samples:
            raise InputError("samples: the test sample cannot be left out. Add 'test'.")
        if "hypotheses" in settings.statistics and not settings.hypotheses:
            raise InputError("statistics: 'hypotheses' needs hypotheses, the terms to test.")
        groups = settings.statistics + (["hypotheses"] if settings.hypotheses else [])
        self.statistics = chosen(
            settings.model_copy(update={"statistics": groups}), Needs.REAL_DATA
        )
        # Why each hypothesis cannot be tested, until some model turns out to have its terms.
        self._untested = dict.fromkeys(settings.hypotheses, "It needs a built-in model.")
        self.grid = list(cells(settings))
        self._methods: dict[int, _Loaded] = {}
        self.terms: dict[str, int] = {}  # by the spelling that came first
        self._spellings: dict[TermKey, str] = {}
        self._no_estimates: set[int] = set()  # users' models that only forecast
        self.strata: dict[str, None] = {}

    def methods(self, cell: Cell) -> _Loaded:
        if (which := id(cell.methods)) not in self._methods:
            models = {
                label: self._loaded(spec, "fit", f"models.{label}")
                for label, spec in cell.methods.models.items()
            }
            procedures = {
                label: self._loaded(spec, "forecast", f"procedures.{label}")
                for label, spec in _procedures(cell.methods).items()
            }
            functions = {
                name: self._loaded(spec, "__call__", f"own_statistics.{name}")
                for name, spec in cell.methods.own_statistics.items()
            }
            formulas = {
                label: self._formula(label, model)
                for label, model in models.items()
                if isinstance(model, Model)
            }
            for label, formula in formulas.items():
                with _under(f"models.{label}: "):
                    models[label] = models[label].with_random_intercept(formula.grouping)
                    for procedure in procedures.values():
                        refuse_unless_suited(procedure, models[label])
            self._methods[which] = _Loaded(models, procedures, functions, formulas)
        return self._methods[which]

    def _loaded(self, spec: Any, method: str, key: str) -> Any:
        if getattr(spec, "custom", None) is None:
            return spec
        with _under(f"{key}: "), importable(self.source.folder):
            return load(spec.custom, spec.options, method, self.allow_code)

    def _formula(self, label: str, model: Model) -> Formula:
        with _under(f"models.{label}.formula: "):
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
        with _under(f"models.{label}."):
            return with_zero_part(formula, key, getattr(model, key), available)

    def _tables(self) -> Tables:
        populations = [p for cell in self.grid for p in cell.populations.values() if p.table]
        if not populations:
            return {}
        texts = {self.settings.by, *(p.select for p in populations)}
        expressions = [parse_expression(text) for text in texts if text]
        expressions += [
            piece.factor for p in populations for term in p.terms for piece in parse_term(term)
        ]
        methods = [self.methods(cell) for cell in self.grid]
        models = [model for own in methods for model in own.models.values()]
        formulas = [formula for own in methods for formula in own.formulas.values()]
        named = (m.cluster or m.grouping for m in models if isinstance(m, Model))
        clusters = set(filter(None, named))
        wanted = {name for e in expressions for name in e.variables} | clusters
        wanted |= {name for formula in formulas for name in formula.covariates}
        wanted |= {name for p in populations if p.table for name in p.table.columns}
        labels = clusters.union(*(formula.declared_labels for formula in formulas))
        return load_tables(self.source, self.grid, sorted(wanted - {EXPOSURE}), labels)

    def _terms(self, label: str, cell: Cell, truths: dict[str, Truth]) -> ModelInCell:
        methods = self.methods(cell)
        model = methods.models[label]
        with _under(f"models.{label}.formula: ", cell):
            design = plan_design(methods.formulas[label], truths)
            terms = len(design.all_names)
            limits.DESIGN.check(terms * max(p.rows for p in cell.populations.values()))
        for name, spec in methods.procedures.items():
            limits.DRAWN.check(
                terms * getattr(spec, "draws", getattr(spec, "refits", 0)), f"procedures.{name}"
            )
        key, cluster = ("formula", model.grouping) if model.grouping else ("cluster", model.cluster)
        if cluster and any(cluster not in truth.example for truth in truths.values()):
            raise InputError(
                f"models.{label}.{key}: there is no column {cluster!r}. A truth with "
                "clusters has 'cluster'."
            )
        with _under("truth.", cell):
            clusters = cell.populations["train"].clusters
            sd = clusters.sd if clusters and model.grouping == CLUSTER else 0.0
            true = estimands(truths["train"], design, model.exposure, model.zero_part, sd)
        names = self._spelt(design.keys, design.names)
        if design.zero:
            names += [ZERO + name for name in self._spelt(design.zero.keys, design.zero.names)]
        return ModelInCell(
            design,
            [*map(self._place, names)],
            true,
            self._hypotheses(design),
        )

    def _hypotheses(self, design: Design) -> list[list[int]]:
        tested = []
        for label, terms in self.settings.hypotheses.items():
            try:
                tested.append(columns_of_terms(design, terms))
                self._untested.pop(label, None)
            except InputError as error:
                tested.append([])
                if label in self._untested:
                    self._untested[label] = str(error)
        return tested

    def _spelt(self, keys: Iterable[TermKey], names: Iterable[str]) -> list[str]:
        # A level's indicator and its contrast with the baseline are different terms.
        return [
            self._spellings.setdefault(key | {("T.", name.count("[T."))}, name)
            for key, name in zip(keys, names, strict=True)
        ]

    def _place(self, term: str) -> int:
        return self.terms.setdefault(term, len(self.terms))

    def _own_terms(self, cell: Cell, truth: Truth) -> dict[str, tuple[OwnTerms, list[int]]]:
        found = {}
        wanted = any("term" in entry.dims for entry in self.statistics)
        for label, model in self.methods(cell).models.items() if wanted else ():
            if isinstance(model, Model) or id(model) in self._no_estimates:
                continue
            with _under("truth.", cell):
                terms = OwnTerms.of(model, truth)
            if terms is None:
                continue
            if not terms.names:
                self._no_estimates.add(id(model))
                continue
            readable = self._spelt(terms.design.keys, terms.readable.values())
            spelt = dict(zip(terms.readable, readable, strict=True))
            names = [spelt.get(position, name) for position, name in enumerate(terms.names)]
            found[label] = terms, [*map(self._place, names)]
        return found

    def _prepare(self, cell: Cell, tables: Tables) -> CellPlan:
        """Its blocks are sized later, once the whole study's terms are known."""
        unread = {name: str(label) for name, label in cell.unread.items()}
        seed, methods = self.settings.seed, self.methods(cell)
        seeds = Seeds(identity.data_seed(seed, cell), identity.digest(seed, unread))
        own = {
            sample: self._loaded(p, "draw", "truth.custom")
            for sample, p in cell.populations.items()
            if p.custom is not None
        }
        with _under("truth.", cell):
            cell = with_intercepts(cell, seeds, tables)
            truths = truths_of(cell, seeds, own, tables)
        for truth in truths.values() if self.settings.by else ():
            with _under("by: ", cell):
                check_columns(by := parse_expression(str(self.settings.by)), truth, labelled=True)
                self.strata |= dict.fromkeys(levels_of(by.evaluate(truth.example), by.text))
        terms = {label: self._terms(label, cell, truths) for label in methods.formulas}
        loaded = LoadedMethods(methods.models, methods.procedures, methods.own_statistics)
        own_terms = self._own_terms(cell, truths["train"])
        return CellPlan(cell, seeds, own, loaded, terms, own_terms, 0, 0.0)

    def _some_truths(self, plans: list[CellPlan], tables: Tables) -> Iterator[Truth]:
        """Of the larger sample, in an even spread of the cells."""
        for place in np.unique(np.linspace(0, len(plans) - 1, MOST_CELLS_TRIED).astype(int)):
            own = plans[place]
            larger = max(SAMPLES, key=lambda sample: own.cell.populations[sample].rows)
            yield truths_of(own.cell, own.seeds, own.own_truths, tables)[larger]

    def plan(self) -> Plan:
        settings, grid = self.settings, self.grid
        procedures = {tuple(self.methods(cell).procedures) for cell in grid}
        if len(procedures) > 1:
            raise InputError("procedures: only some cells have a model of your own, so list them.")
        readings = 3 * len(settings.levels) + len(settings.categories) + settings.bins
        limits.READINGS.check(
            readings * max(p.rows for cell in grid for p in cell.populations.values()), "rows"
        )
        tables = self._tables()
        prepared = [self._prepare(cell, tables) for cell in grid]
        for label, cause in self._untested.items():
            raise InputError(f"hypotheses.{label}: no model can test it. {cause}")
        counted = {"frequencies", "tests"} & set(settings.statistics)
        if counted and "categories" not in settings.model_fields_set:
            edges = suited_categories(self._some_truths(prepared, tables))
            readings += len(edges) - len(settings.categories)
            settings = settings.model_copy(update={"categories": edges})
        coordinates = own_coordinates(settings) | {
            "model": list(prepared[0].methods.models),
            "procedure": list(prepared[0].methods.procedures),
            "sample": list(SAMPLES),
            "status": list(STATUSES),
            "stratum": list(self.strata),
            "term": list(self.terms),
        }
        if settings.hypotheses:
            coordinates["hypothesis"] = list(settings.hypotheses)
        statistics = [entry for entry in self.statistics if self.terms or "term" not in entry.dims]
        statistics += [declared(*own) for own in prepared[0].methods.own_statistics.items()]
        layout = Layout(statistics, coordinates)
        check_targets(settings.precision, layout)
        kept = settings.replications * settings.keep_replicates
        limits.RESULT.check(
            math.prod(map(len, self.axes.values())) * layout.size * (4 + kept),
            "keep_replicates" if kept else "vary",
        )
        plans = []
        for own in prepared:
            sized = [
                (model, len(own.models[label].places) if label in own.models else 0)
                for label, model in own.methods.models.items()
            ]
            forecasts = own.methods.procedures.values() if layout.needs_forecasts else []
            block, seconds = block_plan(own.cell, sized, forecasts, layout.size, readings)
            if settings.precision:
                block = min(block, SHORTEST_STAGE)
            plans.append(replace(own, block=block, seconds=seconds))
        # The sections are spelt out in each cell, and a worker has no use for them.
        shared = settings.model_copy(update={key: {} for key in SECTIONS})
        return Plan(self.source, Recipe(shared, layout), self.axes, plans, tables)


def plan_study(source: Source, replications: int | None = None, allow_code: bool = False) -> Plan:
    if replications is not None:
        source = source._replace(config=source.config | plain({"replications": replications}))
    return _Planner(source, allow_code).plan()
