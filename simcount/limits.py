"""The largest inputs that simcount accepts. Each is checked before memory is taken."""

from typing import NamedTuple

from simcount.errors import InputError


class Limit(NamedTuple):
    what: str
    most: float

    def check(self, amount: float, where: str = "") -> None:
        if amount > self.most:
            shown = f"{amount:,.0f}" if amount < 1e16 else f"{amount:.3g}"
            prefix = f"{where}: " if where else ""
            raise InputError(f"{prefix}{shown} is past the limit of {self.most:,.0f} {self.what}.")


ROWS = Limit("rows in a sample", 20_000_000)
TERMS = Limit("terms in a model", 2_000)
CODED_TERMS = Limit("terms in a fit or a check whose largest factor is held as codes", 100_000)
SQUARE = Limit(
    "terms in a dense covariance (robust, observed, with clusters, or in a Wald test)", 3_000
)
DESIGN = Limit("entries in a design (rows times terms)", 1_000_000_000)
BORDER = Limit(
    "for a large factor's levels times the other terms, or times the clusters", 100_000_000
)
DENSE_WORK = Limit("for rows times terms squared, where a large factor must be dense columns", 1e11)
CELLS = Limit("cells in a study", 100_000)
REPLICATIONS = Limit("replications", 10_000_000_000)
DRAWS = Limit("draws or refits", 1_000_000)
DRAWN = Limit("drawn coefficients (draws times terms)", 100_000_000)
SUPPORT = Limit("for a count or a mean (the support)", 1e15)
LABELS = Limit("levels, categories, groups or bins", 1_000)
STRATA = Limit("levels to report by", 200)
READINGS = Limit("values held for a sample (rows times levels, categories and bins)", 500_000_000)
UNPACKED = Limit("bytes in a compressed table, once unpacked", 4_000_000_000)
RESULT = Limit("values in a result", 250_000_000)

ALL = (
    ROWS,
    TERMS,
    CODED_TERMS,
    SQUARE,
    DESIGN,
    BORDER,
    DENSE_WORK,
    CELLS,
    REPLICATIONS,
    DRAWS,
    DRAWN,
    SUPPORT,
    LABELS,
    STRATA,
    READINGS,
    RESULT,
    UNPACKED,
)
