"""The terms that a report explains, each where it first appears."""

import re
from collections.abc import Iterable

_MEANINGS = {
    "cell": "one combination of the varied settings",
    "replicate": "one simulated data set",
    "held out": "on rows that the fit did not see",
    "in-sample": "on the rows that were fitted",
    "randomized coverage": "coverage less the excess from whole counts. It should be nominal",
    "size": "the variance is mean + mean² / size, so inf is the Poisson",
    "size of a test": "how often it rejects what is true",
    "plugin": "takes the estimates for the truth",
    "integrated": "averages over the error in the estimates",
    "draws": "averages over normal draws of the estimates",
    "bootstrap": "averages over refits to simulated data",
    "calibrated": "moves the interval's level until it covers in refits",
    "conformal": "sets intervals by the errors of rows kept aside",
    "negbin": "negative binomial",
    "nb1": "variance in proportion to the mean",
    "zero_inflated": "with extra zeros",
    "hurdle": "with a model of its own for zeros",
    "log score": "-log of the chance given to each count, so lower is better",
    "oracle": "the true distribution's own interval",
    "PIT": "where a count fell in its forecast, from 0 to 1",
    "quantile residual": "a count's place in its forecast, as a normal deviate",
}
_SPELLINGS = {
    "held out": "held.out",
    "size": r"size(?= =| \d|:)",
    "size of a test": "size of|size or power|size and power",
    "randomized coverage": "randomized(?! quantile)",
    "calibrated": "(?<=with )calibrated|^calibrated$",
}


class Glossary:
    def __init__(self) -> None:
        self._left = dict(_MEANINGS)

    def new_in(self, texts: Iterable[str]) -> dict[str, str]:
        """The meanings of the terms that no earlier texts had, in their order here."""
        text, starts = "\n".join(texts), {}
        for term in self._left:
            if found := re.search(rf"(?im)\b(?:{_SPELLINGS.get(term, term)})s?\b", text):
                starts[term] = found.start()
        return {term: self._left.pop(term) for term in sorted(starts, key=starts.__getitem__)}
