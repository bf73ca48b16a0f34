"""Formulas drawn at random mean what they mean in R and in patsy."""

import random

import numpy as np
import pandas as pd
import patsy
import pytest

import simcount
from simcount import FitError, InputError
from simcount.data.design import Design
from simcount.data.formula import parse_formula
from simcount.data.frames import read_columns
from tests.support import REFERENCE

ROWS = pd.read_csv(REFERENCE / "formulas" / "rows.csv")
TRAIN, NEW = ROWS[:-3], ROWS[-3:]
IN_R = pd.read_csv(REFERENCE / "formulas" / "answers.csv")
PATSY_FORMS = [
    ["x", "cr(x, df=3)", "cr(x, df=4, constraints='center')", "center(x)", "bs(x, df=4)"],
    ["z", "cr(z, df=3)", "standardize(z, center=False)", "standardize(z, rescale=False)"],
    ["g", "C(g, Treatment('q'))", "C(g, levels=['r', 'q', 'p'])", "I(g == h)"],
    ["C(k)", "C(k, Treatment(2))", "I(k > 1)"],
]


@pytest.mark.parametrize("part", range(4))
def test_forecasts_match_r(part):
    for formula, status, *logs in IN_R[part::4].itertuples(index=False):
        try:
            mean = simcount.fit(formula, TRAIN, "poisson").predict(NEW, "plugin").mean
        except FitError as error:
            # R drops a collinear column, where simcount names it.
            assert (error.status, status) == ("rank_deficient", "aliased"), formula
        except InputError as error:
            assert status == "empty" or "are taken out" in str(error), formula
        else:
            assert np.log(mean) == pytest.approx(logs, abs=1e-5, rel=1e-5), formula


def ours(formula):
    parsed = parse_formula(formula)
    columns = read_columns(TRAIN, parsed.covariates)
    return Design.plan(parsed, columns).matrix(columns, (1, len(TRAIN)), {})[0].T


@pytest.mark.parametrize("seed", range(40))
def test_designs_span_what_patsys_do(seed):
    rng = random.Random(seed)
    forms = [rng.choice(own) for own in PATSY_FORMS]
    terms = [rng.choice(":*/").join(rng.sample(forms, rng.randint(1, 3))) for _ in range(2)]
    formula = " + ".join([rng.choice("01"), *terms])
    designs = [ours(formula), np.asarray(patsy.dmatrix(formula, TRAIN))]
    assert len({np.linalg.matrix_rank(x) for x in (*designs, np.hstack(designs))}) == 1, formula


def test_natural_splines_have_rs_columns():
    # R: predict(ns(0:10, df=3), c(2, 12))
    parsed, learnt = parse_formula("0 + ns(x, df=3)"), {}
    design = Design.plan(parsed, training := {"x": np.arange(11.0)[None]})
    design.matrix(training, (1, 11), learnt)
    found = design.matrix({"x": np.array([[2.0, 12.0]])}, (1, 2), learnt)[0].T
    assert found.ravel() == pytest.approx(
        [-0.10044386, 0.40933159, -0.27288773, -0.78571429, 0.55714286, 1.22857143], abs=1e-7
    )
