"""The statistics of a study that need no truth, as the variables of one real data set."""

import numpy as np

from simcount.arrays import Floats
from simcount.config.settings import SAMPLES, Measures
from simcount.diagnosis.evidence import Figures
from simcount.results.dataset import Variables
from simcount.statistics import chosen
from simcount.statistics.declare import Needs
from simcount.statistics.evaluate import Coordinates, Evaluation

ON_REAL_DATA = ("coverage", "limits", "totals", "groups", "frequencies", "pit", "scores", "tests")


def evaluation_of_real_data(measures: Measures, coordinates: Coordinates) -> Evaluation:
    return Evaluation(chosen(measures, Needs.TRUTH), coordinates, 1, with_errors=True)


def figures(evaluation: Evaluation) -> Variables:
    """Each statistic, with its standard error where rows give it one."""
    variables: Variables = {}
    for entry in evaluation.statistics:
        name = entry.name
        variables[name] = entry.dims, evaluation.values[name][..., 0], entry.description
        if entry.group != "tests":
            about = f"Standard error of {name} from the sampling of rows, the fit held fixed."
            variables[f"{name}_mcse"] = entry.dims, evaluation.errors[name][..., 0], about
    return variables


def gaps(evaluation: Evaluation) -> Variables:
    variables: Variables = {}
    for entry in evaluation.statistics:
        if entry.gap:
            name, dims = entry.name, entry.gap_dims
            gap = entry.gap_of(evaluation.values[name][..., 0])
            variables[f"{name}_gap"] = dims, gap, f"{name} held out minus in-sample."
            errors = evaluation.errors[name][..., 0]
            error = np.linalg.norm(errors, axis=entry.dims.index("sample"))
            about = "Its standard error, as if the two were independent."
            variables[f"{name}_gap_mcse"] = dims, error, about
    return variables


def held_out_figures(evaluation: Evaluation, model: int = 0) -> Figures:
    coordinates, entries = evaluation.coordinates, {one.name: one for one in evaluation.statistics}

    def values(name: str) -> Floats:
        place = {"model": model, "sample": SAMPLES.index("test")}
        return evaluation.values[name][entries[name].index(place)][..., 0]

    coverage = zip(values("coverage"), values("coverage_randomized"), strict=True)
    tests = zip(values("z_score").tolist(), values("p_value").tolist(), strict=True)
    return Figures(
        np.array(coordinates["level"]),
        dict(zip(coordinates["procedure"], coverage, strict=True)),
        dict(zip(coordinates["test"], tests, strict=True)),
        float(values("calibration_slope")),
        list(coordinates["category"]),
        values("frequency_observed"),
        values("frequency_expected")[0],
    )
