"""Check a whole study and work out its shape, before any replicate is run."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from simcount import limits
from simcount.config.grid import Cell, axes, cells
from simcount.config.models import Model
from simcount.config.population import CLUSTER, EXPOSURE
from simcount.config.schema import checked, plain
from simcount.config.settings import SAMPLES, Settings
from simcount.data.design import ZERO, TermKey
from simcount.data.expressions import parse_expression
from simcount.data.hypotheses import columns_of_terms
from simcount.data.strata import levels_of
from simcount.errors import InputError
from simcount.kernels.fitting.batch import STATUSES
from simcount.results.summary import Layout
from simcount.statistics import chosen
from simcount.statistics.declare import Needs
from simcount.statistics.evaluate import own_coordinates
from simcount.study import identity
from simcount.study.categories import MOST_CELLS_TRIED, suited_categories
from simcount.study.designs import check_columns, plan_design
from simcount.study.loading import Loader, under
from simcount.study.names import check_names
from simcount.study.own_estimates import OwnTerms
from simcount.study.own_statistics import declared
from simcount.study.plan import SECTIONS, Plan
from simcount.study.precision import SHORTEST_STAGE, check_targets
from simcount.study.recipe import (
    CellPlan,
    LoadedMethods,
    ModelInCell,
    OwnModelInCell,
    Recipe,
    Seeds,
    Tables,
    truths_of,
    with_intercepts,
)
from simcount.study.sizing import block_plan
from simcount.study.sources import Source, load_tables
from simcount.truth.coefficients import parse_term
from simcount.truth.estimands import estimands
from simcount.truth.sample import Truth


class _Planner:
    def __init__(self, source: Source, allow_code: bool) -> None:
        self.source = source
        self.settings = settings = checked(Settings, source.config)
        self.axes = {name: list(labels) for name, labels in axes(settings.vary).items()}
        check_names(settings)
        if "test" not in settings.samples:
            raise InputError("samples: the test sample cannot be left out. Add 'test'.")
        if "hypotheses" in settings.statistics and not settings.hypotheses:
            raise InputError("statistics: 'hypotheses' needs hypotheses, the terms to test.")
        groups = settings.statistics + (["hypotheses"] if settings.hypotheses else [])
        self.statistics = chosen(
            settings.model_copy(update={"statistics": groups}), Needs.REAL_DATA
        )
        # Why each hypothesis cannot be tested, until some model turns out to have its terms.
        self._untested = dict.fromkeys(settings.hypotheses, "No model has coefficients.")
        self.loader = Loader(source, settings, allow_code)
        self.grid = list(cells(settings))
        self.terms: dict[str, int] = {}  # by the spelling that came first
        self._spellings: dict[TermKey, str] = {}
        self._no_estimates: set[int] = set()  # users' models that only forecast
        self.strata: dict[str, None] = {}

    def _tables(self) -> Tables:
        populations = [p for cell in self.grid for p in cell.populations.values() if p.table]
        if not populations:
            return {}
        texts = {self.settings.by, *(p.select for p in populations)}
        expressions = [parse_expression(text) for text in texts if text]
        expressions += [
            piece.factor for p in populations for term in p.terms for piece in parse_term(term)
        ]
        methods = [self.loader.methods(cell) for cell in self.grid]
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
        methods = self.loader.methods(cell)
        model = methods.models[label]
        with under(f"models.{label}.formula: ", cell):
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
        with under("truth.", cell):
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
            self._hypotheses(partial(columns_of_terms, design)),
        )

    def _hypotheses(self, columns_of: Callable[[list[str]], list[int]]) -> list[list[int]]:
        tested = []
        for label, terms in self.settings.hypotheses.items():
            try:
                tested.append(columns_of(terms))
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

    def _own_terms(self, cell: Cell, truth: Truth) -> dict[str, OwnModelInCell]:
        if not any(entry.of_coefficients for entry in self.statistics):
            return {}
        found = {}
        for label, model in self.loader.methods(cell).models.items():
            if isinstance(model, Model) or id(model) in self._no_estimates:
                continue
            with under("truth.", cell):
                terms = OwnTerms.of(model, truth)
            if terms is None:
                continue
            if not terms.names:
                self._no_estimates.add(id(model))
                continue
            readable = self._spelt(terms.design.keys, terms.readable.values())
            spelt = dict(zip(terms.readable, readable, strict=True))
            names = [spelt.get(position, name) for position, name in enumerate(terms.names)]
            places = [*map(self._place, names)]
            found[label] = OwnModelInCell(terms, places, self._hypotheses(terms.tested_by))
        return found

    def _prepare(self, cell: Cell, tables: Tables) -> CellPlan:
        """Its blocks are sized later, once the whole study's terms are known."""
        unread = {name: str(label) for name, label in cell.unread.items()}
        seed, methods = self.settings.seed, self.loader.methods(cell)
        seeds = Seeds(identity.data_seed(seed, cell), identity.digest(seed, unread))
        own = {
            sample: self.loader.loaded(p, "draw", "truth.custom")
            for sample, p in cell.populations.items()
            if p.custom is not None
        }
        with under("truth.", cell):
            cell = with_intercepts(cell, seeds, tables)
            truths = truths_of(cell, seeds, own, tables)
        if self.settings.by:
            with under("by: ", cell):
                by = parse_expression(self.settings.by)
                for truth in truths.values():
                    check_columns(by, truth, labelled=True)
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
        procedures = {tuple(self.loader.methods(cell).procedures) for cell in grid}
        if len(procedures) > 1:
            raise InputError("procedures: only some cells have a model of your own, so list them.")
        most_rows = max(p.rows for cell in grid for p in cell.populations.values())
        limits.READINGS.check(settings.readings * most_rows, "rows")
        tables = self._tables()
        prepared = [self._prepare(cell, tables) for cell in grid]
        if self._untested:
            label, cause = next(iter(self._untested.items()))
            raise InputError(f"hypotheses.{label}: no model can test it. {cause}")
        counted = {"frequencies", "tests"} & set(settings.statistics)
        if counted and "categories" not in settings.model_fields_set:
            edges = suited_categories(self._some_truths(prepared, tables))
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
            block, seconds = block_plan(own.cell, sized, forecasts, layout.size, settings)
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
