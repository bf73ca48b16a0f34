"""The atlas of NB1, zero-inflated and hurdle models. It writes results/atlas_families.md.

python experiments/atlas/families.py [SEED [DESIGNS [EFFORT]]]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from family_designs import design
from measure import ERRORS, INTERVALS, LEAST_ESTIMATED, RANGES, TESTS, measured

import simcount

# The methods were developed on seed 1, and the tests use seed 0.
SEED, DESIGNS, EFFORT = 2, 90, 2.0
RESULTS = Path(__file__).parents[2] / "results"
# A boundary is common in these models, and leaves their intervals a little more room.
WIDER = RANGES | {"rows": (93, 97.5), "total": (92, 98.5), "totals by group": (92, 98.5)}
ONLY_FITS = {"statistics": ["pit"], "procedures": {"p": "plugin"}, "samples": ["test"], "by": None}
FACTS = ["design", "model", "zero part", "rows", "terms", "mean", "dispersion", "zeros", "clusters"]


def measure(study, facts, replications, workers=None):
    """A row for each rate. It is empty where too few samples have an estimate."""
    fits = simcount.run(study | ONLY_FITS, replications=2 * replications, workers=workers).fits
    if fits.sel(status=["ok", "boundary"]).sum() < 2 * replications * LEAST_ESTIMATED:
        return pd.DataFrame()
    runs = [(INTERVALS, replications), (TESTS, replications // 2)]
    if not facts["exact"]:
        # Its coefficients go unjudged, so they get the quickest method.
        models = {label: model | {"inference": "wald"} for label, model in study["models"].items()}
        runs = [(INTERVALS | {"models": models}, replications)]
    table = pd.DataFrame(
        row
        for changes, count in runs
        for row in measured(
            simcount.run(study | changes, replications=count, workers=workers), *study["models"]
        )
    )
    if not facts["exact"]:
        table = table[~table.what.isin(["coefficients", "means"])]
    if facts["few zeros"]:
        table = table[~table.which.str.startswith("zero_")]
    # Where every replicate covers, their spread is no guide to the error.
    table.loc[table.rate == 100, "error"] = 100 * np.sqrt(0.98 * 0.02 / replications)
    low, high = np.array([WIDER[what] for what in table.what]).T
    return table.assign(
        **{"errors out": (table.rate - table.rate.clip(low, high)) / table.error.clip(1e-9)}
    )


def markdown(frame):
    cells = frame.map(lambda cell: f"{cell:.3g}" if isinstance(cell, float) else str(cell))
    rows = [frame.columns, ["---"] * frame.shape[1], *cells.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def overview(table):
    for what, (low, high) in WIDER.items():
        own = table[table.what == what]
        by_design = own.groupby("design").rate.mean()
        yield {
            "default": what,
            "range": f"{low:g} to {high:g}",
            "rates": len(own),
            "mean": by_design.mean(),
            "lowest design": by_design.min(),
            "highest design": by_design.max(),
            "typical error": own.error.median(),
            "outside": int((own["errors out"].abs() > ERRORS).sum()),
        }


def page(table, seed, designs, effort):
    worst = table.loc[table["errors out"].abs().sort_values(ascending=False).index]
    worst = worst.drop_duplicates(["design", "what"]).head(12)
    worst = worst.astype(dict.fromkeys(("design", "rows", "terms", "clusters"), int))
    return f"""# The atlas of NB1, zero-inflated and hurdle models

As [the atlas](atlas.md), for the [other families](../docs/families.md#where-they-hold). Of
{designs} designs drawn at random, {designs - table.design.nunique()} were left out because under
{LEAST_ESTIMATED:.0%} of their samples have an estimate. A design with clusters, or with a hurdle
fitted to a truth that has none, is judged on its forecasts alone, since its model is only close.
A zero part's coefficients are judged where 8 zeros are expected for each.

Rates are in percent. `lowest design` and `highest design` are of each design's average rate, and
`typical error` is one rate's Monte Carlo error. `outside` counts the rates more than {ERRORS}
errors outside their range.

{markdown(pd.DataFrame(overview(table)))}

## The worst cells

{markdown(worst[[*FACTS, "what", "which", "rate", "error", "errors out"]])}

By `python experiments/atlas/families.py {seed} {designs} {effort:g}`, where the last multiplies the
replicates. The methods were developed on another seed.
"""


def main(seed=SEED, designs=DESIGNS, effort=EFFORT):
    tables = []
    for number in range(int(designs)):
        study, facts = design(int(seed), number)
        work = 600 + facts["rows"] * (1 + facts["terms"] ** 1.5 / 10) + 2 * study["test"]["rows"]
        replications = int(effort * np.clip(2e5 / work, 30, 250))
        tables.append(measure(study, facts, replications).assign(design=number, **facts))
        print(f"{number + 1} of {designs:g}", end="\r", file=sys.stderr)
    table = pd.concat(tables, ignore_index=True).dropna(subset="rate")
    (RESULTS / "atlas").mkdir(exist_ok=True)
    table.to_csv(RESULTS / "atlas" / "family_rates.csv", index=False)
    text = page(table, int(seed), int(designs), effort)
    (RESULTS / "atlas_families.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
