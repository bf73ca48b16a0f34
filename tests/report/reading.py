"""All that a result has to say, as text."""

import simcount
from simcount.report import terminal


def findings(result):
    return simcount.findings(result).text.tolist()


def summary(result):
    return terminal.summary(result, details=True)
