import numpy as np
import pandas as pd
from writing import markdown, run, write_page

import simcount
from simcount import plot


def summary(result, grid):
    test = result.sel(sample="test")
    ratios = simcount.compare(
        test, "interval_score", procedure=("integrated", "coefficients"), ratio=True
    ).ratio
    for level in result.level.values:
        error = 100 * (test.coverage_randomized.sel(level=level) - level)
        ours = error.sel(procedure="integrated")
        yield {
            "grid": grid,
            "level": f"{level:g}",
            "plugin": float(abs(error.sel(procedure="plugin")).mean()),
            "coefficient draws": float(abs(error.sel(procedure="coefficients")).mean()),
            "integrated": float(abs(ours).mean()),
            "its lowest": float(ours.min()),
            "its highest": float(ours.max()),
            "score ratio": f"{float(np.exp(np.log(ratios.sel(level=level)).mean())):.3f}",
        }


def main():
    tuned, unseen = (
        run(name, keep_replicates=True) for name in ("small_samples", "small_samples_unseen")
    )
    table = pd.DataFrame(
        [*summary(tuned, "small_samples"), *summary(unseen, "small_samples_unseen")]
    )
    first, other = table.iloc[0], table.query("level == '0.95'").iloc[-1]
    write_page(
        "small_samples",
        "`integrated` in small samples",
        plot.coverage(tuned, x="n", statistic="coverage_randomized"),
        f"""Over 24 cells with 15 to 100 rows, the randomized coverage of its 95% intervals is
        {first["integrated"]:.2f} points from nominal on average, against
        {first["coefficient draws"]:.2f} for coefficient draws. On 20 cells that played no part
        in its design the figures are {other["integrated"]:.2f} and
        {other["coefficient draws"]:.2f}.""",
        """The first three figures are the mean distance of held-out randomized coverage from
        nominal, in points. The score ratio is the geometric mean, over replicates and cells, of
        the interval score of `integrated` over that of coefficient draws.""",
        markdown(table.set_index(["grid", "level"]), "{:.2f}"),
    )
