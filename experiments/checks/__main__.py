"""A study of the check itself: how often it cries wolf, and how often it names a real fault.

python experiments/checks

DHARMa's column needs Rscript, with MASS and DHARMa.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from faults import FORMULA, KINDS, planted
from right import right
from textbook import textbook_p_value

import simcount

sys.path.append(str(Path(__file__).parents[1]))
from markdown_table import markdown

# The check was developed on seed 1.
SEED, DESIGNS, SAMPLES = 2, 411, 60
# In rows times terms. Larger designs would take most of the time.
MOST_ENTRIES, MOST_CLUSTERED = 150_000, 10_000
IN_DHARMA = ("none", "serial", "overdispersion", "underdispersion", "zeros")
HERE = Path(__file__).parent


def first_fault(formula, data, options):
    found = simcount.findings(simcount.check(formula, data, **options))
    return next(iter(found.kind[~found.kind.isin(["note", "overfit"])]), "none")


def false_alarms():
    for number in range(DESIGNS):
        if (case := right(SEED, number)) is None:
            continue
        data, formula, options, facts = case
        entries = facts["rows"] * facts["terms"]
        if entries > (MOST_CLUSTERED if "cluster" in options else MOST_ENTRIES):
            continue
        try:
            alarm = first_fault(formula, data, options) != "none"
        except simcount.InputError:
            alarm = np.nan
        yield {
            "alarm": alarm,
            "all": True,
            "means under 1": facts["mean"] < 1,
            "20 levels or more": facts["levels"] >= 20,
            "under 8 rows a term": facts["rows"] < 8 * facts["terms"],
            **{f"`--{name}`": name in options for name in ("by", "time", "cluster", "split")},
            "under 200 rows": facts["rows"] < 200,
            "5,000 rows or more": facts["rows"] >= 5000,
        }


def dharma(sets):
    if not shutil.which("Rscript"):
        return pd.Series(dtype=float)
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(sets).to_csv(path := Path(folder, "sets.csv"))
        printed = subprocess.check_output(["Rscript", HERE / "dharma.R", path], text=True)
    found = pd.read_csv(io.StringIO(printed))
    return 100 * (found.p < 0.05).groupby(found.kind).mean()


def faults_named():
    rows, sets = [], []
    for kind in KINDS:
        rng = np.random.default_rng([SEED, KINDS.index(kind)])
        for _ in range(SAMPLES):
            data, options = planted(rng, kind)
            (family,), named = options["models"], first_fault(FORMULA, data, options)
            p_value = textbook_p_value(data, kind, family)
            textbook = np.nan if kind == "none" else p_value < 0.05
            ours = named != "none" if kind == "none" else named == kind
            rows.append({"fault": kind, "textbook": textbook, "named first": ours})
            if kind in IN_DHARMA:
                sets.append(data.assign(set=len(sets), kind=kind, family=family))
    table = pd.DataFrame(rows).set_index("fault").astype(float).groupby("fault", sort=False).mean()
    return (100 * table).assign(DHARMa=dharma(sets))


def main():
    cases = pd.DataFrame(false_alarms())
    done = cases.dropna()
    alarms = pd.DataFrame(
        {
            "designs": name,
            "checks": done[name].sum(),
            "any fault": 100 * done.alarm[done[name]].mean(),
        }
        for name in done.columns[1:]
    )
    page = f"""# How often is a check right?

## False alarms

One sample from each of the [atlas's](atlas.md) designs with 40 to 50,000 rows, checked with a model
that is right. Rows times terms are at most {MOST_ENTRIES:,}, or {MOST_CLUSTERED:,} with clusters.
The percentage counts any finding but `note` and `overfit`. Its Monte Carlo error is
22 over the root of the number of checks. {len(cases) - len(done)} more checks were refused, for
want of an estimate.

{markdown(alarms.set_index("designs").astype(float), "{:.3g}")}

## Faults named

{SAMPLES} samples for each fault, of 200 to 1,500 rows, with `{FORMULA}` and an exposure. Each fault
is sized by its textbook test's asymptotic power of 95%, and the table gives what that test finds.
It knows what to look for, where the check shares its 5% among about fifteen looks. DHARMa's figure
is its own test for that fault at 5%. Under `none`, both are false alarms, DHARMa's by any of its
tests of dispersion, zeros and uniformity. Monte Carlo errors are up to 6.5 points.

{markdown(faults_named(), "{:.3g}")}

By `python experiments/checks`.
"""
    (HERE.parents[1] / "results" / "checks.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
