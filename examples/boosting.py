"""scikit-learn's Poisson gradient boosting, as a model in a simcount study."""

from sklearn.ensemble import HistGradientBoostingRegressor

import simcount


class Boosting:
    def __init__(self, columns, **settings):
        self.columns = columns
        self.trees = HistGradientBoostingRegressor(loss="poisson", random_state=0, **settings)

    def fit(self, train):
        self.trees.fit(train[self.columns], train.y / train.exposure, sample_weight=train.exposure)
        return self

    def forecast(self, rows):
        return simcount.Forecast(mean=rows.exposure * self.trees.predict(rows[self.columns]))
