"""What users' own models, procedures and truths must provide."""

import importlib
import inspect
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from simcount.distributions.forecast import Forecast
from simcount.distributions.foreign import CountDistribution
from simcount.errors import InputError

if TYPE_CHECKING:
    from simcount.analysis.fit import Fit

# A library that calls sys.exit costs only that fit too. Ctrl-C still stops everything.
THEIR_FAULTS = (Exception, SystemExit)


class FittedModel(Protocol):
    """It may also have `coef` and `se`, mappings by term, and `cov`, a frame by term both ways."""

    def forecast(self, rows: pd.DataFrame) -> Forecast | CountDistribution:
        """One distribution for each row. The rows have no `y`."""


class Model(Protocol):
    def fit(self, train: pd.DataFrame) -> FittedModel:
        """`train` has the covariates, `exposure`, and the counts as `y`."""


class Procedure(Protocol):
    def forecast(
        self, fit: Fit, rows: pd.DataFrame, rng: np.random.Generator
    ) -> Forecast | CountDistribution:
        """One distribution for each row, from a fit of one of simcount's own models."""


class Truth(Protocol):
    """It may also have `distribution(rows)`, giving what a model's `forecast` gives, for the
    statistics that need the true distribution."""

    def draw(self, rng: np.random.Generator, rows: int, sample: str) -> pd.DataFrame:
        """Covariates, the counts as `y`, and optionally `exposure`. `sample` is train or test."""


def describe_failure(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:500]


def as_forecast(answer: Any, rows: int) -> Forecast:
    if isinstance(answer, CountDistribution) and callable(answer.mean):
        answer = Forecast.from_distribution(answer)
    if not isinstance(answer, Forecast):
        raise InputError(
            f"Expected a Forecast or a frozen scipy distribution, not {type(answer).__name__}."
        )
    if answer.shape != (rows,):
        raise InputError(f"Expected a forecast of {rows} rows, not one of shape {answer.shape}.")
    return answer


def load(piece: Any, options: dict[str, Any], method: str, allow_code: bool) -> Any:
    """The object that a config gives or names. A class is called with the options."""
    if isinstance(name := piece, str):
        if not allow_code:
            raise InputError(
                f"{name!r} names Python code, which loading would run. If you trust it, pass "
                "--allow-code (in Python, allow_code=True)."
            )
        module, _, attribute = name.partition(":")
        try:
            piece = getattr(importlib.import_module(module), attribute)
        except Exception as error:
            raise InputError(f"Cannot load {name!r} as module:name: {error!r}.") from error
    if inspect.isclass(piece):
        try:
            piece = piece(**options)
        except Exception as error:
            raise InputError(
                f"Cannot make {name!r} with the options {options}: {error!r}."
            ) from error
    elif options:
        raise InputError(f"{name!r} is not a class, so it takes no options.")
    if not callable(getattr(piece, method, None)):
        raise InputError(f"{name!r} has no method {method!r}.")
    return piece
