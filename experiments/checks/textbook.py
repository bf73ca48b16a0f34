"""The usual test for each fault, by one who knows what to look for."""

import numpy as np
from faults import FORMULA
from scipy.special import chdtr, ndtr

import simcount

TERMS = {
    "curvature": "I(x^2)",
    "interaction": "x:z",
    "exposure": "log(years)",
    "level": "region",
    "drift": "day",
}


def textbook_p_value(data, kind, family):
    def fit(formula):
        return simcount.fit(formula, data, family, exposure="years", inference="profile")

    if kind in TERMS:
        return fit(f"{FORMULA} + {TERMS[kind]}").test(TERMS[kind]).p
    forecast, y = fit(FORMULA).predict(procedure="plugin"), data.y.to_numpy()
    mean, pearson = forecast.mean, (y - forecast.mean) / np.sqrt(forecast.variance)
    if kind == "serial":
        return ndtr(-np.corrcoef(pearson[1:], pearson[:-1])[0, 1] * np.sqrt(len(y)))
    if kind == "overdispersion":
        return ndtr(-((y - mean) ** 2 - y).sum() / np.sqrt(2 * mean @ mean))
    if kind == "underdispersion":
        return chdtr(len(y) - 5, pearson @ pearson)
    if kind == "zeros":
        return ndtr(-((y == 0) * np.exp(mean) - 1).sum() / np.sqrt((np.expm1(mean) - mean).sum()))
    return np.nan
