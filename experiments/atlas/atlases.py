"""What sets each atlas apart. The methods were developed on seed 1, and the tests use seed 0."""

from abc import ABC, abstractmethod

import designs
import family_designs
import mixed_designs
import numpy as np
from measure import COEFFICIENTS, FORECASTS, INTERVALS, RANGES, TESTS, measure, measure_runs

# A boundary is common in the larger models, and leaves their intervals a little more room.
WIDER = RANGES | {"rows": (93, 97.5), "total": (92, 98.5), "totals by group": (92, 98.5)}


class Atlas(ABC):
    file: str
    title: str
    introduction: str
    settings: tuple  # the published seed, designs and effort
    facts: tuple  # those that the worst cells show
    ranges, by_design = WIDER, True

    @abstractmethod
    def design(self, seed, number):
        """A study of one cell, and its facts."""

    @abstractmethod
    def replications(self, study, facts, effort):
        """0 for a design that is too large. It is not clocked, so that a run can be repeated."""

    @abstractmethod
    def measure(self, study, facts, replications):
        """A row for each rate."""

    def parts(self, table):
        """The rates under each heading."""
        return {"": table}


class NegativeBinomial(Atlas):
    file, title, settings = "atlas.md", "The atlas", (2, 100, 5)
    introduction = """Do the defaults hold their level on any design? Of {designs} designs drawn at
        random, each with a model that is right, {too_large} were too large for the time allowed,
        and {left_out} were left out because under {least} of their samples have an estimate. The
        largest that were run have {rows} rows, or {terms} terms. A design has from 50 to 2,000
        replicates, the fewer the larger it is. [Inference](../docs/inference.md#where-it-holds)
        gives the range that they span."""
    facts = "design", "rows", "terms", "levels", "mean", "size", "clusters", "model"
    ranges, by_design = RANGES, False
    design = staticmethod(designs.design)

    def replications(self, study, facts, effort):
        rows, terms = facts["rows"] + study["test"]["rows"], facts["terms"]
        each = 2e-3 + rows * (2e-5 + 3e-7 * terms + 1.5e-8 * terms**2) * len(study["models"])
        count = min(int(effort / each / (4 if facts["clusters"] else 1)), 2000)
        return count if count >= 50 else 0

    def measure(self, study, facts, replications):
        return measure(study, replications)


class Families(Atlas):
    file, settings = "atlas_families.md", (4, 63, 1)
    title = "The atlas of NB1, zero-inflated and hurdle models"
    introduction = """As [the atlas](atlas.md), for the
        [other families](../docs/families.md#where-they-hold). Of {designs} designs drawn at random,
        {too_large} were too large for the time allowed, and {left_out} were left out because under
        {least} of their samples have an estimate. The largest that were run have {rows} rows, or
        {terms} terms. Forecasts have 500 replicates, and coefficients and tests from 30 to 250, the
        fewer the larger the design. One with clusters, or with a hurdle fitted to a truth that has
        none, is judged on its forecasts alone, since its model is only close."""
    facts = (
        *("design", "model", "zero part", "rows", "terms"),
        *("mean", "dispersion", "zeros", "clusters"),
    )
    design = staticmethod(family_designs.design)

    def replications(self, study, facts, effort):
        return int(500 * effort) if facts["rows"] * facts["terms"] <= 60_000 else 0

    def measure(self, study, facts, replications):
        runs = [(FORECASTS, replications)]
        if facts["exact"]:
            work = 1000 + facts["rows"] * (1 + facts["terms"] ** 1.5 / 5)
            fewer = int(replications * np.clip(600 / work, 0.06, 0.5))
            runs += [(COEFFICIENTS, fewer), (TESTS, fewer)]
        return measure_runs(study, runs, self.ranges)

    def parts(self, table):
        own = table.zeros == 0
        return {"With a zero part in the truth": table[~own], "Without one": table[own]}


class Mixed(Atlas):
    file, title, settings = "atlas_mixed.md", "The atlas of random intercepts", (2, 20, 3)
    introduction = """As [the atlas](atlas.md), for {designs} designs drawn at random that are
        fitted with [a random intercept](../docs/random-intercepts.md#where-it-holds). The tables
        leave out {left_out}, in which under {least} of samples have an estimate."""
    facts = "design", "model", "test rows", "clusters", "rows", "terms", "mean", "size", "sd"
    design = staticmethod(mixed_designs.design)

    def replications(self, study, facts, effort):
        work = 50 + facts["rows"] + 2 * study["test"]["rows"]
        if "negbin" in study["models"]:
            work *= 3
        return int(effort * np.clip(1e5 / work, 90, 600))

    def measure(self, study, facts, replications):
        runs = [(INTERVALS, replications), (TESTS, replications // 3)]
        return measure_runs(study, runs, self.ranges)

    def parts(self, table):
        return {f"Test rows in {kind} clusters": own for kind, own in table.groupby("test rows")}


ATLASES = {"negbin": NegativeBinomial(), "families": Families(), "mixed": Mixed()}
