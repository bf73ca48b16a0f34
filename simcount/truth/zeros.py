"""A truth's extra zeros, or its hurdle."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from simcount.arrays import Floats
from simcount.config.population import Population
from simcount.data.columns import Columns
from simcount.data.design import INTERCEPT
from simcount.errors import InputError
from simcount.families.law import ZeroPart
from simcount.truth.coefficients import TrueCoefficients


@dataclass(frozen=True)
class TrueZeros:
    kind: ZeroPart
    coefficients: TrueCoefficients  # of the log odds

    @classmethod
    def of(cls, population: Population, example: Columns) -> TrueZeros | None:
        kind: ZeroPart = "zero_inflation" if population.hurdle is None else "hurdle"
        given = getattr(population, kind)
        if kind == "zero_inflation" and not given:
            return None
        if not isinstance(given, dict):
            given = {INTERCEPT: float(logit(given))}
        return cls(kind, TrueCoefficients(given, example, key=kind))

    def log_odds(self, columns: Columns, shape: tuple[int, int]) -> Floats:
        log_odds = self.coefficients.predictor(columns, shape)
        if np.isnan(log_odds).any():
            raise InputError(f"{self.kind}: a true term is undefined for some simulated rows.")
        return log_odds
