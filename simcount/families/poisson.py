"""The Poisson."""

from simcount.families.negbin import NegativeBinomial


class Poisson(NegativeBinomial):
    """The variance is m: a negative binomial whose dispersion is always 0."""

    name, title, parameter = "poisson", "Poisson", None
