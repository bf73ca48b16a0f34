"""Search random studies for any that take far longer than their size warrants.

    python experiments/cliffs.py SEED STUDIES

Each is one of the atlas's designs, pushed to harder means and sizes, under a procedure drawn at
random and with every statistic. The time is per row and model, less the study's fixed cost.
"""

import math
import sys
import time
from pathlib import Path

import numpy as np

import simcount
from simcount.statistics import STATISTICS

sys.path.insert(0, str(Path(__file__).parent / "atlas"))
from designs import design, log_uniform

PROCEDURES = ("plugin", "integrated", "integrated", "draws", "bootstrap", "calibrated", "conformal")
MOST_VALUES = 20_000


def study(seed, number):
    rng = np.random.default_rng([seed, number, 1])
    for attempt in range(100):
        config, facts = design(seed, 100 * number + attempt)
        if facts["rows"] * facts["terms"] <= MOST_VALUES:
            break
    if rng.random() < 0.5:
        facts["mean"] = config["truth"]["mean_count"] = log_uniform(rng, facts["mean"], 1e8)
    if rng.random() < 0.3 and facts["size"] < math.inf:
        facts["size"] = config["truth"]["size"] = log_uniform(rng, 0.03, 1e4)
    facts["procedure"] = str(rng.choice(PROCEDURES))
    groups = {entry.group for entry in STATISTICS.values()} - {"hypotheses"}
    config["statistics"] = sorted(groups if config["by"] else groups - {"strata"})
    config["procedures"] = {"p": facts["procedure"]}
    del config["categories"]
    return config, facts


def seconds(config, replicates):
    began = time.process_time()
    simcount.run(config, replications=replicates, workers=1)
    return time.process_time() - began


def microseconds_per_row(config):
    seconds(config, 2)
    few = seconds(config, 2)
    more = 4 if few > 1 else 18
    each = (seconds(config, more) - few) / (more - 2)
    return 1e6 * each / (config["train"]["rows"] + config["test"]["rows"]) / len(config["models"])


if __name__ == "__main__":
    for number in range(int(sys.argv[2])):
        config, facts = study(int(sys.argv[1]), number)
        described = ", ".join(
            f"{name} {value if isinstance(value, str) else f'{value:.3g}'}"
            for name, value in facts.items()
        )
        print(f"{microseconds_per_row(config):8.1f} µs a row: {number}, {described}", flush=True)
