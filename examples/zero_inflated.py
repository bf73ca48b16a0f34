"""statsmodels' zero-inflated Poisson model, as a model in a simcount study."""

from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from statsmodels.distributions import zipoisson


@dataclass
class ZeroInflatedPoisson:
    columns: list[str]

    def design(self, rows):
        return np.c_[np.ones(len(rows)), rows[self.columns]]

    def fit(self, train):
        model = sm.ZeroInflatedPoisson(train.y.values, self.design(train), exposure=train.exposure)
        self.params = model.fit(disp=0, maxiter=200, skip_hessian=True).params
        return self

    def forecast(self, rows):
        mean = rows.exposure.values * np.exp(self.design(rows) @ self.params[1:])
        return zipoisson(mean, 1 / (1 + np.exp(-self.params[0])))
