import numpy as np
import pandas as pd
from writing import markdown, percent, run, write_page

from simcount import plot

# The power of the Wald test in each design, from github.com/keaven/gsDesignNB.
PUBLISHED = {"rare": 0.899, "moderate": 0.912, "frequent": 0.910, "dispersed": 0.909}
PUBLISHED_ERROR = 0.005


def main():
    result = run("trial")
    arm = result.sel(term="arm", level=0.95, design=list(PUBLISHED))
    power, size = arm.sel(rate_ratio=0.7), arm.power.sel(rate_ratio=1)
    wald, published = power.sel(model="wald"), np.array(list(PUBLISHED.values()))
    table = pd.DataFrame(
        {
            "Wald power, published": 100 * published,
            "ours": 100 * wald.power,
            "z": (wald.power - published) / np.hypot(wald.power_mcse, PUBLISHED_ERROR),
            "score power": 100 * power.power.sel(model="score"),
            "Wald size": 100 * size.sel(model="wald"),
            "score size": 100 * size.sel(model="score"),
        },
        pd.Index(PUBLISHED, name="design"),
    )
    write_page(
        "trial",
        "The power of a trial with recurrent events",
        plot.power_curve(result, x="design"),
        f"""The article on score and Wald tests of the R package gsDesignNB sizes two-arm trials for
        90% power, with a year's follow-up and some dropout. Of four published powers, the furthest
        from ours is {table.z.abs().max():.1f} combined standard errors away. With no effect, the
        5% Wald test rejects in {percent(size.sel(model="wald").mean())} of trials over the four
        designs, and the score test in {percent(size.sel(model="score").mean())}.""",
        f"""In percent, with Monte Carlo errors of at most {100 * float(arm.power_mcse.max()):.1f}.
        z is ours minus the published figure, in combined standard errors.""",
        markdown(table),
    )
