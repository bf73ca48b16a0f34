"""A family is one class. This is the one that docs/architecture.md walks through."""

import math

import numpy as np
import pytest
from statsmodels.discrete.discrete_model import GeneralizedPoisson as Theirs

import simcount
from simcount.families import FAMILIES
from simcount.families.base import VARIANCE_RATIO, Family
from tests.support import assert_near, study


class GeneralizedPoisson(Family):
    name, title, parameter, power = "genpois", "Generalized Poisson", VARIANCE_RATIO, 1.0

    @staticmethod
    def log_pmf(count, mean, dispersion):
        root = math.sqrt(1 + dispersion)
        grown = mean + (root - 1) * count
        rest = count * math.log(root) + grown / root + math.lgamma(count + 1)
        return math.log(mean) + (count - 1) * math.log(grown) - rest


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "genpois", GeneralizedPoisson())


TRUTH = {"family": "genpois", "size": None, "variance_ratio": 2.5}
MODEL = {"family": "genpois", "formula": "x"}


def test_it_is_fitted_as_statsmodels_fits_it():
    rows = simcount.simulate(study(TRUTH, train={"rows": 400}))
    ours = simcount.fit("y ~ x", rows, "genpois")
    theirs = Theirs(rows.y, np.c_[np.ones(len(rows)), rows.x]).fit(method="newton", disp=0)
    np.testing.assert_allclose([*ours.coef, ours.variance_ratio**0.5 - 1], theirs.params, rtol=1e-5)
    np.testing.assert_allclose(ours.se, theirs.bse[:2], rtol=1e-4)
    assert ours.variance_ratio == pytest.approx(2.5, rel=0.2)


@pytest.mark.long
@pytest.mark.slow
def test_it_works_with_a_hurdle_under_every_procedure_and_statistic():
    refits = {kind: {"kind": kind, "refits": 20} for kind in ("bootstrap", "calibrated")}
    procedures = {kind: kind for kind in ("plugin", "integrated", "conformal")} | refits
    procedures["draws"] = {"kind": "draws", "draws": 50}
    models, groups = {"m": MODEL | {"hurdle": "1"}}, ["coverage", "totals", "scores", "tests"]
    changes = {"models": models, "procedures": procedures, "statistics": [*groups, "coefficients"]}
    result = simcount.run(study(TRUTH | {"hurdle": 0.3}, replications=12, **changes))
    assert result.forecasts_failed.sum() == 0
    assert (abs(result.coverage.sel(sample="test") - 0.96) < 0.04).all()
    assert (result.total_coverage.sel(procedure="integrated") > 0.7).all()
    assert (result.rejection_rate < 0.3).all()
    assert_near(result, "bias", 0)
