"""A quick cdf for a total that is close to a shifted gamma.

It serves as a control variate. Its mean over all the nodes is corrected by its error at some of
them, so only those need the exact cdf.
"""

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log
from simcount.kernels.forecasting.rough import normal_cdf
from simcount.kernels.jit import formula, inlined

# One node in this many is also found exactly, if there are enough for that to be a fair sample.
STRIDE, FEWEST_NODES = 12, 256


@inlined
def cumulants(mean: Floats, scale: Floats) -> tuple[float, float, float, float]:
    """The first four, for a sum of counts with variances mean * (1 + scale)."""
    first = second = third = fourth = 0.0
    for i in range(len(mean)):
        variance = mean[i] * (1.0 + scale[i])
        first, second = first + mean[i], second + variance
        third += variance * (1.0 + 2.0 * scale[i])
        fourth += variance * (1.0 + 6.0 * scale[i] * (1.0 + scale[i]))
    return first, second, third, fourth


@formula
def is_like_a_gamma(variance: float, skewness: float, kurtosis: float) -> bool:
    """Whether `quick_cdf` is close enough to correct from a sample. The kurtosis is the excess."""
    return variance > 9.0 and 1e-6 < skewness < 1.0 and abs(kurtosis - 1.5 * skewness**2) < 0.15


@formula
def quick_cdf(count: float, mean: float, sd: float, skewness: float) -> float:
    """By Wilson and Hilferty's cube root."""
    base = max(1.0 + 0.5 * skewness * (count + 0.5 - mean) / sd, 1e-100)
    return normal_cdf(6.0 / skewness * (exp(log(base) / 3.0) - 1.0) + skewness / 6.0)
