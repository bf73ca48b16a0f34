"""Made the folders beside it. Run it here with simcount 0.1.0, and with no later version."""

import numpy as np
import pandas as pd

from simcount.cli import main

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": rng.normal(45, 12, 80).round(1),
            "region": rng.choice(["east", "north", "Zürich"], 80),
            "years": rng.uniform(0.5, 3, 80).round(2),
        }
    )
    rows["n"] = rng.negative_binomial(2, 2 / (2 + rows.years * np.exp(0.02 * rows.age)))
    rows.to_csv("rows.csv", index=False)

    for command in (
        "run study.toml --out study",
        "report study --figures png svg pdf --tables md csv",
        "run table.toml --out table --no-report",
        "check rows.csv --formula n~age+region --exposure years --by region --folds 2 --out check"
        " --no-report --write-study written.toml",
    ):
        assert main(command.split()) == 0
