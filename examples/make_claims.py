"""Write the made-up motor claims in this folder: claims.csv, and new_policies.csv to forecast."""

from pathlib import Path

import numpy as np
import pandas as pd

POLICIES, NEW = 2000, 8

rng = np.random.default_rng(1)
rows = POLICIES + NEW
table = pd.DataFrame(
    {
        "age": rng.integers(18, 80, rows),
        "region": rng.choice(["city", "rural", "suburb"], rows, p=[0.4, 0.25, 0.35]),
        "use": rng.choice(["private", "business"], rows, p=[0.8, 0.2]),
        "years": rng.uniform(0.5, 6, rows).round(2),
    }
)
log_rate = (
    0.3 - 0.015 * table.age + 0.4 * (table.region == "city") + 0.5 * (table.use == "business")
)
table["claims"] = rng.poisson(table.years * np.exp(log_rate) * rng.gamma(2, 1 / 2, rows))

folder = Path(__file__).parent
table[:POLICIES].to_csv(folder / "claims.csv", index=False)
table[POLICIES:].drop(columns="claims").to_csv(folder / "new_policies.csv", index=False)
