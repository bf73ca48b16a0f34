import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import interpolate

import simcount
from simcount import InputError
from tests.support import claims

DATA = claims().assign(sex=lambda d: np.where(d.policy % 2, "f", "m"), band=lambda d: d.policy % 3)
DATA["urban"] = DATA.policy % 5 < 2
NEW = DATA.query("30 < age < 55").head(20)


def means(formula, data=DATA, new=NEW):
    return simcount.fit(f"n ~ {formula}", data, "poisson").predict(new, "plugin").mean


@pytest.mark.parametrize(
    "formula",
    [
        "age * region",
        "region * sex",
        "region:sex",
        "0 + region + sex",
        "region:sex:age - 1",
        "age + age:region",
        "region / age",
        "(age + region + sex)**2",
        "np.log(age) + I(age**2)",
        "C(band) + I(age > 40)",
        "I(age > 40):region",
        "I(age > 40) * region + I(age > 50):years",
        "0 + urban",
        "C(region, Treatment)",
        "urban:region + age",
        "C(region, Treatment('south')):age",
        "center(age) + standardize(years)",
        "bs(age, df=6)",
        "bs(age, knots=[40, 50], degree=2):sex",
        "cr(age, df=4, constraints='center')",
        "cr(age, df=4) - 1",
        "0 + cr(age, df=4):sex",
        "0 + cr(age, df=3):years",
        "0 + cr(age, df=3, constraints='center'):sex",
        "0 + standardize(age, center=False)",
    ],
)
def test_forecasts_match_statsmodels(formula):
    theirs = smf.glm(f"n ~ {formula}", DATA, family=sm.families.Poisson()).fit(tol=1e-12)
    np.testing.assert_allclose(means(formula), theirs.predict(NEW), rtol=1e-6)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("I(age^2)", "I(age**2)"),
        ("I((age + 1)^2 * 3 - age)", "I(3 * (age + 1)**2 - age)"),
        ("(age + sex)^2", "age * sex"),
        ("poly(age, 3)", "age + I(age**2) + I(age**3)"),
        ("poly(age, degree=2, raw=TRUE)", "age + I(age**2)"),
        ("as.factor(band)", "C(band)"),
        ("relevel(region, ref='north')", "region"),
        ("I(region == 'north') + I(region in ['south'])", "region"),
        ("scale(age)", "age"),
        ("age %in% sex", "age:sex"),
        ("I(region %in% c('east', 'south'))", "I(region != 'north')"),
        (
            "I(age > 35 & years < 2.5 | !(band == 1))",
            "I(((age > 35) and (years < 2.5)) or band != 1)",
        ),
        ("(. - policy - band - sex - urban)^2", "(age + region + years)**2"),
        ("sin(2 * pi * years)", "sin(6.283185307179586 * years)"),
    ],
)
def test_r_spellings(typed, meant):
    np.testing.assert_allclose(means(typed), means(meant), rtol=1e-7)


def test_a_natural_spline_spans_scipys():
    knots = np.quantile(DATA.age, [0, 1 / 3, 2 / 3, 1])
    basis = interpolate.CubicSpline(knots, np.eye(4), bc_type="natural")
    theirs = sm.GLM(DATA.n, basis(DATA.age), sm.families.Poisson()).fit(tol=1e-12)
    np.testing.assert_allclose(means("ns(age, df=3)"), theirs.predict(basis(NEW.age)), rtol=1e-7)


def test_b_splines_continue_their_end_polynomials():
    far = NEW.assign(age=np.linspace(-10, 110, len(NEW)))
    np.testing.assert_allclose(means("bs(age)", new=far), means("poly(age, 3)", new=far), rtol=1e-6)


def test_transforms_keep_their_training_state():
    formula = "poly(age, 2) + bs(years, df=5) + region"
    np.testing.assert_allclose(means(formula, new=DATA.iloc[[7]]), means(formula, new=DATA)[7])


def test_names_are_as_typed():
    fit = simcount.fit("n ~ I(age^2) + region + sex:years", DATA)
    assert list(fit.coef.index) == [
        "Intercept",
        "I(age^2)",
        "region[T.north]",
        "region[T.south]",
        "sex[f]:years",
        "sex[m]:years",
    ]


@pytest.mark.parametrize(
    "name", ["`age in years`", "Q('age in years')", "log(`age in years`)", "log(my.age)", "`a^b`"]
)
def test_awkward_column_names(name):
    data = DATA.assign(**{"age in years": DATA.age, "my.age": DATA.age, "a^b": DATA.age})
    np.testing.assert_allclose(
        means(name, data, data), means("log(age)" if "log" in name else "age", data, data)
    )


def test_a_column_named_pi_is_not_the_constant():
    data = DATA.assign(pi=DATA.years)
    np.testing.assert_allclose(
        means("offset(log(pi))", data, data), means("offset(log(years))", data, data)
    )


def test_long_identifiers_stay_apart():
    data = DATA.assign(shop=10**17 + DATA.band)
    np.testing.assert_allclose(means("C(shop)", data, data), means("C(band)", data, data))


def test_an_offset_is_an_exposure():
    by_exposure = simcount.fit("n ~ age", DATA, "poisson", exposure="years").predict(NEW).mean
    np.testing.assert_allclose(means("age + offset(log(years))"), by_exposure)


@pytest.mark.parametrize(
    "attack",
    [
        "I(__import__('pathlib').Path('{path}').touch())",
        "open('{path}', 'w')",
        "np.save('{path}', age)",
        "I(age.tofile('{path}'))",
        "I([open('{path}', 'w') for _ in age])",
        "{{(lambda: open('{path}', 'w'))()}}",
        "I(age.__class__)",
        "log(age, out=age)",
    ],
)
def test_a_formula_cannot_run_code(attack, tmp_path):
    with pytest.raises(InputError):
        means(attack.format(path=tmp_path / "mark"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("agee", "Did you mean 'age'"),
        ("age +", "Cannot read"),
        ("lg(age)", "Did you mean 'log'"),
        ("log(region)", "arithmetic on labels"),
        ("log(age - 40)", "must be finite"),
        ("poly(age, 1e9)", "limit"),
        ("log(poly(age, 2))", "must stand alone"),
        ("log(years, 2)", "takes 1 plain argument"),
        ("age | region", "random intercept in brackets"),
        ("I(9**9**9**9 * age)", "must be finite"),
        ("relevel(factor(band), ref=2)", 'a position. For the level, write "2"'),
        ("factor(band, levels=c(0, 1))", "leave out '2'"),
        ("age - offset(years)", "added on its own"),
        (". - polcy", "no column 'polcy' to take out"),
        ("age + -age", "write - alone"),
        ("age * (sex - 1)", "a term of its own"),
        ("age:I(age)", "meets itself"),
        ("(age - age) * sex", "are taken out"),
        ("poly(age, years)", "takes one column"),
        ("I(region == c('east', 'north'))", "several values"),
        ("I(region == TRUE)", "only with labels"),
        ("I(region == age)", "only with labels"),
        ("I(band in ['1'])", "numbers with the label '1'"),
        ("I(band %in% policy)", "not a column"),
        ("I(2 * band %in% c(2))", "a product before"),
        ("C(region, Treatment('west'))", "'west' does not occur"),
        (" * ".join(f"I(age + {i})" for i in range(30)), "limit"),
        ("(" + " + ".join(f"I(age + {i})" for i in range(30)) + ")^30", "limit"),
    ],
)
def test_mistakes_are_named(formula, words):
    with pytest.raises(InputError, match=words):
        means(formula)


@pytest.mark.parametrize("outcome", ["n - band", "n^2", "n * n", "-n"])
def test_arithmetic_on_the_outcome_is_not_taken_for_algebra(outcome):
    with pytest.raises(InputError, match="Put arithmetic in I"):
        simcount.fit(f"{outcome} ~ age", DATA)


@pytest.mark.parametrize("stored", ["Z\u00fcrich", "Zu\u0308rich"])
@pytest.mark.parametrize("typed", ["Z\u00fcrich", "Zu\u0308rich"])
def test_an_accent_matches_however_it_is_encoded(stored, typed):
    data = {"n": [9, 11, 1, 3], "city": [stored, stored, "Bern", "Bern"]}
    assert means(f"I(city in ['{typed}'])", data, data) == pytest.approx([10, 10, 2, 2])


def test_other_contrasts_are_refused_by_name():
    with pytest.raises(InputError, match="only treatment contrasts"):
        means("C(region, Sum)")
