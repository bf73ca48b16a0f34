"""Run every default on designs drawn at random, and write the worst cells to results/atlas.md.

python experiments/atlas [SEED [DESIGNS]]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from designs import design
from measure import ERRORS, LEAST_ESTIMATED, RANGES, measure

# The methods were developed on seed 1, and the tests use seed 0.
SEED, DESIGNS = 2, 100
RESULTS = Path(__file__).parents[2] / "results"
FACTS = ["design", "rows", "terms", "levels", "mean", "size", "clusters", "model"]


def replications(facts):
    """As many as take a few seconds, within reason."""
    work = (facts["rows"] + 50) * (60 + facts["terms"] + facts["terms"] ** 2 / 20)
    return int(np.clip(2.5e7 / work / (3 if facts["clusters"] else 1), 60, 2000))


def run(seed, designs):
    tables = []
    for number in range(designs):
        study, facts = design(seed, number)
        tables.append(measure(study, replications(facts)).assign(design=number, **facts))
        print(f"{number + 1} of {designs}", end="\r", file=sys.stderr)
    return pd.concat(tables, ignore_index=True)


def markdown(frame):
    cells = frame.map(lambda cell: f"{cell:.3g}" if isinstance(cell, float) else str(cell))
    rows = [frame.columns, ["---"] * frame.shape[1], *cells.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def overview(table):
    for what, (low, high) in RANGES.items():
        own = table[table.what == what]
        precise = own[own.error <= 1]
        yield {
            "default": what,
            "range": f"{low:g} to {high:g}",
            "rates": f"{len(own):,}",
            "mean": own.groupby(["design", "model"]).rate.mean().mean(),
            "lowest": precise.rate.min(),
            "highest": precise.rate.max(),
            "outside": int((own["errors out"].abs() > ERRORS).sum()),
        }


def page(table, seed, designs):
    worst = table.loc[table["errors out"].abs().sort_values(ascending=False).index]
    worst = worst.drop_duplicates(["design", "what"]).head(12)
    worst = worst.astype(dict.fromkeys(("design", "rows", "terms", "levels", "clusters"), int))
    left_out = designs - table.design.nunique()
    return f"""# The atlas

Do the defaults hold their level on any design? Of {designs} designs drawn at random, each with a
model that is right, {left_out} were left out because under {LEAST_ESTIMATED:.0%} of their samples
have an estimate. [Inference](../docs/inference.md#where-it-holds) gives the range that they span.

Each coefficient, each group's total and each test, in-sample and held out, gives one rate, in
percent. Intervals are at 95%, and those for rows are randomized. `lowest` and `highest` are among
the rates whose Monte Carlo error is at most one point. `outside` counts those more than {ERRORS}
errors outside their range.

{markdown(pd.DataFrame(overview(table)))}

## The worst cells

{markdown(worst[[*FACTS, "what", "which", "rate", "error", "errors out"]])}

A design has from 60 to 2,000 replicates, the fewer the larger it is. By
`python experiments/atlas {seed} {designs}`; the methods were developed on another seed.
"""


if __name__ == "__main__":
    seed, designs = [*map(int, sys.argv[1:]), *[SEED, DESIGNS][len(sys.argv) - 1 :]]
    table = run(seed, designs).dropna(subset="rate")
    (RESULTS / "atlas").mkdir(exist_ok=True)
    table.to_csv(RESULTS / "atlas" / "rates.csv", index=False)
    (RESULTS / "atlas.md").write_text(page(table, seed, designs), encoding="utf-8")
