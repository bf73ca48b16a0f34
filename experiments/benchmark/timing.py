"""Clocks, memory, and the shape of a row of results."""

import shutil
import subprocess
import sys
import time
import tomllib
import warnings
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SIMCOUNT = [sys.executable, "-m", "simcount"]
COMPARISON = ["work", "simcount", "fastest peer", "ratio", "other peers (ratio)"]
# A child's peak memory starts from its parent's, so commands get a small parent.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds = time.perf_counter() - began
print("", seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, sep="\\t")
"""


def clock(work, per=1):
    """A function that does the work, and returns its seconds for each of `per` items."""

    def timed():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            began = time.perf_counter()
            work()
            return (time.perf_counter() - began) / per

    return timed


def race(clocks, rounds=4):
    """The least time of each. They take turns, so that a busy spell hits them all alike."""
    clocks = {name: timed for name, timed in clocks.items() if timed}
    laps = [{name: timed() for name, timed in clocks.items()} for _ in range(rounds)]
    return {name: min(lap[name] for lap in laps) for name in clocks}


def process(command, **options):
    """The seconds, peak megabytes and output of a command."""
    launched = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launched, capture_output=True, text=True, check=True, **options)
    output, seconds, kilobytes = done.stdout.rsplit("\t", 2)
    return float(seconds), int(kilobytes) / 1e3, output


def in_r(*arguments):
    """A clock for peers.R, or None without R."""
    if rscript := shutil.which("Rscript"):
        return lambda: float(process([rscript, HERE / "peers.R", *arguments])[2])
    return None


def duration(seconds):
    scale, unit = next(
        pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "ns")) if seconds >= pair[0]
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x"


def compared(work, ours, peers):
    (name, fastest), *others = sorted(peers.items(), key=lambda peer: peer[1])
    rest = ", ".join(f"{other} ({times(seconds / ours)})" for other, seconds in others)
    return [work, duration(ours), f"{name}, {duration(fastest)}", times(fastest / ours), rest]


def raced(work, ours, peers, rounds=4):
    seconds = race({"simcount": ours} | peers, rounds)
    return compared(work, seconds.pop("simcount"), seconds)


def speed_study(rows=200, intercept=1.0, size=2, covariates=3, procedure="plugin", **changes):
    """configs/speed.toml, or the same at another size."""
    config = tomllib.loads((ROOT / "configs" / "speed.toml").read_text())
    names = [f"x{i + 1}" for i in range(covariates)]
    config["truth"] |= {"size": size, "covariates": {name: {"dist": "normal"} for name in names}}
    config["truth"]["coefficients"]["Intercept"] = intercept
    for model in config["models"].values():
        model["formula"] = " + ".join(names)
    config |= {"train": {"rows": rows}, "test": {"rows": rows}, "procedures": {"p": procedure}}
    return {key: value for key, value in (config | changes).items() if value is not None}
