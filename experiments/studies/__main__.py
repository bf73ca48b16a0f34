"""Run the shipped studies, and write each one's figure, table and conclusion to results/.

python experiments/studies [NAME ...]
"""

import importlib
import sys
import time

NAMES = (
    "coverage_headline",
    "procedures",
    "discreteness",
    "wrong_family",
    "zeros",
    "false_alarms",
    "optimism",
    "totals",
    "changed_population",
    "mixture",
    "citools",
    "firth",
    "trial",
    "cluster_trial",
    "small_samples",
)

for name in sys.argv[1:] or NAMES:
    began = time.perf_counter()
    importlib.import_module(name).main()
    print(f"{name}: {time.perf_counter() - began:.0f} s", flush=True)
