"""What a user waits for at the command line, on two cores."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import ROOT, SIMCOUNT, duration, process, speed_study

from simcount.config.files import as_toml

TWO_MODELS = "--model", "poisson", "negbin"
FIRST_FORECAST = """
import simcount
simcount.fit("y ~ 1", {"y": [1, 5, 2, 9]}).predict().interval()
"""


def wide_table(path, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 25)).round(4)).add_prefix("x")
    frame["region"] = rng.choice(list("abcde"), rows)
    frame["years"] = rng.uniform(0.5, 2, rows).round(2)
    frame["n"] = rng.poisson(frame.years * np.exp(0.5 + 0.3 * frame.x0) * rng.gamma(2, 0.5, rows))
    frame.to_csv(path, index=False)


def rows():
    yield ["work", "time", "peak memory"]
    with tempfile.TemporaryDirectory() as name:
        folder, readme_study = Path(name), ROOT / "configs" / "coverage.toml"

        def timed(work, *arguments, repeats=1, **options):
            seconds, megabytes, _ = min(
                process([*SIMCOUNT, *arguments], cwd=folder, **options) for _ in range(repeats)
            )
            return [work, duration(seconds), f"{megabytes:,.0f} MB"]

        def empty_cache(name):
            return os.environ | {"NUMBA_CACHE_DIR": str(folder / name)}

        yield timed("`simcount --help`", "--help", repeats=5)
        (folder / "tiny.toml").write_text(as_toml(speed_study(30, replications=20)))
        yield timed(
            "a tiny study, without its report", "run", "tiny.toml", "--no-report", repeats=3
        )
        seconds, megabytes, _ = process([SIMCOUNT[0], "-c", FIRST_FORECAST], env=empty_cache("one"))
        yield ["a first `fit`, `predict` and `interval`", duration(seconds), f"{megabytes:,.0f} MB"]
        yield timed("`simcount compile`", "compile", env=empty_cache("all"))
        yield timed(
            "the README's study, with compilation and report",
            "run",
            readme_study,
            env=empty_cache("second"),
        )
        yield timed("the same once compiled", "run", readme_study, "--out", "again")
        yield timed("its report alone", "report", "again", repeats=2)
        for rows, models, named in (
            (100_000, "the default five models", ()),
            (100_000, "two models", TWO_MODELS),
            (1_000_000, "two models", TWO_MODELS),
        ):
            wide_table(folder / "wide.csv", rows)
            arguments = "wide.csv", "--formula", "n ~ .", "--exposure", "years", "--overwrite"
            work = f"a 5-fold `simcount check` of {rows:,} rows and 30 terms, {models}"
            yield timed(work, "check", *arguments, *named)
