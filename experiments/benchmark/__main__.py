"""Time simcount beside its peers, and write the tables into docs/speed.md.

    python experiments/benchmark [SECTION ...]

It needs `pip install ".[benchmark]"`, Linux, and a machine with nothing else to do. R's peers join
in if Rscript, with fastglm, MASS and SimDesign, is on PATH. Each section has its own process.
"""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

ONE_CORE = ("studies", "fits", "levels", "mixed", "families", "interfaces", "checking", "cliffs")
TWO_CORES = ("waits", "solving", "scaling")
PAGE = Path(__file__).parents[2] / "docs" / "speed.md"
SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def measure(section):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[: 1 if section in ONE_CORE else 2])
    lines = []
    for row in importlib.import_module(section).rows():
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    lines.insert(1, "|" + " --- |" * (lines[0].count(" | ") + 1))
    table = "\n".join([f"<!-- {section} -->", *lines, "<!-- end -->"])
    old = rf"<!-- {section} -->.*?<!-- end -->"
    PAGE.write_text(re.sub(old, lambda _: table, PAGE.read_text("utf-8"), flags=re.DOTALL), "utf-8")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        measure(sys.argv[2])
    else:
        for section in sys.argv[1:] or ONE_CORE + TWO_CORES:
            command = [sys.executable, str(Path(__file__).parent), "--here", section]
            subprocess.run(command, env=os.environ | SINGLE_THREADED, check=True)
