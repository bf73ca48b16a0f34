"""A quick cdf for a total that is close to a shifted gamma.

It serves as a control variate. Its mean over all the nodes is corrected by its error at some of
them, so only those need the exact cdf.
"""

from simcount.arrays import Floats
from simcount.kernels.elementary import exp, log
from simcount.kernels.forecasting.rough import normal_cdf
from simcount.kernels.jit import formula, inlined
from simcount.kernels.linalg import Four

# One node in this many is also found exactly, if there are enough for that to be a fair sample.
STRIDE, FEWEST_NODES = 12, 256


@inlined
def power_sums(mean: Floats, scale: Floats) -> Four:
    """The sums of mean * scale^k, for k = 0 to 3."""
    s0 = s1 = s2 = s3 = 0.0
    for i in range(len(mean)):
        once = mean[i] * scale[i]
        s0, s1 = s0 + mean[i], s1 + once
        s2, s3 = s2 + once * scale[i], s3 + once * scale[i] * scale[i]
    return s0, s1, s2, s3


@formula
def cumulants(sums: Four, factor: float) -> Four:
    """The first four, for a sum of counts with variances mean * (1 + scale), once every mean and
    scale is multiplied by the factor."""
    s0, s1, s2, s3 = sums[0] * factor, sums[1] * factor**2, sums[2] * factor**3, sums[3] * factor**4
    return s0, s0 + s1, s0 + 3.0 * s1 + 2.0 * s2, s0 + 7.0 * s1 + 12.0 * s2 + 6.0 * s3


@formula
def is_like_a_gamma(variance: float, skewness: float, kurtosis: float) -> bool:
    """Whether `quick_cdf` is close enough to correct from a sample. The kurtosis is the excess."""
    return variance > 9.0 and 1e-6 < skewness < 1.0 and abs(kurtosis - 1.5 * skewness**2) < 0.15


@formula
def quick_cdf(count: float, mean: float, sd: float, skewness: float) -> float:
    """By Wilson and Hilferty's cube root."""
    base = max(1.0 + 0.5 * skewness * (count + 0.5 - mean) / sd, 1e-100)
    return normal_cdf(6.0 / skewness * (exp(log(base) * (1 / 3)) - 1.0) + skewness * (1 / 6))
