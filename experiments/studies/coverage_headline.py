"""The README's figure."""

from writing import run, save_figure

from simcount import plot


def main():
    result = run("coverage", statistics=["coverage"])
    save_figure(plot.coverage(result, statistic="coverage_randomized", model="negbin"), "coverage")
