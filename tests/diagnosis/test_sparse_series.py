import numpy as np
import pytest

from simcount.diagnosis.dependence import serial


@pytest.mark.parametrize("level", [0.0005, 0.005, 0.03])
def test_rare_independent_events_are_not_called_dependent(level):
    rng, time = np.random.default_rng(0), np.arange(2000)
    mean = level * np.exp(np.sin(time / 60))
    p_values = [serial(time, mean, rng.poisson(mean) - mean).p_value for _ in range(200)]
    assert np.mean(np.less(p_values, 0.01)) <= 0.03


def test_rare_events_that_come_in_runs_are():
    time, mean = np.arange(2000), np.full(2000, 0.02)
    assert serial(time, mean, (time % 400 < 8) - mean).p_value < 0.001
