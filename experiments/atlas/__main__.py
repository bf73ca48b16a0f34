"""Run every default on designs drawn at random, and write the worst cells to a page in results/.

python experiments/atlas NAME [SEED [DESIGNS [EFFORT]]]

NAME is negbin, families or mixed. EFFORT multiplies the replicates. Finished designs are kept in
results/atlas/, and reused: delete that folder after changing the code.
"""

import sys
from pathlib import Path

import pandas as pd
from atlases import ATLASES
from page import page

RESULTS = Path(__file__).parents[2] / "results"


def tables(name, seed, designs, effort):
    """One for each design that there is time for."""
    atlas = ATLASES[name]
    for number in range(designs):
        study, facts = atlas.design(seed, number)
        if not (count := atlas.replications(study, facts, effort)):
            continue
        kept = RESULTS / "atlas" / f"{name}_{seed}_{number}_{count}.csv"
        if not kept.exists():
            table = atlas.measure(study, facts, count)
            table.assign(design=number, **facts).to_csv(kept, index=False)
        yield pd.read_csv(kept)
        print(f"{number + 1} of {designs}", end="\r", file=sys.stderr)


def main(name, *given):
    atlas = ATLASES[name]
    seed, designs, effort = (*map(float, given), *atlas.settings[len(given) :])
    (RESULTS / "atlas").mkdir(exist_ok=True)
    found = list(tables(name, int(seed), int(designs), effort))
    command = f"python experiments/atlas {name} {seed:g} {designs:g} {effort:g}"
    text = page(atlas, found, int(designs), command)
    (RESULTS / atlas.file).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ATLASES:
        sys.exit(__doc__)
    main(*sys.argv[1:])
