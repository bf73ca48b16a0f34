import numpy as np
import pandas as pd
from writing import by_label, markdown, percent, run, write_page

from simcount import plot

# For each rate ratio of x1, from the tables at github.com/georgheinze/PoissonF.
PUBLISHED = {
    "share separated": [0.834, 0.511, 0.269, 0.095, 0.019, 0.002],
    "bias of Firth's estimate": [1.251, 0.339, 0.106, 0.017, 0.006, 0.001],
    "coverage of profile intervals": [0.928, 0.9536, 0.9628, 0.9586, 0.9509, 0.9534],
    "power of profile tests": [0.1934, 0.0918, 0.0445, 0.0414, 0.2563, 0.739],
}
PUBLISHED_REPLICATES = 10_000


def compared(result):
    firth = result.sel(model="firth_profile", term="x1", level=0.95)
    separated = result.fits.sel(model="likelihood", status="separated") / result.replications
    ours = (
        (separated, np.sqrt(separated * (1 - separated) / result.replications)),
        *((firth[name], firth[f"{name}_mcse"]) for name in ("bias", "coef_coverage", "power")),
    )
    for (name, published), (value, error) in zip(PUBLISHED.items(), ours, strict=True):
        z = (value - published) / error / np.sqrt(1 + result.replications / PUBLISHED_REPLICATES)
        yield pd.DataFrame(
            {
                "figure": name,
                "rate ratio": [f"{ratio:g}" for ratio in result.rate_ratio.values],
                "published": [f"{figure:.3f}" for figure in published],
                "ours": [f"{figure:.3f}" for figure in value.values],
                "z": z,
            }
        )


def main():
    result = run("firth")
    table = pd.concat(compared(result)).set_index(["figure", "rate ratio"])
    coverage = result.coef_coverage.sel(term="x1", level=0.95)
    rarest = coverage.isel(rate_ratio=0)
    write_page(
        "firth",
        "Firth's Poisson regression with rare events",
        plot.curve(result, "coef_coverage", term="x1"),
        f"""Joshi and others (2022, Statistical Methods in Medical Research 31:253) simulated 200
        rows with about 20 events. Of their {len(table)} figures below, the furthest from ours is
        {table.z.abs().max():.1f} combined standard errors away. Where x1 cuts the rate to a
        sixteenth, Firth's Wald interval covers {percent(rarest.sel(model="firth_wald"))}, and the
        profile interval {percent(rarest.sel(model="firth_profile"))}.""",
        """Coverage of 95% intervals for x1, in percent, by its rate ratio. Maximum likelihood is
        judged only on the samples that are not separated.""",
        markdown(by_label(100 * coverage, "rate_ratio")),
        """z is ours minus the published figure, in combined standard errors. The published study
        also required a least number of events, and of rows at each level, in every sample.""",
        markdown(table),
    )
