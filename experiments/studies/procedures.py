from writing import by_label, markdown, percent, run, write_page

from simcount import plot
from simcount.results.views import fair_coverage


def main():
    result, wrong = run("procedures"), run("procedures_misspecified")
    fair = fair_coverage(result).sel(sample="test")
    error = abs(fair.coverage - 0.9).mean(["n", "size"]).squeeze()
    small = fair.coverage.sel(n=20, size=0.7).squeeze()
    scores = result.interval_score_median.sel(sample="test")
    score_ratio = scores / scores.sel(procedure="integrated", drop=True)
    ranking = ", ".join(f"`{p}` {100 * e:.1f}" for p, e in error.to_series().sort_values().items())
    write_page(
        "procedures",
        "Which procedure covers?",
        plot.coverage(
            result, statistic="coverage_randomized", procedure=result.procedure.values[:-1]
        ),
        f"""With 20 rows and size 0.7, a nominal 90% plug-in interval covers
        {percent(small.sel(procedure="plugin"))}, `draws`
        {percent(small.sel(procedure="draws"))} and `integrated`
        {percent(small.sel(procedure="integrated"))}. Over the 12 cells, the mean distance from
        nominal is, in points: {ranking}.""",
        f"""Held-out randomized coverage of 90% intervals, in percent, with Monte Carlo errors
        of at most {100 * float(fair.coverage_mcse.max()):.2f}. `conformal` has no
        probabilities, so its figure is plain coverage, which whole counts push up.""",
        markdown(by_label(100 * fair.coverage, "procedure")),
        "Median interval score over that of `integrated`, at size 4. Lower is better.",
        markdown(by_label(score_ratio.sel(size=4), "procedure"), "{:.2f}"),
        (
            "The same coverage when the model is wrong, with 200 rows "
            "(`configs/procedures_misspecified.toml`)."
        ),
        markdown(by_label(100 * fair_coverage(wrong).coverage.sel(sample="test"), "procedure")),
    )
