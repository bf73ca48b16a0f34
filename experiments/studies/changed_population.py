from writing import by_label, markdown, percent, run, write_page

from simcount import plot


def main():
    result = run("changed_population")
    fair = result.coverage_randomized.squeeze(drop=True)
    ratio = result.total_ratio_median.sel(sample="test")
    moved = {"model": "no square", "change": "x higher by 1.5"}
    doubled = {"model": "no exposure", "change": "exposure doubled"}
    write_page(
        "changed_population",
        "A changed population, and a forgotten exposure",
        plot.coverage(result, statistic="coverage_randomized"),
        f"""On rows like the training rows all three models cover at least
        {percent(fair.sel(change="none", sample="test").min())}, because the size absorbs what
        they miss. Once x moves, the model without the square covers
        {percent(fair.sel(sample="test", **moved))}, and the total is
        {float(ratio.sel(moved)):.2f} times its forecast. Once exposure doubles, the model that
        ignores it covers {percent(fair.sel(sample="test", **doubled))}, with a total
        {float(ratio.sel(doubled)):.2f} times its forecast. Calibration is a property of a model
        on a population.""",
        "Held-out randomized coverage of 95% intervals, in percent.",
        markdown(by_label(100 * fair.sel(sample="test"), "model")),
        "Median of the observed over the predicted total.",
        markdown(by_label(ratio, "model"), "{:.2f}"),
    )
