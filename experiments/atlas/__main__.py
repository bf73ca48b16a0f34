"""Run every default on designs drawn at random, and write the worst cells to results/atlas.md.

python experiments/atlas [SEED [DESIGNS [SECONDS]]]

SECONDS is about what each design may take. Finished designs are kept in results/atlas/, and reused:
delete that folder after changing the code.
"""

import sys
from pathlib import Path

import pandas as pd
from designs import design
from measure import ERRORS, LEAST_ESTIMATED, RANGES, measure

# The methods were developed on seed 1, and the tests use seed 0.
SEED, DESIGNS, SECONDS = 2, 100, 5
FEWEST, MOST = 50, 2000
RESULTS = Path(__file__).parents[2] / "results"
FACTS = ["design", "rows", "terms", "levels", "mean", "size", "clusters", "model"]


def replications(study, facts, seconds):
    """As many as should fit in the time. It is not clocked, so that the atlas can be repeated."""
    rows, terms = facts["rows"] + study["test"]["rows"], facts["terms"]
    each = 2e-3 + rows * (2e-5 + 3e-7 * terms + 1.5e-8 * terms**2) * len(study["models"])
    return min(int(seconds / each / (4 if facts["clusters"] else 1)), MOST)


def run(seed, designs, seconds):
    """A table for each design that there is time for."""
    for number in range(designs):
        study, facts = design(seed, number)
        if (count := replications(study, facts, seconds)) < FEWEST:
            continue
        kept = RESULTS / "atlas" / f"{seed}_{number}_{count}.csv"
        if not kept.exists():
            measure(study, count).assign(design=number, **facts).to_csv(kept, index=False)
        yield pd.read_csv(kept)
        print(f"{number + 1} of {designs}", end="\r", file=sys.stderr)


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


def page(tables, seed, designs, seconds):
    table = pd.concat(tables, ignore_index=True).dropna(subset="rate")
    worst = table.loc[table["errors out"].abs().sort_values(ascending=False).index]
    worst = worst.drop_duplicates(["design", "what"]).head(12)
    worst = worst.fillna({"which": ""})
    worst = worst.astype(dict.fromkeys(("design", "rows", "terms", "levels", "clusters"), int))
    left_out = len(tables) - table.design.nunique()
    return f"""# The atlas

Do the defaults hold their level on any design? Of {designs} designs drawn at random, each with a
model that is right, {designs - len(tables)} were too large for the time allowed, and {left_out}
were left out because under {LEAST_ESTIMATED:.0%} of their samples have an estimate. The largest
that were run have {table.rows.max():,.0f} rows, or {table.terms.max():.0f} terms.
[Inference](../docs/inference.md#where-it-holds) gives the range that they span.

Each coefficient, each group's total and each test, in-sample and held out, gives one rate, in
percent. Intervals are at 95%, and those for rows are randomized. `lowest` and `highest` are among
the rates whose Monte Carlo error is at most one point. `outside` counts those more than {ERRORS}
errors outside their range.

{markdown(pd.DataFrame(overview(table)))}

## The worst cells

{markdown(worst[[*FACTS, "what", "which", "rate", "error", "errors out"]])}

A design has from {FEWEST} to {MOST:,} replicates, the fewer the larger it is. By
`python experiments/atlas {seed} {designs} {seconds}`; the methods were developed on another seed.
"""


if __name__ == "__main__":
    settings = [*map(int, sys.argv[1:]), *[SEED, DESIGNS, SECONDS][len(sys.argv) - 1 :]]
    (RESULTS / "atlas").mkdir(exist_ok=True)
    (RESULTS / "atlas.md").write_text(page(list(run(*settings)), *settings), encoding="utf-8")
