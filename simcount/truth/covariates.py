"""Draw covariates and exposures."""

from collections.abc import Callable

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from simcount.arrays import Floats, Ints
from simcount.config import covariates as specs
from simcount.config.population import Correlation, Population
from simcount.data.columns import Column, Labels
from simcount.distributions.mixture import Mixture
from simcount.errors import InputError
from simcount.streams import Generators

Shape = tuple[int, int]


def cluster_codes(population: Population) -> Ints:
    """Each row's cluster, from 0. Sizes are taken in turn, and the last cluster may fall short."""
    assert population.clusters
    ends = np.cumsum(np.minimum(population.clusters.rows, population.rows))
    turn, place = np.divmod(np.arange(population.rows), ends[-1])
    return turn * len(ends) + np.searchsorted(ends, place, side="right")


def _clipped(spec: specs.Marginal, column: Column) -> Column:
    if isinstance(column, Labels) or (spec.min is None and spec.max is None):
        return column
    return np.clip(column, spec.min, spec.max)


def _allocation(spec: specs.Balanced, units: int) -> Ints:
    """Codes in order, each as many times as rounding allows its share to be met."""
    ends = np.floor(np.cumsum(spec.shares)[:-1] * units + 0.5 + 1e-9)
    return np.searchsorted(ends, np.arange(units), side="right")


def _allocated(spec: specs.Balanced, codes: Ints) -> Column:
    return Labels(codes, tuple(spec.levels)) if spec.levels else codes.astype(np.float64)


def from_uniform(spec: specs.Marginal, u: Floats) -> Column:
    """The quantile function."""
    match spec:
        case specs.Uniform():
            return spec.low + (spec.high - spec.low) * u
        case specs.Bernoulli():
            return (u >= 1 - spec.p).astype(np.float64)
        case specs.Categorical():
            shares = spec.p or np.ones(len(spec.levels))
            edges = np.cumsum(shares)[:-1] / np.sum(shares)
            return Labels(np.searchsorted(edges, u, side="right"), tuple(spec.levels))
        case specs.Gamma():
            return spec.scale * special.gammaincinv(spec.shape, u)
        case specs.Exponential():
            return -spec.mean * np.log1p(-u)
        case specs.StudentT():
            return spec.location + spec.scale * special.stdtrit(spec.df, u)
    assert isinstance(spec, specs.Poisson)
    return Mixture.of(np.full(u.shape, spec.mean)).quantile(u[None])[0]


def from_normal(spec: specs.Marginal, z: Floats) -> Column:
    match spec:
        case specs.Normal():
            return z if (spec.mean, spec.sd) == (0, 1) else spec.mean + spec.sd * z
        case specs.Lognormal():
            return np.exp(spec.meanlog + spec.sdlog * z)
    return from_uniform(spec, special.ndtr(z.clip(-8, 8)))


def draw(spec: specs.Marginal, rng: np.random.Generator, shape: Shape) -> Column:
    match spec:
        case specs.Constant():
            return np.full(shape, spec.value)
        case specs.Grid():
            return np.tile(np.linspace(spec.low, spec.high, shape[1]), (shape[0], 1))
        case specs.Balanced():
            in_order = np.tile(_allocation(spec, shape[1]), (shape[0], 1))
            return _allocated(spec, rng.permuted(in_order, axis=1))
        case specs.Normal() | specs.Lognormal():
            return from_normal(spec, rng.standard_normal(shape))
        case specs.Gamma():
            return rng.gamma(spec.shape, spec.scale, shape)
        case specs.StudentT():
            return spec.location + spec.scale * rng.standard_t(spec.df, shape)
        case specs.Poisson():
            return rng.poisson(spec.mean, shape).astype(np.float64)
    return from_uniform(spec, rng.random(shape))


def correlation_root(group: Correlation) -> Floats:
    """The symmetric square root, which exists for a singular matrix too."""
    size = len(group.covariates)
    matrix = np.array(group.matrix) if group.rho is None else np.where(np.eye(size), 1, group.rho)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-10 or not np.allclose(matrix, matrix.T) or (np.diag(matrix) != 1).any():
        raise InputError(
            f"correlation: {matrix.tolist()} is not a correlation matrix. It must be symmetric and "
            "positive semi-definite, with 1 on the diagonal."
        )
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T


def _joined(groups: list[Correlation], normal: Callable[[str], Floats]) -> dict[str, Floats]:
    """Correlated normals, from each covariate's independent one."""
    joined = {}
    for group in groups:
        normals = [normal(name) for name in group.covariates]
        for name, weights in zip(group.covariates, correlation_root(group), strict=True):
            terms = [weight * z for weight, z in zip(weights, normals, strict=True)]
            joined[name] = np.sum(terms, axis=0)
    return joined


def draw_all(
    marginals: dict[str, specs.Marginal],
    groups: list[Correlation],
    source: Generators,
    shape: Shape,
) -> dict[str, Column]:
    groups = [group for group in groups if group.covariates[0] in marginals]
    joined = _joined(groups, lambda name: source(name).standard_normal(shape))
    return {
        name: _clipped(
            spec,
            from_normal(spec, joined[name]) if name in joined else draw(spec, source(name), shape),
        )
        for name, spec in marginals.items()
    }


def spread_evenly(population: Population, rows: int) -> dict[str, Column]:
    """Rows at Sobol points, whose averages err far less than those of as many random rows."""
    marginals = population.marginals
    sobol = qmc.Sobol(max(len(marginals), 1), seed=0).random_base2((rows - 1).bit_length())
    uniforms = dict(zip(marginals, sobol[:rows].T[:, None], strict=False))
    normals = {name: special.ndtri(u.clip(1e-15)) for name, u in uniforms.items()}
    normals |= _joined(population.correlation, normals.__getitem__)
    columns: dict[str, Column] = {}
    for name, spec in marginals.items():
        if isinstance(spec, specs.Constant | specs.Grid | specs.Balanced):
            units = population.rows if spec.per == "row" else cluster_codes(population)[-1] + 1
            values = draw(spec, np.random.default_rng(0), (1, units))
            column = values[:, (uniforms[name][0] * units).astype(np.int64)]
        else:
            column = from_normal(spec, normals[name])
        columns[name] = _clipped(spec, column)
    return columns


def with_even_shares(spec: specs.Marginal) -> specs.Marginal:
    """The same values, with no level rare, drawn for each row."""
    changes: dict[str, object] = {"per": "row"}
    p = getattr(spec, "p", None)
    if isinstance(p, list):
        changes["p"] = (np.sign(p) / np.count_nonzero(p)).tolist()
    elif p and p < 1:
        changes["p"] = 0.5
    return spec.model_copy(update=changes)
