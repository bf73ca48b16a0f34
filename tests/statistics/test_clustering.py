import numpy as np
import pytest

from simcount.statistics.significance.clustering import design_effect


def test_one_cluster_gets_the_design_effect_of_its_correlation():
    rows, correlation = 30, 0.2
    residuals = np.random.default_rng(0).normal(size=(1, 1, rows))
    shared = np.full(residuals.shape, np.sqrt(correlation))
    found = design_effect(np.zeros((1, rows), int), residuals, shared, np.full((1, 1), rows))
    assert found.item() == pytest.approx(1 + (rows - 1) * correlation)


def test_identical_rows_count_as_one_whatever_their_common_bias():
    residuals = 50 + np.repeat([[[-1.0, 0.5, 2.0]]], 4, axis=2)
    found = design_effect(np.arange(12)[None] // 4, residuals, 0 * residuals, np.ones((1, 1)))
    assert found.item() == pytest.approx(4)
