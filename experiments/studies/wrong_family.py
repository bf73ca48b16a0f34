import pandas as pd
from writing import by_label, markdown, percent, run, write_page

from simcount import plot


def main():
    result = run("wrong_family")
    test = result.sel(sample="test").squeeze(drop=True)
    table = pd.DataFrame(
        {
            "total, observed / predicted": test.total_ratio.to_series().map("{:.3f}".format),
            "zeros observed": test.frequency_observed.sel(category=0).to_series(),
            "zeros expected": test.frequency_expected.sel(category=0).to_series(),
            "coverage (%)": 100 * test.coverage.to_series(),
            "randomized (%)": 100 * test.coverage_randomized.to_series(),
        }
    )
    inflated = test.sel(counts="zero-inflated")
    write_page(
        "wrong_family",
        "Totals agree while frequencies and coverage fail",
        plot.rootogram(result, counts="zero-inflated"),
        f"""A Poisson fit estimates the mean well whatever the variance, so its total is right:
        in-sample by construction, and held out to within
        {percent(abs(test.total_ratio - 1).max())} on average. The rest is wrong. Under zero
        inflation it expects {float(inflated.frequency_expected[0]):.0f} zeros in 500 rows and
        meets {float(inflated.frequency_observed[0]):.0f}. Under overdispersion its 95%
        intervals cover {percent(test.coverage.sel(counts="overdispersed"))}.""",
        "Held-out figures, averaged over replicates.",
        markdown(table),
        (
            "How often each held-out test rejects at 5%, in percent. The total's rises only "
            "because the model understates its variance."
        ),
        markdown(by_label(100 * test.rejection_rate, "test")),
    )
