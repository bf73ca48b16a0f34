import pandas as pd
from writing import markdown, percent, run, write_page

from simcount import plot


def main():
    result = run("optimism").squeeze("level")
    plugin, fair = result.sel(procedure="plugin"), result.coverage_randomized
    table = pd.DataFrame(
        {
            "plugin, in-sample (%)": 100 * fair.sel(procedure="plugin", sample="train").to_series(),
            "plugin, held out (%)": 100 * fair.sel(procedure="plugin", sample="test").to_series(),
            "integrated, held out (%)": 100
            * fair.sel(procedure="integrated", sample="test").to_series(),
            "held-out slope": plugin.calibration_slope.sel(sample="test")
            .to_series()
            .map("{:.2f}".format),
            "optimism of the summed log score": 100 * plugin.log_score_gap.to_series(),
        }
    ).rename_axis("terms")
    largest = plugin.sel(model="32")
    figure = plot.coverage(result.expand_dims("level"), statistic="coverage_randomized")
    figure.axes[0].set_xlabel("Terms in the model")
    write_page(
        "optimism",
        "An in-sample check improves as the model gets worse",
        figure,
        f"""With 32 terms on 100 rows, plug-in 95% intervals cover
        {percent(largest.coverage_randomized.sel(sample="train"))} of the training counts and
        {percent(largest.coverage_randomized.sel(sample="test"))} of new ones. The in-sample
        calibration slope is 1 by construction, and held out it is
        {float(largest.calibration_slope.sel(sample="test")):.2f}. The log score's optimism is
        about the number of terms while those are few, and outgrows it after.""",
        "Coverage is randomized.",
        markdown(table),
    )
