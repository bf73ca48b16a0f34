import pandas as pd
from writing import by_label, markdown, percent, run, write_page

from simcount import plot


def main():
    result = run("cluster_trial")
    rejections = result.power.sel(term="arm", level=0.95, drop=True)
    size, power = (rejections.sel(rate_ratio=ratio, drop=True) for ratio in (1, 0.6))
    totals = result.total_coverage.sel(level=0.95, rate_ratio=0.6, drop=True)
    figures = {
        "size": size,
        "power": power,
        "total, plugin": totals.sel(procedure="plugin", drop=True),
        "total, integrated": totals.sel(procedure="integrated", drop=True),
    }
    table = pd.concat({name: by_label(100 * one, "clusters") for name, one in figures.items()})

    def at(figure, model, clusters=6):
        return percent(figures[figure].sel(model=model, clusters=clusters))

    write_page(
        "cluster_trial",
        "A cluster-randomized trial",
        plot.power_curve(result.sel(term=["arm"]), x="clusters"),
        f"""Whole clusters of 4 or 12 rows are randomized, and their effects have a log-sd of 0.35.
        Ignoring them, a 5% test of no effect rejects in {at("size", "ignored", 40)} of trials even
        with 40 clusters. With 6, Wald's test rejects in {at("size", "robust, Wald")} with robust
        errors and in {at("size", "modelled, Wald")} with a random intercept, and `adjusted` in
        {at("size", "robust, adjusted")} and {at("size", "modelled, adjusted")}. With 12, those two
        find a rate ratio of 0.6 in {at("power", "robust, adjusted", 12)} and
        {at("power", "modelled, adjusted", 12)} of trials. From 6 clusters, the `integrated` 95%
        interval for the total of four new ones covers {at("total, integrated", "ignored")} if
        clusters are ignored, {at("total, integrated", "robust, adjusted")} if they are named, and
        {at("total, integrated", "modelled, adjusted")} if they are modelled.""",
        f"""In percent, by the number of clusters, with Monte Carlo errors of at most
        {100 * float(result.power_mcse.max()):.1f}. Power means little where the size is not 5.""",
        markdown(table.rename_axis(["figure", "model"])),
    )
