import numpy as np
import pandas as pd
import pytest

import simcount
from simcount import FitError, InputError


def table(rows=240, seed=0):
    """No rows have a = r with b = v."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.choice(list("pqr"), rows), "b": rng.choice(list("uvw"), rows)})
    frame = frame.assign(x=rng.normal(size=rows), y=rng.negative_binomial(3, 0.5, rows))
    return frame[(frame.a != "r") | (frame.b != "v")]


def fitted(formula, frame, *given, **options):
    with pytest.warns(UserWarning, match="has no rows at"):
        return simcount.fit(formula, frame, *given, **options)


@pytest.mark.parametrize("formula", ["y ~ a * b", "y ~ a / b", "y ~ 0 + a:b", "y ~ a:b"])
@pytest.mark.parametrize("reference", ["p", "r"])
def test_the_other_cells_get_their_own_means(formula, reference):
    frame = table().astype({"a": pd.CategoricalDtype(dict.fromkeys([reference, *"pqr"]))})
    found, means = (
        fitted(formula, frame, "poisson"),
        frame.groupby(["a", "b"], observed=True).y.mean(),
    )
    assert len(found.coef) == 8
    assert "no rows at 'r:v'" in repr(found) or "no rows at 'v:r'" in repr(found)
    np.testing.assert_allclose(found.predict(means.index.to_frame()).mean, means, rtol=1e-8)
    with pytest.raises(InputError, match=r"no forecast for row 1.*'(r:v|v:r)'"):
        found.predict({"a": ["p", "r"], "b": ["v", "v"]})


def test_the_interaction_is_tested_on_the_columns_that_are_left():
    frame = table()
    found, plain = fitted("y ~ a * b", frame, inference="profile"), simcount.fit("y ~ a + b", frame)
    assert found.test("a:b").df == 3
    assert found.test("a:b").statistic == pytest.approx(2 * (found.loglik - plain.loglik))


def test_empty_cells_in_other_kinds_of_term():
    frame = table().assign(treated=lambda f: 1 * (f.a == "r"), site=lambda f: f.index % 7)
    assert "treated:b[T.v]" not in fitted("y ~ treated * b", frame).coef
    assert len(fitted("y ~ a * b * x", frame).coef) == 16
    assert len(fitted("y ~ a * b + (1 | site)", frame).coef) == 8
    found = fitted("y ~ x", frame.assign(y=frame.y * (frame.index % 3 > 0)), hurdle="a * b")
    assert len(found.coef) == 2 + 8
    with pytest.raises(InputError, match="no forecast"):
        found.predict({"a": ["r"], "b": ["v"], "x": [0]})


def test_other_collinearity_is_still_an_error():
    with pytest.raises(FitError, match="collinear"):
        simcount.fit("y ~ a * b + x + I(2 * x)", table())


def test_a_check_goes_on_without_the_cell():
    result = simcount.check("y ~ a * b", table(), models=["poisson"], folds=2)
    assert result.rows_not_forecast.sum() == 0


def test_levels_without_events_are_named_with_a_remedy_that_works():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"zone": [f"z{k:02}" for k in range(60)] * 4, "y": rng.poisson(3, 240) + 1}
    )
    frame.loc[frame.zone < "z11", "y"] = 0
    with pytest.raises(FitError) as raised:
        simcount.fit("y ~ zone", frame)
    message = str(raised.value)
    assert raised.value.status == "separated"
    assert "11 levels of zone (44 rows): 'z00', 'z01'" in message and "and 3 more" in message
    assert "(1 | zone)" in message and "[T." not in message
    assert simcount.fit("y ~ (1 | zone)", frame).cluster_sd > 0


def test_a_small_design_names_its_term_too():
    frame = table()
    frame.loc[(frame.a == "q") & (frame.b == "w"), "y"] = 0
    with pytest.raises(FitError, match=r"a\[T.q\]:b\[T.w\].*1 cell of a:b .*'q:w'"):
        simcount.fit("y ~ a * b", frame[frame.b != "v"])
