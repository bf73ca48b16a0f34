"""Fit one model to a data frame, and forecast from it."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr

from simcount import limits
from simcount.analysis.fitted_forecast import FittedForecast
from simcount.analysis.levels import EmptyCells, fit_around_empty_cells
from simcount.analysis.observed import GIVEN_EXPOSURE, Observed, Roles, encode
from simcount.analysis.printing import describe_model
from simcount.analysis.protocols import as_forecast, load
from simcount.analysis.storage import planned, stored
from simcount.config.models import Custom, ModelOptions, parse_procedure
from simcount.config.schema import check_level, checked
from simcount.data.arguments import as_array, as_whole, refuse_other_order, refuse_unless_names
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.data.frames import as_frame, is_boolean, refuse_rows, to_frame
from simcount.data.hypotheses import columns_of_terms
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError
from simcount.families import stated
from simcount.inference import inference
from simcount.inference.scarcity import too_little
from simcount.kernels.fitting.batch import STATUSES
from simcount.models.algebra import covariance_matrix
from simcount.models.base import Fitted
from simcount.models.mixed import MixedFits
from simcount.models.rows import Rows
from simcount.notebook import as_html
from simcount.procedures import prepare
from simcount.streams import Streams, generator


def _with_exposure(frame: pd.DataFrame, exposure: ArrayLike) -> pd.DataFrame:
    refuse_other_order(exposure, frame.index, "the exposure")
    given = as_array(exposure, "The exposure", gaps=True).astype(np.float64)
    try:
        return frame.assign(**{GIVEN_EXPOSURE: np.broadcast_to(given, len(frame))})
    except ValueError:
        raise InputError(
            f"exposure must be a column's name, a number, or {len(frame)} numbers."
        ) from None


class JointTest(NamedTuple):
    """A chi-square on `df` degrees of freedom. `p` also allows for any estimated scale."""

    statistic: float
    df: int
    p: float


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. Print it for the table of coefficients."""

    roles: Roles
    design: Design
    learnt: Learnt
    observed: Observed
    fits: Fitted
    # The observed columns may be views of it. While it lives, pandas 3 copies before any write.
    source: pd.DataFrame
    empty_cells: Sequence[EmptyCells] = ()

    @property
    def status(self) -> str:
        """`ok`, or `boundary` where a parameter is at its limit, such as a size of inf."""
        return STATUSES[self.fits.estimates.status[0]]

    @property
    def size(self) -> float:
        """The variance is m + m^2 / size, so a Poisson fit has inf."""
        return self.fits.options.size or float(stated(*self.fits.family_and_dispersion)["size"][0])

    @property
    def variance_ratio(self) -> float:
        """The variance over the mean, for NB1 and quasi-Poisson. Other families have 1."""
        return float(stated(*self.fits.family_and_dispersion)["variance_ratio"][0])

    @property
    def cluster_sd(self) -> float:
        """The standard deviation of the random intercept, on the log scale. 0 without one."""
        return float(self.fits.cluster_sd[0]) if isinstance(self.fits, MixedFits) else 0.0

    @property
    def loglik(self) -> float:
        """With its constants, without any Firth penalty, and marginal over a random intercept."""
        return float(self.fits.estimates.loglik[0])

    @property
    def rows(self) -> int:
        return len(self.observed)

    @property
    def rows_dropped(self) -> int:
        """Rows left out because a value was missing."""
        return sum(self.observed.missing.values())

    @property
    def data(self) -> pd.DataFrame:
        """The rows and columns that were fitted."""
        return to_frame(self.observed.columns, 0).set_axis(self.observed.index)

    @property
    def _parameters(self) -> int:
        options = self.fits.options
        return len(self.design.all_names) + options.estimates_size + bool(options.grouping)

    @property
    def aic(self) -> float:
        """2 k - 2 loglik, where k counts an estimated size, and a random intercept's sd."""
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """k log(rows) - 2 loglik."""
        return math.log(self.rows) * self._parameters - 2 * self.loglik

    @cached_property
    def coef(self) -> pd.Series:
        return pd.Series(self.fits.estimates.coef[0], self.design.all_names, name="coef", copy=True)

    @cached_property
    def se(self) -> pd.Series:
        return pd.Series(self.fits.se[0], self.design.all_names, name="se", copy=True)

    @cached_property
    def cov(self) -> pd.DataFrame:
        names = self.design.all_names
        limits.RESULT.check(len(names) ** 2, "cov")
        return pd.DataFrame(covariance_matrix(self.fits.root, len(names)), names, names, copy=False)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Tests, and rate ratios exp(coef) with their intervals, by the fit's `inference`.

        Under `wald` these are z = coef / se and exp(coef +- z se). Otherwise z is the normal
        deviate that has the test's p-value. A zero part's ratios are odds ratios.
        """
        method = inference(self.fits)
        zero = np.zeros(self.fits.se.shape)
        z = method.statistics(method.coefficients, zero)[0]
        lower, upper = method.limits(method.coefficients, check_level(level))[:, 0]
        columns = {"coef": self.coef, "se": self.se, "z": z}
        columns["p"] = 2 * stdtr(method.degrees[0], -np.abs(z))
        with np.errstate(over="ignore"):
            ratios = {
                "rate_ratio": np.exp(self.coef),
                "lower": np.exp(lower),
                "upper": np.exp(upper),
            }
        return pd.DataFrame(columns | ratios)

    def test(self, *terms: str | Sequence[str]) -> JointTest:
        """Test that all the coefficients of these terms are 0, by the fit's `inference`.

        Under `profile` the statistic is 2 (loglik - the best loglik without the terms).

        >>> data = {"y": [2, 4, 3, 9, 7, 8, 5, 4, 6], "g": list("aaabbbccc")}
        >>> found = fit("y ~ g", data, "poisson", inference="profile").test("g")
        >>> round(found.statistic, 3), found.df, round(found.p, 4)
        (7.17, 2, 0.0277)
        """
        names = [name for term in terms for name in ([term] if isinstance(term, str) else term)]
        columns = columns_of_terms(self.design, names)
        statistic, p = inference(self.fits).joint(columns)
        return JointTest(float(statistic[0]), len(columns), float(p[0]))

    def _displayed(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        """The table of coefficients, between the lines above and below it."""
        facts = [f"{self.rows:,} rows"]
        if self.roles.exposure:
            facts.append(f"exposure {self.roles.exposure}".replace(GIVEN_EXPOSURE, "as given"))
        title, more = describe_model(self.fits)
        headers = ["coef", "se", "z", "p", "rate ratio", "2.5%", "97.5%"]
        below = [f"Log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"]
        if self.fits.options.zero_part:
            below.append("The zero_ terms are log odds of a zero, so their ratios are odds ratios.")
        if self.rows_dropped:
            below.append(self.observed.missing_note())
        below += [cells.note for cells in self.empty_cells]
        if caution := too_little(self.fits):
            below.append(caution)
        above = [f"{title}: {self.roles.formula.text}", ", ".join(facts + more)]
        return above, self.table().set_axis(headers, axis=1), below

    def __repr__(self) -> str:
        above, table, below = self._displayed()
        text = table.to_string(float_format="{:.4g}".format, col_space=10)
        return "\n".join([*above, "", text, "", *below])

    def _repr_html_(self) -> str:
        return as_html(*self._displayed())

    def _new_rows(self, frame: pd.DataFrame) -> Rows:
        observed = self.roles.for_forecasting(frame, self.observed.labelled)
        exposed = np.flatnonzero(observed.exposure[0] > 0)
        rows = encode(self.design, self.learnt, observed.subset(exposed), self.roles.cluster)
        for cells in self.empty_cells:
            cells.refuse_to_forecast(observed.subset(exposed), self.learnt)
        if len(exposed) == len(observed):
            return rows
        # A row with no exposure forecasts 0, whatever its covariates.
        return rows.spread_over(exposed, len(observed))

    def predict(
        self,
        data: Any = None,
        procedure: Any = "integrated",
        *,
        exposure: ArrayLike | None = None,
        seed: int = 0,
    ) -> Forecast:
        """Forecast the rows of `data`, by default the training rows.

        The mean is the expected count at the estimates: exposure * exp(x'coef), unless there is a
        zero part or a random intercept. `procedure` decides how estimation error widens the
        distribution around it: a kind, a dict as in a config, or your own object. `exposure` is for
        a fit whose exposure was given as numbers. `seed` fixes any random draws.

        >>> model = fit("y ~ 1", {"y": [2, 4, 3, 3]}, family="poisson")
        >>> model.predict({"row": [1]}, "plugin").interval(0.95)
        (array([0.]), array([7.]))
        >>> model.predict({"row": [1]}).interval(0.95)
        (array([0.]), array([8.]))
        """
        spec, seed = parse_procedure(procedure), as_whole(seed, "seed")
        frame = None if data is None else as_frame(data)
        if exposure is not None:
            if frame is None or not self.roles.exposure:
                raise InputError("exposure= needs new rows, and a fit that had an exposure.")
            frame = frame.drop(columns=self.roles.exposure, errors="ignore")
            frame = _with_exposure(frame, exposure).rename(
                columns={GIVEN_EXPOSURE: self.roles.exposure}
            )
        if isinstance(spec, Custom):
            own = load(spec.custom, spec.options, "forecast", False)
            frame = self.data if frame is None else frame
            return as_forecast(own.forecast(self, frame, generator(seed)), len(frame))

        rows = self.fits.rows if frame is None else self._new_rows(frame)
        mean = self.fits.mean(rows)
        if frame is not None:
            cause = (
                f"that is past the limit of {limits.SUPPORT.most:g}, far outside the training rows"
            )
            refuse_rows(
                ~(mean[0] <= limits.SUPPORT.most), mean, frame.index, "The forecast mean", cause
            )
        forecaster = prepare(spec, self.fits, Streams(str(seed), np.zeros(1, np.int64)))
        if forecaster.failed[0]:
            raise InputError(forecaster.failure)
        if frame is None and not forecaster.in_sample:
            raise InputError(f"The procedure {spec.kind!r} forecasts only new rows.")
        if dropped := forecaster.refits_dropped[0]:
            warnings.warn(
                f"{dropped:,} refits had no valid estimate and were left out.", stacklevel=2
            )
        forecast = FittedForecast.wrap(forecaster.forecast(rows, mean))
        forecast.fits, forecast.rows = self.fits, rows
        forecast.index = self.observed.index if frame is None else frame.index
        forecast.spans_constant = self.design.spans_constant
        forecast.training_index = self.observed.index
        return forecast


def fit(
    formula: str,
    data: Any,
    family: str | None = None,
    *,
    exposure: str | ArrayLike | None = None,
    size: float | None = None,
    variance_ratio: float | None = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    covariance: str | None = None,
    cluster: str | None = None,
    firth: bool = False,
    inference: str = "adjusted",
) -> Fit:
    """Fit log E[y] = log(exposure) + x'coef by maximum likelihood.

    `family` is "negbin", the default, "nb1", or "poisson", the default with `firth`. `exposure`
    names a column, or gives numbers. `zero_inflation` or `hurdle` gives the terms of the log odds
    of a zero, and the equation is then that of the count part. A term (1 | column) adds a
    normal random intercept for that column's clusters. The other options are those of a
    model in a config. Raises `FitError` where no estimate exists.

    >>> claims = {"n": [2, 4, 9, 15], "years": [1, 1, 2, 2], "zone": ["a", "a", "b", "b"]}
    >>> model = fit("n ~ zone", claims, family="poisson", exposure="years")
    >>> model.table()["rate_ratio"].round(3).to_dict()
    {'Intercept': 3.0, 'zone[T.b]': 2.0}
    """
    refuse_unless_names(cluster=cluster)
    family = family or ("poisson" if firth else "negbin")
    given = {"size": size, "covariance": covariance, "cluster": cluster, "firth": firth}
    given |= {"variance_ratio": variance_ratio, "zero_inflation": zero_inflation, "hurdle": hurdle}
    options = checked(ModelOptions, {"family": family, "inference": inference, **given})
    frame = as_frame(data)
    if not (exposure is None or isinstance(exposure, str)):
        frame, exposure = _with_exposure(frame, exposure), GIVEN_EXPOSURE
    roles = Roles.parse(
        formula,
        frame.columns,
        exposure,
        cluster,
        is_boolean=partial(is_boolean, frame),
        models=[options],
    )
    options = options.with_random_intercept(roles.formula.grouping)
    observed = roles.for_fitting(frame)
    if observed.missing:
        warnings.warn(observed.missing_note(), stacklevel=2)
    design = planned(roles.variants[0], observed.columns)
    design = stored(design, observed.columns, len(observed), options)
    learnt = Learnt()
    fits, design, empty_cells = fit_around_empty_cells(options, design, observed, learnt)
    for cells in empty_cells:
        warnings.warn(cells.note, stacklevel=2)
    return Fit(roles, design, learnt, observed, fits, frame.copy(deep=False), empty_cells)
