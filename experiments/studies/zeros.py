import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from writing import markdown, percent, run, write_page

import simcount

MODELS = ("zero_inflated", "hurdle")


def figure_of(gains):
    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = figure.subplots(gains.sizes["n"], gains.sizes["zeros"], sharex=True, sharey="col")
    for row, n in zip(panels, gains.n.values, strict=True):
        for panel, zeros in zip(row, gains.zeros.values, strict=True):
            for model in MODELS:
                here = gains.sel(n=n, zeros=zeros, model=model)
                errors = 2 * here.difference_mcse
                panel.errorbar(here["count"], here.difference, errors, marker="o", label=model)
            panel.axhline(0, color="grey", linewidth=0.8)
            panel.set(title=f"{n} rows, zeros: {zeros}", xscale="log")
            panel.set_xticks(counts := gains["count"].values, [f"{count:g}" for count in counts])
            panel.minorticks_off()
    panels[0, 0].legend()
    figure.supxlabel("typical count where there is no extra zero")
    figure.supylabel("gain in log score over negbin")
    return figure


def main():
    result = run("zeros")
    pairs = [simcount.compare(result, "log_score", model=("negbin", model)) for model in MODELS]
    gains = xr.concat(pairs, pd.Index(MODELS, name="model")).sel(sample="test").squeeze(drop=True)
    gain, test = gains.difference, result.sel(sample="test").squeeze(drop=True)
    real, inflated = gain.sel(zeros=["constant", "by group"]), {"model": "zero_inflated"}
    needless = -gain.sel(zeros="none")
    table = gain.to_series().unstack("model", sort=False).add_prefix("gain, ").map("{:.3f}".format)
    totals = 100 * test.total_coverage.to_series().unstack("model", sort=False)
    table = table.join(totals.add_prefix("total covered (%), "))
    write_page(
        "zeros",
        "Modelling the zeros pays when counts are large",
        figure_of(gains),
        f"""A zero among large counts can only be an extra one, and a negative binomial pays for it
        with too small a size. With typical counts of 15, a zero-inflated model then gains
        {float(real.sel(count=15, **inflated).min()):.2f} to
        {float(real.sel(count=15, **inflated).max()):.2f} in held-out log score for each row. With
        typical counts of 0.7 the negative binomial absorbs the same extra zeros, and the gain is at
        most {float(real.sel(count=0.7, **inflated).max()):.3f}.""",
        f"""Where there are no extra zeros, allowing for them costs at most
        {float(needless.sel(inflated).max()):.4f}, since `integrated` can set the zero part aside. A
        hurdle cannot. It must learn every zero afresh, which costs up to
        {float(needless.sel(model="hurdle", n=60).max()):.3f} with 60 rows and
        {float(needless.sel(model="hurdle", n=400).max()):.3f} with 400.""",
        f"""Coverage does not show the difference: every model's 95% intervals cover
        {percent(test.coverage_randomized.min())} to {percent(test.coverage_randomized.max())} of
        rows (randomized). The negative binomial's totals do, by being too wide.""",
        f"""A gain's Monte Carlo error is at most {float(gains.difference_mcse.max()):.3f}, and that
        of a total's coverage about 1.5 points. The hurdle had no estimate in up to
        {int(test.fits.sel(model="hurdle", status="separated").max())} of a cell's
        {result.attrs["replications"]} samples, which its figures leave out.""",
        markdown(table.rename(index="{:g}".format, level="count")),
    )
