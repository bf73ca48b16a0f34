"""The negative binomial whose variance is proportional to its mean."""

from simcount.families.base import VARIANCE_RATIO
from simcount.families.negbin import NegativeBinomial


class NB1(NegativeBinomial):
    """The variance is variance_ratio * m, so a row's size is m / (variance_ratio - 1)."""

    name, title, parameter, power = "nb1", "NB1", VARIANCE_RATIO, 1.0
