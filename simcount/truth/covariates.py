"""Draw covariates and exposures."""

from collections.abc import Callable

import numpy as np
from scipy import special

from simcount.arrays import Floats
from simcount.config import covariates as specs
from simcount.config.population import Correlation
from simcount.data.columns import Column, Labels
from simcount.distributions.mixture import Mixture
from simcount.errors import InputError

Shape = tuple[int, int]
Source = Callable[..., np.random.Generator]  # a generator for each purpose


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


def draw_all(
    marginals: dict[str, specs.Marginal], groups: list[Correlation], source: Source, shape: Shape
) -> dict[str, Column]:
    joined = {}
    for group in groups:
        normals = [source(name).standard_normal(shape) for name in group.covariates]
        for name, weights in zip(group.covariates, correlation_root(group), strict=True):
            mixed = np.sum([weight * z for weight, z in zip(weights, normals, strict=True)], axis=0)
            joined[name] = from_normal(marginals[name], mixed)
    return {
        name: joined[name] if name in joined else draw(spec, source(name), shape)
        for name, spec in marginals.items()
    }
