"""From a user's data frame to the rows that a model can use, with every refusal named."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from simcount.arrays import Floats, Ints
from simcount.config.models import ModelOptions
from simcount.data.columns import Column, Columns, Labels, stacked, take
from simcount.data.design import ZERO, Design
from simcount.data.expressions import Learnt
from simcount.data.formula import Formula, parse_formula
from simcount.data.frames import (
    as_trained,
    is_missing,
    read_columns,
    refuse_bad_counts,
    refuse_dates_as_text,
    refuse_rows,
    row_name,
)
from simcount.data.strata import with_gaps_labelled
from simcount.data.zero_formula import with_zero_part
from simcount.errors import InputError, counted, listing, suggestion
from simcount.models.encoding import rows_of, terms_not_finite, with_zero_columns
from simcount.models.rows import Rows

# The name under which an exposure that was given as numbers travels.
GIVEN_EXPOSURE = "exposure="


def _numeric(column: Any, name: str) -> Floats:
    if isinstance(column, Labels):
        raise InputError(
            f"{name} must hold numbers, but it holds labels: {listing(column.levels, 5)}."
        )
    # A copy, since a fit must not change when its frame does.
    return np.array(column, np.float64)


def _read_like(
    frame: pd.DataFrame,
    names: Collection[str],
    labels: Collection[str],
    trained: Mapping[str, tuple[str, ...]],
) -> dict[str, Column]:
    return {
        name: as_trained(column, trained[name], name) if name in trained else column
        for name, column in read_columns(frame, names, labels).items()
    }


@dataclass(frozen=True)
class Observed:
    """Checked rows, as a batch of one."""

    columns: Columns
    index: pd.Index
    exposure: Floats
    y: Floats
    missing: dict[str, int] = field(default_factory=dict)  # rows left out, by column at fault
    unexposed: int = 0  # rows left out because they have no exposure

    def __len__(self) -> int:
        return len(self.index)

    def subset(self, rows: Ints) -> Observed:
        if len(rows) == len(self) and (np.diff(rows) > 0).all():
            return self
        at = np.s_[:, rows]
        return replace(
            self,
            columns=take(self.columns, at),
            index=self.index[rows],
            exposure=self.exposure[at],
            y=self.y[at],
        )

    def followed_by(self, test: Observed) -> Observed:
        for name, column in self.columns.items():
            if not isinstance(column, Labels) and isinstance(other := test.columns[name], Labels):
                raise InputError(
                    f"{name!r} holds numbers in the training rows, "
                    f"but {listing(other.levels, 3)} in the test rows."
                )
        names = (
            side.index.to_flat_index().map(str) + f" of {side.index.name or unnamed}"
            for side, unnamed in ((self, "the training rows"), (test, "the test rows"))
        )
        return Observed(
            {name: stacked(column, test.columns[name]) for name, column in self.columns.items()},
            pd.Index(np.concatenate(list(names))),
            np.hstack([self.exposure, test.exposure]),
            np.hstack([self.y, test.y]),
            Counter(self.missing) + Counter(test.missing),
            self.unexposed + test.unexposed,
        )

    @property
    def labelled(self) -> dict[str, tuple[str, ...]]:
        """The columns of labels, with their levels."""
        return {name: own.levels for name, own in self.columns.items() if isinstance(own, Labels)}

    def missing_note(self) -> str:
        where = ", ".join(f"{count:,} in {name!r}" for name, count in self.missing.items())
        rows = counted(sum(self.missing.values()), "row")
        return f"Left out {rows} with missing values ({where})."

    def notes(self) -> Iterator[str]:
        """On all the rows that were left out."""
        if self.missing:
            yield self.missing_note()
        if self.unexposed:
            yield f"Left out {counted(self.unexposed, 'row')} with no exposure and no count."


@dataclass(frozen=True)
class Roles:
    """What each column is for."""

    formula: Formula
    exposure: str | None = None
    cluster: str | None = None
    variants: tuple[Formula, ...] = ()  # the formula with each model's zero part

    @classmethod
    def parse(
        cls,
        formula: str,
        available: Collection[Any],
        exposure: str | None,
        cluster: str | None,
        others: Collection[str | None] = (),
        is_boolean: Callable[[str], bool] = lambda name: False,
        models: Collection[ModelOptions] = (),
    ) -> Roles:
        """A `.` in the formula stands for the available columns that have no other role."""
        names = [str(name) for name in available if name]
        taken = exposure, cluster, *others
        parsed = parse_formula(formula, names, taken, is_boolean)
        variants = tuple(
            with_zero_part(parsed, key, getattr(model, key), names, taken, is_boolean)
            if (key := model.zero_part)
            else parsed
            for model in models
        )
        if absent := [n for one in (parsed, *variants) for n in one.removed if n not in names]:
            name = absent[0]
            raise InputError(f"There is no column {name!r} to take out. {suggestion(name, names)}")
        if parsed.outcome is None or not parsed.outcome.variables:
            raise InputError(f"The formula {formula!r} needs an outcome, as in 'count ~ x'.")
        if any(exposure in offset.variables for offset in parsed.offsets):
            raise InputError(
                f"{exposure!r} is both the exposure and in an offset. Give it only once."
            )
        if parsed.outcome.key in (*parsed.factors, exposure):
            raise InputError(
                f"{parsed.outcome.text!r} is the outcome, so it cannot also be a term or the "
                "exposure: a new row's forecast would need its own count."
            )
        if parsed.grouping and cluster not in (None, parsed.grouping):
            raise InputError(
                f"cluster = {cluster!r} is not supported together with a random intercept for "
                f"another column, {parsed.grouping!r}."
            )
        return cls(parsed, exposure, cluster or parsed.grouping, variants)

    @property
    def covariates(self) -> list[str]:
        names = (name for one in (self.formula, *self.variants) for name in one.covariates)
        return list(dict.fromkeys(names))

    @property
    def predictors(self) -> list[str]:
        return [*self.covariates, *filter(None, [self.exposure])]

    @property
    def names(self) -> list[str]:
        assert self.formula.outcome
        return list(
            dict.fromkeys(
                [*self.formula.outcome.variables, *self.predictors, *filter(None, [self.cluster])]
            )
        )

    @property
    def labels(self) -> set[str]:
        declared = (name for one in (self.formula, *self.variants) for name in one.declared_labels)
        return {*declared, *filter(None, [self.cluster])}

    def _exposure(self, columns: Columns, index: pd.Index) -> Floats:
        for name, column in columns.items():
            if not isinstance(column, Labels):
                refuse_rows(np.isinf(column[0]), column, index, repr(name), "values must be finite")
        given = np.ones((1, len(index)))
        if self.exposure:
            given = _numeric(columns[self.exposure], f"The exposure {self.exposure!r}")
            refuse_rows(
                given[0] < 0, given, index, repr(self.exposure), "an exposure cannot be negative"
            )
        exposure = self.formula.exposure(columns, given)
        if self.formula.offsets:
            name = " + ".join(f"offset({offset.text})" for offset in self.formula.offsets)
            cause = "an offset is the log of an exposure, which must be finite and not negative"
            refuse_rows(~np.isfinite(exposure[0]), exposure, index, f"exp({name})", cause)
        return exposure

    def for_fitting(
        self,
        frame: pd.DataFrame,
        also: Collection[str] = (),
        by: Collection[str] = (),
        trained: Mapping[str, tuple[str, ...]] | None = None,
    ) -> Observed:
        """The rows that are complete, in `also` too, and have some exposure. `by` may have gaps.

        For held-out rows, `trained` gives the levels of the training rows' columns of labels.
        """
        outcome, index = self.formula.outcome, frame.index
        assert outcome
        needed = dict.fromkeys([*self.names, *also])
        trained = trained or {}
        labels = {*self.labels, *trained, *(set(also) - set(self.covariates))}
        columns = _read_like(frame, needed, labels, trained)
        parts = [self.formula, *filter(None, (one.zero for one in self.variants))]
        for name in columns.keys() & {key for part in parts for key in part.factors}:
            if name not in labels and frame[name].dtype != "category":
                refuse_dates_as_text(columns[name], name)
        incomplete, missing = np.zeros(len(frame), bool), {}
        for name, column in columns.items():
            if (gaps := is_missing(column) & ~incomplete).any():
                missing[name], incomplete = int(gaps.sum()), incomplete | gaps
        for name in (name for name in by if name not in columns):
            columns[name] = with_gaps_labelled(_read_like(frame, [name], [name], trained)[name])
        if missing:
            columns, index = take(columns, np.s_[:, ~incomplete]), index[~incomplete]
        exposure = self._exposure(columns, index)
        y = _numeric(outcome.evaluate(columns), f"The outcome {outcome.text!r}")
        refuse_bad_counts(y[0], index, repr(outcome.text))
        cause = "a positive count is impossible with an exposure of 0"
        refuse_rows((y[0] > 0) & (exposure[0] == 0), y, index, repr(outcome.text), cause)
        exposed = np.flatnonzero(exposure[0] > 0)
        observed = Observed(columns, index, exposure, y, missing, len(index) - len(exposed))
        if len(exposed) == 0:
            raise InputError(
                f"There are no rows to fit. {observed.missing_note() if missing else ''}".strip()
            )
        return observed.subset(exposed)

    def for_forecasting(
        self, frame: pd.DataFrame, trained: Mapping[str, tuple[str, ...]]
    ) -> Observed:
        """Every row, so that forecasts line up with the frame. The cluster is optional."""
        if self.exposure and self.exposure not in frame.columns:
            fix = (
                "Pass exposure= here too"
                if self.exposure == GIVEN_EXPOSURE
                else f"Add the column {self.exposure!r}"
            )
            raise InputError(f"The fit used an exposure, and the new rows have none. {fix}.")
        names = (
            [*self.predictors, self.cluster] if self.cluster in frame.columns else self.predictors
        )
        labels = {*self.labels, *trained}
        columns = _read_like(frame, dict.fromkeys(map(str, names)), labels, trained)
        for name, column in columns.items():
            if (missing := is_missing(column)).any():
                position = int(missing.argmax())
                raise InputError(
                    f"{name!r} is missing in {row_name(frame.index, position)}, so it cannot "
                    "be forecast. Fill it in, or drop the row."
                )
            if name not in labels and isinstance(column, Labels) and len(frame):
                raise InputError(
                    f"{name!r} should hold numbers, not {listing(column.present(), 3)}."
                )
        exposure = self._exposure(columns, frame.index)
        return Observed(columns, frame.index, exposure, np.zeros(exposure.shape))


def _refuse_terms_not_finite(design: Design, x: Floats, index: pd.Index, prefix: str = "") -> None:
    cause = "a term must be finite (the log of 0 or of a negative number is not)"
    for name, values in terms_not_finite(design, x):
        refuse_rows(~np.isfinite(values[0]), values, index, prefix + name, cause)


def _refuse_zero_part_not_finite(zero: Design, rows: Rows, index: pd.Index) -> None:
    if (offset := rows.zero_offset) is not None:
        name, cause = "The zero part's offset", "it must be finite"
        refuse_rows(~np.isfinite(offset[0]), offset, index, name, cause)
    assert rows.z is not None
    _refuse_terms_not_finite(zero, rows.z, index, ZERO)


def with_zero_design(rows: Rows, zero: Design, learnt: Learnt, observed: Observed) -> Rows:
    rows = with_zero_columns(rows, zero, learnt, observed.columns)
    _refuse_zero_part_not_finite(zero, rows, observed.index)
    return rows


def encode(design: Design, learnt: Learnt, observed: Observed, cluster: str | None) -> Rows:
    """An empty `learnt` learns from these rows."""
    rows = rows_of(design, learnt, observed.columns, observed.exposure, cluster)
    _refuse_terms_not_finite(design, rows.x, observed.index)
    if design.zero:
        _refuse_zero_part_not_finite(design.zero, rows, observed.index)
    return rows
