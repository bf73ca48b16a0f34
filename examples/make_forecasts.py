"""Write forecasts.csv: simulated weekly counts, and forecasts that are too low in one region."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

SIZE = 12
LEVELS = {"coast": 14, "hills": 5, "plain": 22}
SEASON = np.exp(0.6 * np.cos(np.pi * (np.arange(53) - 4) / 26))

rows = pd.DataFrame(
    [
        (
            f"2025-W{week:02}",
            region,
            round(level * SEASON[week], 2),
        )
        for week in range(1, 53)
        for region, level in LEVELS.items()
    ],
    columns=["week", "region", "expected"],
).assign(size=SIZE)
true = rows.expected * np.where(rows.region == "hills", 1.5, 1)
rows.insert(2, "cases", np.random.default_rng(7).negative_binomial(SIZE, SIZE / (SIZE + true)))
for p in (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975):
    rows[f"q{p}"] = stats.nbinom.ppf(p, SIZE, SIZE / (SIZE + rows.expected)).astype(int)
rows.to_csv(Path(__file__).with_name("forecasts.csv"), index=False)
