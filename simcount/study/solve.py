"""The value of a setting at which a statistic meets a target."""

import itertools
import math
import numbers
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm
lazy from distributed import Client

from simcount.config.grid import axes, find_label
from simcount.config.schema import checked, plain
from simcount.config.settings import Settings
from simcount.errors import InputError, listing, refuse_unknown, suggestion
from simcount.results.summary import Layout, Series
from simcount.results.views import is_yes_or_no
from simcount.statistics import STATISTICS
from simcount.study.crossing import Estimate, Search
from simcount.study.plan import Plan
from simcount.study.planner import plan_study
from simcount.study.progress import Progress
from simcount.study.run import thread_count, work_through
from simcount.study.sources import Source, Study, open_study

_MOST_REPLICATES = 10_000_000
_FEWEST_USED = 10


@dataclass(frozen=True)
class Solution:
    """Where the statistic meets the target, with a 95% interval for its Monte Carlo error."""

    setting: str
    statistic: str
    target: float
    # Between whole numbers if the setting must be one, since the curve passes between them.
    value: float
    lower: float
    upper: float
    replications: int  # in all
    left_out: float  # the share of those nearest the answer that gave the statistic no value

    def __str__(self) -> str:
        text = (
            f"{self.statistic} is {self.target:g} at {self.setting} = {_rounded(self.value)} (95% "
            f"interval {_rounded(self.lower)} to {_rounded(self.upper)}), from "
            f"{self.replications:,} replicates."
        )
        if self.left_out:
            text += f" There {100 * self.left_out:.2g}% gave no value, and were left out."
        return text


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _narrowed(source: Source, setting: str, statistic: str, at: Mapping[str, Any]) -> Source:
    """The study with only the cell, model, procedure and level that are asked about."""
    settings = checked(Settings, source.config)
    vary = {}
    for name, axis in axes(settings.vary).items():
        if name != setting:
            label = find_label(name, list(axis), at)
            vary[name] = {label: axis[label]}
    changes: dict[str, Any] = {"vary": vary, "exclude": [], "precision": {}}
    changes["keep_replicates"] = False
    for dim in ("model", "procedure"):
        if dim in at and (given := getattr(settings, f"{dim}s")):
            label = find_label(dim, list(given), at)
            changes[f"{dim}s"] = {label: given[label]}
    name = statistic.removesuffix("_median").removesuffix("_gap")
    if name in STATISTICS:
        changes |= {"statistics": [STATISTICS[name].group], "own_statistics": {}}
        if STATISTICS[name].group != "hypotheses":
            changes["hypotheses"] = {}
    if at.get("sample", "test") == "test" and not statistic.endswith("_gap"):
        changes["samples"] = ["test"]
    return source._replace(config=source.config | plain(changes))


class _Experiment:
    """Measures one figure of a study, at any value of the setting, on new replicates each time."""

    def __init__(
        self, source: Source, setting: str, statistic: str, at: Mapping[str, Any], allow_code: bool
    ) -> None:
        self._source = _narrowed(source, setting, statistic, at)
        self._setting, self._statistic, self._at = setting, statistic, {"sample": "test", **at}
        self._asked, self._allow_code, self._runs = set(at), allow_code, itertools.count()
        self.left_out: dict[float, float] = {}

    def _series(self, plan: Plan) -> Series:
        variables = plan.recipe.layout.variables
        if self._statistic not in variables:
            known = [*variables, *STATISTICS]
            raise InputError(
                f"The study has no statistic {self._statistic!r}. "
                f"{suggestion(self._statistic, set(known) - {self._statistic})}"
            )
        return variables[self._statistic]

    def _position(self, plan: Plan) -> int:
        """Of the selected figure, among all the statistic's."""
        dims, coordinates = self._series(plan).dims, plan.recipe.layout.coordinates
        choices = [*dims, *(name for name in plan.axes if name != self._setting)]
        refuse_unknown(sorted(self._asked), choices, f"{self._statistic} cannot be selected by")
        position = 0
        for dim in dims:
            labels = coordinates[dim]
            position = position * len(labels) + labels.index(find_label(dim, labels, self._at))
        return position

    def plan(self, value: float, replications: int = 1) -> Plan:
        config = self._source.config
        config = config | {"vary": config["vary"] | {self._setting: [value]}}
        plan = plan_study(self._source._replace(config=config), replications, self._allow_code)
        (own,) = plan.cells
        if self._setting in own.cell.unread:
            raise InputError(f"Nothing in the study depends on ${self._setting}.")
        self._position(plan)
        statistic, test = self._series(plan).source, own.cell.populations["test"]
        if statistic.of_coefficients and not (test.custom or test.table):
            # Only the training rows matter.
            populations = own.cell.populations | {"test": test.model_copy(update={"rows": 1})}
            own = replace(own, cell=replace(own.cell, populations=populations))
        layout = Layout([statistic], plan.recipe.layout.coordinates)
        return replace(plan, recipe=replace(plan.recipe, layout=layout), cells=[own])

    def needs_whole_numbers(self, low: float, high: float) -> bool:
        try:
            self.plan(low + (high - low) / math.pi)
        except InputError:
            return low == round(low) and high == round(high)
        return False

    def measure(
        self, value: float, replications: int, workers: int, client: Client | None
    ) -> Estimate:
        plan = self.plan(value, replications)
        (own,) = plan.cells
        seeds = own.seeds._replace(data=f"{own.seeds.data} run {next(self._runs)}")
        plan = replace(plan, cells=[replace(own, seeds=seeds)])
        work_through(plan, progress := Progress(plan, None), workers, client)
        series, position = self._series(plan), self._position(plan)
        figures = progress.collector.figures(series)
        names = self._statistic, f"{self._statistic}_mcse", f"{series.name}_n"
        figure, error, used = (figures[name][0][0, position].item() for name in names)
        if used < _FEWEST_USED or not math.isfinite(error):
            causes = [message for _, message in progress.collector.messages.values()]
            raise InputError(
                f"At {self._setting} = {value:g}, {self._statistic} has a value in {used} of "
                f"{replications} replicates, and no usable error. Move the bounds, or select a "
                f"figure that exists. {' '.join(causes[:1])}".rstrip()
            )
        self.left_out[value] = 1 - used / replications
        return Estimate(figure, error, used if is_yes_or_no(figure, error, used) else 0)


def _finite(*values: Any) -> bool:
    return all(isinstance(value, numbers.Real) and math.isfinite(value) for value in values)


def _checked_bounds(between: Any) -> tuple[float, float]:
    bounds = list(between) if np.iterable(between) else []
    if not (len(bounds) == 2 and _finite(*bounds) and bounds[0] < bounds[1]):
        raise InputError(f"between must be two finite numbers, the lower first, not {between!r}.")
    low, high = (int(bound) if bound == int(bound) else float(bound) for bound in bounds)
    return low, high


def solve(
    study: Study,
    setting: str,
    statistic: str,
    target: float,
    /,
    *,
    between: Sequence[float],
    at: Mapping[str, Any] | None = None,
    tolerance: float = 0.02,
    workers: int | None = None,
    client: Client | None = None,
    progress: bool | None = None,
    allow_code: bool = False,
    **selection: Any,
) -> Solution:
    """The value of `"$setting"`, between two bounds, at which a statistic meets a target.

    Keywords, or `at`, select one figure as `.sel` does, with `sample="test"` by default. The
    statistic must cross the target once. The search runs until its 95% interval is within
    `tolerance` of the answer either way, whatever `replications` says. It is repeatable, and does
    not depend on `workers` or a dask `client`.

    >>> study = {
    ...     "truth": {"coefficients": {"Intercept": "log(4)"}}, "train": {"rows": "$n"},
    ...     "models": {"poisson": {"family": "poisson", "formula": "1"}},
    ... }
    >>> round(solve(study, "n", "model_se", 0.1, between=(5, 500)).value)  # 1 / sqrt(4 n)
    25
    """
    bounds, workers = _checked_bounds(between), thread_count(workers)
    if not _finite(target):
        raise InputError(f"The target must be a finite number, not {target!r}.")
    if not (_finite(tolerance) and 0 < tolerance < 1):
        raise InputError(f"tolerance is a share of the answer, such as 0.02, not {tolerance!r}.")
    if not (isinstance(setting, str) and isinstance(statistic, str)):
        raise InputError(
            f"The setting and statistic are names, not {listing([setting, statistic])}."
        )
    setting, selection = setting.removeprefix("$"), {**(at or {}), **selection}
    experiment = _Experiment(open_study(study), setting, statistic, selection, allow_code)
    for bound in bounds:
        experiment.plan(bound)
    shown = sys.stderr.isatty() if progress is None else progress
    with tqdm(unit=" replicates", unit_scale=True, disable=not shown) as bar:

        def measure(value: float, replications: int) -> Estimate:
            bar.set_postfix_str(f"{setting} = {value:.4g}", refresh=False)
            found = experiment.measure(value, replications, workers, client)
            bar.update(replications)
            return found

        whole, names = experiment.needs_whole_numbers(*bounds), (setting, statistic)
        search = Search(measure, target, bounds, whole, tolerance, _MOST_REPLICATES, names)
        found = search.run()
    if search.replicates >= _MOST_REPLICATES:
        cause = (
            f"{statistic} changes so little with {setting} that {search.replicates:,} replicates"
        )
        if not bounds[0] <= found.value <= bounds[1]:
            raise InputError(f"{cause} did not find where it is {target:g}.")
        warnings.warn(f"{cause} did not narrow the interval to {tolerance:.1%}.", stacklevel=2)
    nearest = min(experiment.left_out, key=lambda value: abs(value - found.value))
    value, lower, upper = map(float, found)
    return Solution(
        setting,
        statistic,
        target,
        value,
        lower,
        upper,
        search.replicates,
        experiment.left_out[nearest],
    )
