"""Mixtures may be compressed or integrated, within 1e-6 on the cdf and 1e-4 on scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from simcount.distributions.mixture import Mixture

PROBABILITIES = [0.001, 0.025, 0.2, 0.5, 0.8, 0.975, 0.999]


def exact_cdf(counts, means, dispersion, weight):
    size = 1 / np.maximum(dispersion, 1e-30)
    mixed = special.betaincc(counts[:, None] + 1, size, means / (means + size))
    return np.where(dispersion > 0, mixed, special.gammaincc(counts[:, None] + 1, means)) @ weight


def drawn(mean, spread, dispersion, size_spread, draws=400):
    rng = np.random.default_rng(3)
    offsets = spread * rng.normal(size=draws)
    dispersions = (
        np.expm1(np.log1p(dispersion * mean) + size_spread * rng.normal(size=draws)).clip(0) / mean
    )
    mixture = Mixture.of(
        np.array([[mean]]), dispersions[None], basis=np.ones((1, 1, 1)), shift=offsets[None, None]
    )
    return mixture, (mean * np.exp(offsets), dispersions, np.full(draws, 1 / draws))


def blurred(mean, spread, dispersion, nodes=40_001):
    z = np.linspace(-9, 9, nodes)
    mixture = Mixture.of(np.array([[mean]]), np.array([[dispersion]]), spread=np.array([[spread]]))
    return mixture, (
        mean * np.exp(spread * z),
        np.full(nodes, dispersion),
        stats.norm.pdf(z) * (z[1] - z[0]),
    )


def assert_cdf_and_quantiles(mixture, components):
    found = mixture.survey(PROBABILITIES, ())
    counts = found.counts.ravel()
    exact = exact_cdf(counts, *components)
    np.testing.assert_allclose(found.at.ravel(), exact, atol=1e-6, rtol=0)
    assert (exact >= np.array(PROBABILITIES) - 1e-6).all()
    assert (
        np.where(counts > 0, exact_cdf((counts - 1).clip(0), *components), 0)
        < np.array(PROBABILITIES) + 1e-6
    ).all()


dispersions = st.sampled_from([0, 1e-4, 0.02, 0.5, 3, 20])


@given(st.floats(-2, 6), st.floats(-3, 0.3), dispersions, st.sampled_from([0, 0.1, 0.5]))
def test_draws(log_mean, log_spread, dispersion, size_spread):
    mixture, components = drawn(10**log_mean, 10**log_spread, dispersion, size_spread)
    assert_cdf_and_quantiles(mixture.approximate(), components)


@given(st.floats(-2, 4), st.floats(-3, 0.5), dispersions)
def test_a_normal_log_mean(log_mean, log_spread, dispersion):
    assert_cdf_and_quantiles(*blurred(10**log_mean, 10**log_spread, dispersion, 8001))


@pytest.mark.parametrize(("mean", "spread"), [(0.04, 0.9), (0.3, 0.7), (3, 0.5)])
def test_draws_that_reach_far_above_the_mean(mean, spread):
    """As refits of rare events do, many of them at the Poisson."""
    rng = np.random.default_rng(0)
    offsets = spread * rng.normal(size=4000)
    dispersions = np.expm1(rng.normal(0, 0.15, 4000)).clip(0) / mean
    mixture = Mixture.of(
        np.array([[mean]]), dispersions[None], basis=np.ones((1, 1, 1)), shift=offsets[None, None]
    )
    components = mean * np.exp(offsets), dispersions, np.full(4000, 1 / 4000)
    assert_cdf_and_quantiles(mixture.approximate(), components)


@pytest.mark.parametrize("spread", [None, 0.2])
def test_a_row_is_answered_alike_beside_any_others(spread):
    rng = np.random.default_rng(1)
    mean, extra = 10 ** rng.uniform(-2, 4, (1, 301)), rng.choice([0, 0.1, 5], (1, 301))
    y = rng.poisson(mean * rng.gamma(1, 1, mean.shape)).astype(float)

    def answers(rows):
        spreads = None if spread is None else np.full(mean.shape, spread)[:, rows]
        mixture = Mixture.of(mean[:, rows], row_dispersion=extra[:, rows], spread=spreads)
        return np.concatenate(mixture.survey(PROBABILITIES, [y[:, rows]], rps=True))

    alone = np.concatenate([answers([row]) for row in range(301)], axis=-1)
    np.testing.assert_array_equal(answers(slice(None)), alone)


@pytest.mark.parametrize("spread", [5.0, 20.0, 50.0])
def test_a_spread_so_wide_that_most_components_are_merged(spread):
    mixture, components = blurred(3.0, spread, 2.0)
    # Nearer the cap on means, its kink costs the quadrature accuracy, merged or not.
    counts = np.array([0.0, 1.0, 50.0, 1e5])
    exact = exact_cdf(counts, components[0].clip(0, 1e15), *components[1:])
    np.testing.assert_allclose(mixture.cdf(counts[:, None, None]).ravel(), exact, atol=1e-6)


def test_draws_at_small_means_are_exact():
    mixture, components = drawn(4.0, 0.3, 0.5, 0.2)
    counts = np.arange(40.0)
    np.testing.assert_allclose(
        mixture.cdf(counts[:, None, None]).ravel(), exact_cdf(counts, *components), atol=1e-13
    )


@pytest.mark.parametrize(
    ("mean", "spread", "dispersion"),
    [
        (0.05, 0.5, 0),
        (3, 0.2, 0.5),
        (2, 1.2, 0),
        (2, 1.0, 4),
        (150, 0.1, 0.05),
        (900, 0.03, 0),
        (900, 0.4, 0),
        (800, 0.1, 1),
        (3, 0.3, 20),
        (4000, 0.01, 0),
    ],
)
@pytest.mark.parametrize(
    "make", [lambda *given: drawn(*given, 0.1, 100), lambda *given: blurred(*given, 601)]
)
def test_scores_and_variance(make, mean, spread, dispersion):
    mixture, (means, dispersions, weight) = make(mean, spread, dispersion)
    low, middle, high = mixture.quantile(np.array([0.02, 0.6, 1 - 2e-5])[:, None, None]).ravel()
    support = np.arange(high + 20)
    laws = stats.nbinom(1 / dispersions.clip(1e-9), 1 / (1 + dispersions.clip(1e-9) * means))
    pmf = laws.pmf(support[:, None]) @ weight
    for count in (low, middle, high):
        found = mixture.approximate().survey((), [count], rps=True)
        assert found.rps.item() == pytest.approx(
            ((pmf.cumsum() - (count <= support)) ** 2).sum(), rel=1e-4
        )
        log_pmf = mixture.logpmf(found.counts, found.at - found.below).item()
        assert log_pmf == pytest.approx(np.log(pmf[int(count)]), rel=1e-4)
    expected = weight @ (means + dispersions * means**2 + (means - mean) ** 2)
    assert mixture.variance().item() == pytest.approx(expected, rel=1e-6)


def test_the_log_probability_of_an_outlier_under_a_normal_log_mean():
    z = np.linspace(-5, 40, 200_001)
    logs = stats.poisson.logpmf(400, 3 * np.exp(0.2 * z)) + stats.norm.logpdf(z)
    expected = special.logsumexp(logs) + np.log(z[1] - z[0])
    assert blurred(3.0, 0.2, 0.0, 3)[0].logpmf(np.full((1, 1, 1), 400.0)).item() == pytest.approx(
        expected, rel=1e-8
    )


def test_wild_draws_end_in_finite_answers():
    mixture, _ = drawn(1e3, 200.0, 5.0, 3.0)
    found = mixture.survey(PROBABILITIES, [7.0], rps=True)
    assert all(np.isfinite(part).all() for part in found)


@pytest.mark.parametrize(("mean", "spread"), [(300, 2), (1e5, 1), (1e7, 0.2)])
def test_the_score_of_narrow_draws_far_apart(mean, spread):
    mixture, (means, _, _) = drawn(mean, spread, 0, 0)
    pmf = np.zeros(int(1.1 * means.max()))
    for own in means:
        near = np.arange(max(int(own - 7 * own**0.5), 0), int(own + 7 * own**0.5) + 9)
        pmf[near] += stats.poisson.pmf(near, own) / len(means)
    misses = pmf.cumsum()
    misses[int(mean) :] -= 1
    assert mixture.survey((), [mean], rps=True).rps.item() == pytest.approx(
        misses @ misses, rel=1e-4
    )


@pytest.mark.parametrize(("stray", "share"), [(5e9, 1e-3), (1e13, 1e-5)])
def test_the_score_of_geometric_draws_with_a_stray_one(stray, share):
    means, weight, count = np.array([5e3, stray]), np.array([1 - share, share]), 4000
    mixture = Mixture.of(
        np.array([[5e3]]),
        np.ones((1, 2)),
        weight=weight[None],
        basis=np.ones((1, 1, 1)),
        shift=np.log(means / 5e3)[None, None],
    )
    # P(Y > k) = (m / (1 + m))^(k + 1), so the sums are geometric.
    least_of_two = weight @ (np.outer(means, means) / (1 + np.add.outer(means, means))) @ weight
    capped = weight @ (-means * np.expm1(-count * np.log1p(1 / means)))
    assert mixture.survey((), [count], rps=True).rps.item() == pytest.approx(
        count - 2 * capped + least_of_two, rel=1e-4
    )


@pytest.mark.parametrize("count", [0, 3, 500])
def test_the_score_of_a_heavy_tail_with_a_stray_draw(count):
    means, weight = np.array([2.0, 2e4]), np.array([0.99, 0.01])
    mixture = Mixture.of(
        np.array([[2.0]]),
        np.full((1, 2), 20.0),
        weight=weight[None],
        basis=np.ones((1, 1, 1)),
        shift=np.log(means / 2)[None, None],
    )
    support = np.arange(1_500_000)
    cdf = (stats.nbinom.pmf(support[:, None], 0.05, 1 / (1 + 20 * means)) @ weight).cumsum()
    assert mixture.survey((), [count], rps=True).rps.item() == pytest.approx(
        ((cdf - (count <= support)) ** 2).sum(), rel=1e-4
    )


def test_the_parts_of_a_mixture_are_within_a_hundredth_of_its_tolerance():
    rng = np.random.default_rng(0)
    mean, dispersion = 10 ** rng.uniform(3.1, 9, 4000), 10 ** rng.uniform(-7, 1.5, 4000)
    sd = np.sqrt(1 / mean + dispersion)
    counts = np.floor(mean * np.exp(np.minimum(sd, 3) * rng.normal(0, 3, 4000)))
    twice = Mixture.of(mean[:, None], np.c_[dispersion, dispersion])
    # scipy loses as much at these sizes, whereas one component is tested against mpmath.
    once = Mixture.of(mean[:, None], dispersion[:, None])
    exact = once.tails(counts[None, :, None])[0].ravel()
    np.testing.assert_allclose(twice.cdf(counts[None, :, None]).ravel(), exact, atol=1e-8, rtol=0)
