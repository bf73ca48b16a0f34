"""The atlas of random intercepts. It writes results/atlas_mixed.md.

python experiments/atlas/mixed.py [SEED [DESIGNS [EFFORT]]]
"""

import sys

import numpy as np
import pandas as pd
from families import RESULTS, WIDER, markdown, overview
from measure import ERRORS, INTERVALS, LEAST_ESTIMATED, TESTS, measured
from mixed_designs import design

import simcount

# The methods were developed on seed 1.
SEED, DESIGNS, EFFORT = 2, 40, 1.0
FACTS = ["design", "model", "test rows", "clusters", "rows", "terms", "mean", "size", "sd"]


def measure(study, replications, workers=None):
    """A row for each rate. It is empty where too few samples have an estimate."""
    runs = (INTERVALS, replications), (TESTS, replications // 3)
    results = [simcount.run(study | kind, replications=n, workers=workers) for kind, n in runs]
    if results[0].fits.sel(status=["ok", "boundary"]).sum() < replications * LEAST_ESTIMATED:
        return pd.DataFrame()
    table = pd.DataFrame(row for result in results for row in measured(result, *study["models"]))
    low, high = np.array([WIDER[what] for what in table.what]).T
    beyond = table.rate - table.rate.clip(low, high)
    return table.assign(**{"errors out": beyond / table.error.clip(1e-9)})


def page(table, seed, designs, effort):
    worst = table.loc[table["errors out"].abs().sort_values(ascending=False).index]
    worst = worst.drop_duplicates(["design", "what"]).head(12)
    worst = worst.astype(dict.fromkeys(("design", "clusters", "rows", "terms"), int))
    kinds = (
        f"## Test rows in {kind} clusters\n\n{markdown(pd.DataFrame(overview(own)))}"
        for kind, own in table.groupby("test rows")
    )
    overviews = "\n\n".join(kinds)
    return f"""# The atlas of random intercepts

As [the atlas](atlas.md), for {designs} designs drawn at random that are fitted with
[a random intercept](../docs/random-intercepts.md#where-it-holds). The tables leave out
{designs - table.design.nunique()}, in which under {LEAST_ESTIMATED:.0%} of samples
have an estimate.

Rates are in percent. `lowest design` and `highest design` are of each design's average rate, and
`typical error` is one rate's Monte Carlo error. `outside` counts the rates more than {ERRORS}
errors outside their range.

{overviews}

## The worst cells

{markdown(worst[[*FACTS, "what", "which", "rate", "error", "errors out"]])}

By `python experiments/atlas/mixed.py {seed} {designs} {effort:g}`, where the last multiplies the
replicates. The methods were developed on another seed.
"""


def main(seed=SEED, designs=DESIGNS, effort=EFFORT):
    tables = []
    for number in range(int(designs)):
        study, facts = design(int(seed), number)
        work = (50 + facts["rows"] + 2 * study["test"]["rows"]) * (
            3 if "negbin" in study["models"] else 1
        )
        replications = int(effort * np.clip(1e5 / work, 90, 600))
        tables.append(measure(study, replications).assign(design=number, **facts))
        print(f"{number + 1} of {designs}", end="\r", file=sys.stderr)
    table = pd.concat(tables, ignore_index=True).dropna(subset="rate")
    (RESULTS / "atlas").mkdir(exist_ok=True)
    table.to_csv(RESULTS / "atlas" / "mixed_rates.csv", index=False)
    text = page(table, int(seed), int(designs), effort)
    (RESULTS / "atlas_mixed.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
