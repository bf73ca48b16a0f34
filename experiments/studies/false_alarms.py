import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from writing import markdown, percent, run, write_page

# Each truth's size, and a model that is right for it.
RIGHT = {
    "Poisson": (np.inf, "poisson"),
    "negbin, of Poisson counts": (np.inf, "negbin"),
    "negbin, size 2": (2, "negbin"),
}


def main():
    result = run("false_alarms").sel(sample="test").squeeze(drop=True)
    means = [f"{mean:.2g}" for mean in np.exp(result.intercept.values)]
    rates = 100 * result.rejection_rate.assign_coords(intercept=means)
    table = pd.concat(
        {
            name: rates.sel(size=size, model=model).transpose(..., "test").to_pandas()
            for name, (size, model) in RIGHT.items()
        },
        names=["model", "typical mean"],
    )
    figure = Figure((7, 3.4), layout="constrained")
    axis = figure.subplots()
    axis.axvspan(4, 6, color="0.92")
    for test, values in table.items():
        axis.plot(values, [test] * len(values), "o", color="#0072B2", alpha=0.6)
    axis.set(xlabel="Rejection rate (%), with 4% to 6% shaded", title="A dot for each table row")
    write_page(
        "false_alarms",
        "How often do the tests reject a model that is right?",
        figure,
        f"""At the 5% level, with 500 training and 500 held-out rows, the rates at means near 3 run
        from {table.xs("2.7", level=1).min().min():.1f}% to
        {table.xs("2.7", level=1).max().max():.1f}%, and the highest anywhere is
        {table.max().max():.1f}%. The lowest is {table.min().min():.1f}%. Tests reject too seldom
        where zeros hardly occur, or where the true size is inf.""",
        f"""Held-out rejection rates in percent. Their Monte Carlo error is about
        {percent(result.rejection_rate_mcse.sel(size=np.inf).median())}.""",
        markdown(table.map(lambda rate: "none" if np.isnan(rate) else rate)),
    )
