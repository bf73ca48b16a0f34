"""A user's fitted model, as studies and checks both see it."""

import copy
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simcount.analysis.protocols import as_forecast
from simcount.arrays import Floats
from simcount.data.columns import Columns
from simcount.data.design import INTERCEPT
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError

# As statsmodels and R name it.
_INTERCEPTS = ("const", "(Intercept)", "intercept")


def as_term(name: str, columns: Columns) -> str:
    """A coefficient's name, as a formula would spell it."""
    return INTERCEPT if name in _INTERCEPTS and name not in columns else name


@dataclass(frozen=True)
class OwnFit:
    """An attribute of the fit that is not of the documented form is the user's own business."""

    model: Any  # never fitted itself, since its `fit` may change it
    train: pd.DataFrame
    fitted: Any

    @classmethod
    def of(cls, model: Any, train: pd.DataFrame, working_copy: Any = None) -> OwnFit:
        """A `working_copy` of the model saves making one, but spoils its earlier fits."""
        if working_copy is None:
            working_copy = copy.deepcopy(model)
        return cls(model, train, working_copy.fit(train.copy()))

    def refit(self, train: pd.DataFrame) -> OwnFit:
        return self.of(self.model, train)

    def forecast(self, rows: pd.DataFrame) -> Forecast:
        return as_forecast(self.fitted.forecast(rows.copy()), len(rows))

    def _by_term(self, attribute: str) -> dict[str, float]:
        given: Any = getattr(self.fitted, attribute, None)
        pairs = given.items() if hasattr(given, "items") else ()
        return {str(name): float(value) for name, value in pairs if isinstance(value, numbers.Real)}

    @property
    def names(self) -> list[str]:
        return list(self._by_term("coef"))

    @property
    def has_cov(self) -> bool:
        cov = getattr(self.fitted, "cov", None)
        return isinstance(cov, pd.DataFrame) and cov.index.equals(cov.columns)

    def estimates(self, names: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        """These terms' coefficients, standard errors and covariance. What it lacks is NaN."""
        coef, se = (self._by_term(attribute) for attribute in ("coef", "se"))
        if any(value < 0 for value in se.values()):
            raise InputError(f"A standard error cannot be negative: {se}.")
        cov = np.full((len(names), len(names)), np.nan)
        if self.has_cov:
            named = self.fitted.cov.rename(index=str, columns=str)
            cov = named.reindex(index=names, columns=names).to_numpy(float)
        if (cov.diagonal() < 0).any():
            raise InputError(f"A variance cannot be negative: {cov.diagonal()}.")
        implied = zip(names, np.sqrt(cov.diagonal()), strict=True)
        errors = [se.get(name, from_cov) for name, from_cov in implied]
        return np.array([coef.get(name, np.nan) for name in names]), np.array(errors), cov
