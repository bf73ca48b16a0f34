import pandas as pd
from writing import markdown, percent, run, write_page

from simcount import plot


def main():
    result = run("discreteness")
    test = result.sel(sample="test").squeeze()
    table = pd.DataFrame(
        {
            "true interval": test.coverage_oracle.values,
            "fitted interval": test.coverage.values,
            "missed below": test.miss_below.values,
            "missed above": test.miss_above.values,
            "randomized": test.coverage_randomized.values,
        },
        pd.Index([f"{mean:g}" for mean in test["mean"].values], name="typical mean"),
    )
    write_page(
        "discreteness",
        "Why a true 95% interval covers 98%",
        plot.coverage(result),
        f"""An interval must end on whole counts, so each tail holds less than 2.5%, and at
        small means the lower tail holds nothing. The true distribution's own interval covers
        {percent(test.coverage_oracle.sel(mean=3))} at a mean near 3, and still
        {percent(test.coverage_oracle.sel(mean=100))} near 100. Randomized coverage takes that
        excess out: it is within {100 * float(abs(test.coverage_randomized - 0.95).max()):.2f}
        points of 95% at every mean.""",
        (
            "Percent of held-out counts, with Monte Carlo errors of at most "
            f"{100 * float(test.coverage_mcse.max()):.2f}."
        ),
        markdown(100 * table),
    )
