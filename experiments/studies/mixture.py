import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from writing import config, markdown, percent, run, write_page

import simcount
from simcount.plot.canvas import styled
from simcount.plot.chart import colour

WINDOWS = ((0, 200), (200, 400), (400, 600), (600, 800))


@styled
def histograms(samples):
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplot_mosaic([["pooled"] * 4, list(samples)[1:]])
    for name, counts in samples.items():
        support = np.arange(int(counts.quantile(0.995)) + 2)
        shares = np.bincount(counts, minlength=len(support))[: len(support)] / len(counts)
        axes[name].bar(support, shares, color="#a8c8e0", label="observed")
        axes[name].plot(
            support,
            simcount.Forecast(counts.mean()).pmf(support),
            color=colour(0),
            label="Poisson with the same mean",
        )
        axes[name].set(title=f"{name} ({len(counts):,} rows)", xlabel="Count")
    figure.supylabel("Share of rows")
    axes["pooled"].legend()
    return figure


def main():
    rows = simcount.simulate(config("mixture")).query("sample == 'train'")
    covariates = rows[["x1", "x2", "x3"]]
    samples = {"pooled": rows.y} | {
        f"{low}-{high}": rows.y[((covariates >= low) & (covariates <= high)).all(axis=1)]
        for low, high in WINDOWS
    }
    moments = pd.DataFrame(
        {name: {"mean": y.mean(), "variance": y.var()} for name, y in samples.items()}
    ).T.rename_axis("rows")
    moments["variance / mean"] = moments["variance"] / moments["mean"]
    fit = simcount.fit("y ~ 0 + x1 + x2 + x3", rows, "poisson")
    truth = pd.Series(config("mixture")["truth"]["coefficients"])
    pearson = ((rows.y - fit.predict().mean) ** 2 / fit.predict().mean).mean()
    fair = run("mixture").coverage_randomized.sel(sample="test").squeeze()
    write_page(
        "mixture",
        "Poisson given the covariates is not Poisson when pooled",
        histograms(samples),
        f"""Each count is Poisson around its own mean, but the means are lognormal. Pooled, the
        counts have mean {rows.y.mean():.1f} and variance {rows.y.var():.0f}, where theory gives
        13.8 and 187 and a Poisson would have the two equal. Around the fitted means the ratio
        is {pearson:.3f}. One Poisson for all rows gives 95% intervals with randomized coverage
        {percent(fair.sel(model="pooled"))}, and the regression's have
        {percent(fair.sel(model="conditional"))}.""",
        (
            "A window keeps the rows with all three covariates in its range. Narrow as it is, "
            "some mixing is left."
        ),
        markdown(moments, "{:.2f}"),
        "The coefficients are recovered.",
        markdown(
            pd.DataFrame(
                {"true": truth, "estimate": fit.coef, "standard error": fit.se}
            ).rename_axis("term"),
            "{:.7f}",
        ),
    )
