import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from writing import markdown, run, write_page

from simcount.plot.canvas import styled
from simcount.plot.chart import colour

# From the GLM vignette of the R package ciTools (Haman, 2017): coverage, width, and its error.
PUBLISHED = {
    ("poisson", "20"): (0.9585, 28.9824, 0.0089),
    ("poisson", "250"): (0.9573, 28.9146, 0.0074),
    ("poisson", "2000"): (0.9542, 28.8923, 0.0076),
    ("negbin", "20"): (0.9225, 99.5669, 0.200),
    ("negbin", "50"): (0.9441, 104.9926, 0.129),
    ("negbin", "250"): (0.9503, 107.7405, 0.064),
    ("negbin", "2000"): (0.9495, 108.2864, 0.035),
}
PUBLISHED_REPLICATES = 10_000


def compared(result):
    for (family, n), (coverage, width, width_error) in PUBLISHED.items():
        ours = result.sel(family=family, model=family, n=n, sample="test").squeeze()
        row = {"family": family, "n": n}
        coverage_error = np.sqrt(coverage * (1 - coverage) / PUBLISHED_REPLICATES)
        for name, value, error in (
            ("coverage", coverage, coverage_error),
            ("width", width, width_error),
        ):
            z = (float(ours[name]) - value) / np.hypot(error, float(ours[f"{name}_mcse"]))
            row |= {
                f"{name}, published": f"{value:.4f}",
                f"{name}, ours": f"{float(ours[name]):.4f}",
                f"{name}, z": z,
            }
        yield row


@styled
def differences(table):
    figure = Figure((8, 3.2), layout="constrained")
    axis = figure.subplots()
    for i, name in enumerate(("coverage", "width")):
        axis.plot(
            [f"{family}\nn = {n}" for family, n in table.index],
            table[f"{name}, z"],
            "os"[i],
            color=colour(i),
            label=name,
        )
    axis.axhspan(-3.5, 3.5, color="#eeeeee", zorder=0, label="within 3.5")
    axis.set(ylabel="Ours minus published,\nin combined standard errors", ylim=(-5, 5))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def main():
    table = pd.DataFrame(compared(run("citools"))).set_index(["family", "n"])
    largest = table.filter(like=", z").abs().max().max()
    write_page(
        "citools",
        "Reproducing the ciTools coverage table",
        differences(table),
        f"""The GLM vignette of the R package ciTools (Haman, 2017) reports 95% intervals from
        2,000 coefficient draws, with the size fixed and one count sampled from each. Of its 14
        figures, the furthest from ours is {largest:.1f} combined standard errors away.""",
        "z is ours minus the published figure, in combined standard errors.",
        markdown(table),
    )
