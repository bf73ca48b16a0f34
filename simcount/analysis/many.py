"""Fit many data sets that are already arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from simcount import limits
from simcount.analysis.storage import is_better_in_place
from simcount.arrays import AnyArray, Floats, Ints, dense
from simcount.coded import Coded
from simcount.config.models import ModelOptions
from simcount.config.schema import checked
from simcount.data.arguments import (
    AMOUNT,
    COUNT_RULES,
    as_array,
    as_codes,
    as_numbers,
    shared_index,
)
from simcount.data.columns import label_of
from simcount.errors import InputError
from simcount.families import PARAMETERS, stated
from simcount.kernels.design import arrange
from simcount.kernels.fitting.batch import STATUSES
from simcount.models import fit_model
from simcount.models.rows import Rows

# Designs are transposed a slice at a time, which then stays in cache while it is fitted.
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class ManyFits:
    """One entry for each fit. Where the status is not `ok` or `boundary`, the rest are NaN."""

    status: AnyArray
    coef: Floats
    size: Floats
    variance_ratio: Floats
    loglik: Floats
    _root: Floats

    @cached_property
    def cov(self) -> Floats:
        return self._root.swapaxes(1, 2) @ self._root

    @cached_property
    def se(self) -> Floats:
        return np.linalg.norm(self._root, axis=1)


def _refuse(x: Floats, y: Floats, exposure: Floats, first: int) -> None:
    is_count = np.all([rule.holds(y) for rule in COUNT_RULES], axis=0) & (y <= limits.SUPPORT.most)
    rules = [
        ("x", x, ~np.isfinite(x), "finite"),
        ("y", y, ~is_count, "a whole number from 0 to 1e15"),
        ("exposure", exposure, ~AMOUNT.holds(exposure), "finite and not negative"),
        ("y", y, (y > 0) & (exposure == 0), "0 where the exposure is 0"),
    ]
    for name, values, bad, rule in rules:
        if bad.any():
            place = np.argwhere(bad)[0]
            value = label_of(values[tuple(place)])
            raise InputError(
                f"{name} must be {rule}, but is {value} in fit {first + place[0]}, row {place[1]}."
            )


def _as_batch(
    x: ArrayLike, y: ArrayLike, exposure: ArrayLike | None, cluster: ArrayLike | None
) -> tuple[Floats, AnyArray, Floats, Ints | None]:
    """Each with the fits along its first axis. The values are checked as they are fitted."""
    shared_index({"x": x, "exposure": exposure, "cluster": cluster})
    x, y = as_numbers(x, "x"), as_array(y, "y")
    time = as_numbers(1 if exposure is None else exposure, "exposure")
    codes = None if cluster is None else as_codes(cluster, "cluster")[0]
    try:
        (fits, rows), terms = y.shape, x.shape[-1]
        x = np.broadcast_to(x, (fits, rows, terms)) if x.ndim == 2 else x
        if x.shape != (fits, rows, terms) or 0 in (rows, terms):
            raise ValueError(f"x is {x.shape} and y is {y.shape}")
        if codes is not None and cluster is not None:
            codes = np.broadcast_to(codes.reshape(np.shape(cluster)), y.shape)
        return x, y, np.broadcast_to(time, y.shape), codes
    except (ValueError, IndexError) as error:
        raise InputError(
            f"Expected numbers, x as (fits, rows, terms) and the rest as (fits, rows): {error}."
        ) from None


def _zero_design(given: ArrayLike, key: str, shape: tuple[int, ...]) -> Floats:
    """As (fits, rows, terms)."""
    if isinstance(given, str):
        if given.strip() != "1":
            raise InputError(f"Arrays have no names, so {key} must be a design like x, or '1'.")
        return np.ones((*shape, 1))
    z = as_numbers(given, key)
    if z.ndim not in (2, 3) or z.shape[:-1] != shape[3 - z.ndim :] or z.shape[-1] == 0:
        raise InputError(f"{key} must be (fits, rows, terms) like x, not {z.shape}. y is {shape}.")
    if not np.isfinite(z).all():
        raise InputError(f"{key} must be finite.")
    limits.TERMS.check(z.shape[-1], key)
    return np.broadcast_to(z, (*shape, z.shape[-1]))


def _in_place(x: Floats, y: Floats, exposure: Floats) -> tuple[Floats, bool]:
    """As `arrange`, for one design that is not to be copied."""
    sound = arrange(x[..., :0], y, exposure)[1] and np.isfinite([x.min(), x.max()]).all()
    return Coded.of_columns(x[0].T).as_array, bool(sound)


def fit_many(
    x: ArrayLike,
    y: ArrayLike,
    family: str = "poisson",
    *,
    exposure: ArrayLike | None = None,
    size: float | None = None,
    variance_ratio: float | None = None,
    zero_inflation: ArrayLike | None = None,
    hurdle: ArrayLike | None = None,
    covariance: str | None = None,
    cluster: ArrayLike | None = None,
    firth: bool = False,
) -> ManyFits:
    """Fit log E[y] = log(exposure) + x'coef to each of many data sets.

    x is (fits, rows, terms), with its own column of ones if an intercept is wanted. y, `exposure`
    and `cluster` are (fits, rows). Any but y may leave out the first axis, to be shared. A data set
    with no estimate gets its status, not an error. `zero_inflation` or `hurdle` is the zero part's
    design, like x, or "1" for a constant. Its coefficients follow the others.

    >>> fits = fit_many(np.ones((3, 1)), [[1, 2, 3], [0, 0, 0]])
    >>> fits.status.tolist(), round(float(np.exp(fits.coef[0, 0])), 6)
    (['ok', 'separated'], 2.0)
    """
    given = {
        "size": size,
        "variance_ratio": variance_ratio,
        "zero_inflation": None if zero_inflation is None else "z",
        "hurdle": None if hurdle is None else "z",
        "covariance": covariance,
        "cluster": None if cluster is None else "cluster",
    }
    options = checked(ModelOptions, {"family": family, "firth": firth, **given})
    x, y, time, codes = _as_batch(x, y, exposure, cluster)
    fits, rows, terms = x.shape
    limits.TERMS.check(terms, "x")
    limits.ROWS.check(rows, "x")

    z, zero_part = None, hurdle if zero_inflation is None else zero_inflation
    if zero_part is not None:
        z = _zero_design(zero_part, str(options.zero_part), y.shape)
        terms += z.shape[2]

    status, coef = np.empty(fits, np.int64), np.empty((fits, terms))
    root = np.empty((fits, terms if options.has_one_size else terms + 1, terms))
    size_and_ratio, loglik = np.empty((len(PARAMETERS), fits)), np.empty(fits)
    step = max(1, _VALUES_AT_ONCE // (rows * terms))
    in_place = step == 1 and is_better_in_place(rows, terms, options)
    for start in range(0, fits, step):
        some = slice(start, start + step)
        counts, exposures = dense(y[some]), dense(time[some])
        design, sound = (_in_place if in_place else arrange)(x[some], counts, exposures)
        if not sound:
            _refuse(x[some], counts, exposures, start)
        clusters, zeros = None if codes is None else codes[some], None if z is None else z[some].mT
        done = fit_model(options, Rows(design, exposures, clusters, zeros), counts)
        status[some], coef[some], loglik[some] = (
            done.estimates.status,
            done.estimates.coef,
            done.estimates.loglik,
        )
        root[some] = done.root[..., :terms]
        size_and_ratio[:, some] = list(stated(*done.family_and_dispersion).values())
    sizes, ratios = size_and_ratio
    return ManyFits(np.array(STATUSES)[status], coef, sizes, ratios, loglik, root)
