"""An atlas's page: the rates of each default, and the worst cells."""

import sys
import textwrap
from pathlib import Path

import pandas as pd
from measure import ERRORS, LEAST_ESTIMATED

sys.path.append(str(Path(__file__).parents[1]))
from markdown_table import markdown

AMONG_PRECISE = (
    "`lowest` and `highest` are among the rates whose Monte Carlo error is at most one point."
)
BY_DESIGN = (
    "`lowest design` and `highest design` are of each design's average rate, and `typical error` "
    "is one rate's Monte Carlo error."
)
WHOLE = ["design", "rows", "terms", "levels", "clusters"]


def extremes(rates, by_design):
    if not by_design:
        precise = rates.rate[rates.error <= 1]
        return {"lowest": precise.min(), "highest": precise.max()}
    averages = rates.groupby("design").rate.mean()
    return {
        "lowest design": averages.min(),
        "highest design": averages.max(),
        "typical error": rates.error.median(),
    }


def overview(atlas, table):
    for what, (low, high) in atlas.ranges.items():
        rates = table[table.what == what]
        yield {
            "default": what,
            "range": f"{low:g} to {high:g}",
            "rates": f"{len(rates):,}",
            "mean": rates.groupby(["design", "model"]).rate.mean().mean(),
            **extremes(rates, atlas.by_design),
            "outside": int((rates["errors out"].abs() > ERRORS).sum()),
        }


def worst_cells(atlas, table):
    worst = table.loc[table["errors out"].abs().sort_values(ascending=False).index]
    worst = worst.drop_duplicates(["design", "what"]).head(12)
    worst = worst.astype({name: int for name in WHOLE if name in worst})
    return worst[[*atlas.facts, "what", "which", "rate", "error", "errors out"]]


def written(block):
    if isinstance(block, pd.DataFrame):
        return markdown(block, "{:.3g}", index=False)
    return textwrap.fill(" ".join(block.split()), 100, break_on_hyphens=False)


def page(atlas, tables, designs, command):
    table = pd.concat([one for one in tables if len(one)], ignore_index=True).dropna(subset="rate")
    introduction = atlas.introduction.format(
        designs=designs,
        too_large=designs - len(tables),
        left_out=len(tables) - table.design.nunique(),
        least=f"{LEAST_ESTIMATED:.0%}",
        rows=f"{table.rows.max():,.0f}",
        terms=f"{table.terms.max():.0f}",
    )
    legend = f"""Each coefficient, each group's total and each test, in-sample and held out, gives
        one rate, in percent. Intervals are at 95%, and those for rows are randomized.
        {BY_DESIGN if atlas.by_design else AMONG_PRECISE} `outside` counts the rates more than
        {ERRORS} errors outside their range."""
    blocks = [f"# {atlas.title}", introduction, legend]
    for heading, part in atlas.parts(table).items():
        if heading:
            blocks.append(f"## {heading}")
        blocks.append(pd.DataFrame(overview(atlas, part)))
    source = f"""By `{command}`, where the last number multiplies the replicates. The methods were
        developed on another seed."""
    blocks += ["## The worst cells", worst_cells(atlas, table), source]
    return "\n\n".join(map(written, blocks)) + "\n"
