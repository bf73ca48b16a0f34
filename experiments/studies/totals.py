from writing import by_label, markdown, percent, run, write_page

from simcount import plot


def main():
    result = run("totals")
    coverage = result.total_coverage.squeeze(drop=True)

    def at(effect_sd, model, procedure):
        return percent(
            coverage.sel(test_rows=500, effect_sd=effect_sd, model=model, procedure=procedure)
        )

    write_page(
        "totals",
        "Intervals for a total",
        plot.coverage(result, statistic="total_coverage"),
        f"""Estimation error is shared by every row, so it does not average out of a total.
        Forecasting 500 independent rows from 500, the plug-in 95% interval covers
        {at(0, "independent", "plugin")} and `integrated` {at(0, "independent", "integrated")}.
        With 50 clusters and an effect of log-sd 0.5, `integrated` covers
        {at(0.5, "independent", "integrated")} if it takes the rows for independent, and
        {at(0.5, "cluster-aware", "integrated")} if the model names its cluster column.""",
        (
            "Coverage in percent, with Monte Carlo errors of at most "
            f"{100 * float(result.total_coverage_mcse.max()):.1f}."
        ),
        markdown(by_label(100 * coverage.transpose("effect_sd", "model", ...), "test_rows")),
    )
