"""From each cell's summary to one xarray Dataset."""

import functools
import importlib.metadata
import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from simcount.arrays import AnyArray
from simcount.results.summary import TALLIES, Layout, Series, Summary

# By name, each one's dimensions, values and description.
Variables = dict[str, tuple[Sequence[str], AnyArray, str]]

FORMAT_VERSION = 1
SUFFIXES = ("_mcse", "_n", "_median", "_median_mcse", "_dominance", "_replicates")
PRECISION = {
    "replicates_run": "The replicates that the cell took.",
    "hit_cap": "Whether the cell ran out of replications before it reached the precision.",
}
DIMENSIONS = {
    "model": "The label of the model.",
    "procedure": "The label of the procedure that turns a fit into a forecast.",
    "level": "Nominal level.",
    "sample": "train is in-sample, and test is held out.",
    "category": "Lower edge of a category of counts. The last is open-ended.",
    "group": "Equal-count group by predicted mean, lowest first.",
    "stratum": "Level of the covariate named by `by`.",
    "bin": "Bin of the PIT histogram, lowest first.",
    "term": "Model term.",
    "hypothesis": "The label of the terms that are tested jointly.",
    "test": "What the calibration test compares.",
    "status": "How a fit ended.",
    "replicate": "Replicate number, from 0.",
    "fold": "Held-out part of the data.",
    "other_model": "The model that a difference is taken from.",
    "other_procedure": "Its procedure.",
    "probability": "Share of the residuals below a quantile.",
    "covariate": "What the rows are banded by.",
    "band": "Band of rows, lowest first.",
    "by_level": "Level of one of the columns named by `by`.",
    "table_row": "Row of the table that covariates are taken from.",
}


@functools.cache
def versions() -> dict[str, str]:
    libraries = (
        "simcount",
        "numpy",
        "scipy",
        "numba",
        "llvmlite",
        "pandas",
        "formulaic",
        "xarray",
        "dask",
    )
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in libraries
    }


def labelled(
    variables: Mapping[str, tuple[Sequence[str], AnyArray, str]],
    coordinates: Mapping[str, Sequence[Any]],
    **attributes: Any,
) -> xr.Dataset:
    """Nested attributes become JSON."""
    used = {dim for dims, _, _ in variables.values() for dim in dims}
    attributes = {"format_version": FORMAT_VERSION, **attributes, "versions": versions()}
    return xr.Dataset(
        {
            name: (dims, values, {"description": about})
            for name, (dims, values, about) in variables.items()
        },
        {
            dim: (dim, labels, {"description": DIMENSIONS.get(dim, "A varied setting.")})
            for dim, labels in coordinates.items()
            if dim in used
        },
        {key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in attributes.items()},
    )


def mark_by_construction(dataset: xr.Dataset, checks: Iterable[tuple[str, dict[str, str]]]) -> None:
    """List on each variable the places where it cannot show a fault."""
    for name, place in checks:
        for variable in (name, f"{name}_median"):
            if variable in dataset:
                attributes = dataset[variable].attrs
                marked = json.loads(attributes.get("by_construction", "[]"))
                attributes["by_construction"] = json.dumps([*marked, place])


class Collector:
    """Holds the finished cells' figures, which are far smaller than their summaries."""

    def __init__(self, layout: Layout, axes: Mapping[str, Sequence[Any]], kept: int) -> None:
        self._layout, self._axes = layout, axes
        self._grid = tuple(len(labels) for labels in axes.values())
        cells = int(np.prod(self._grid))
        # A cell that is excluded is never added.
        self._mean, self._sd = np.full((2, cells, layout.size), np.nan)
        self._used = np.zeros((cells, layout.size))
        self._median, self._median_error, self._dominance = np.full(
            (3, cells, len(layout.heavy)), np.nan
        )
        self._kept = np.empty((cells, layout.size, kept))
        self._lengths = np.zeros(cells, np.int64)
        self._tallies = {
            name: np.zeros((cells, *layout.shape(dims)), np.int64)
            for name, (dims, _) in TALLIES.items()
        }
        self._precise: dict[int, bool] = {}
        self.messages: dict[str, tuple[int, str]] = {}  # from the first cell that has one

    def add(self, cell: int, summary: Summary, precise: bool | None = None) -> None:
        """`precise` says whether it met the study's precision, if there is one."""
        self._lengths[cell] = summary.replicates
        if precise is not None:
            self._precise[cell] = precise
        moments, heavy = summary.moments, self._layout.heavy
        self._mean[cell], self._sd[cell] = moments.mean_and_sd()
        self._used[cell] = moments.used
        self._median[cell], self._median_error[cell] = summary.sketch.medians(len(heavy))
        self._dominance[cell] = moments.largest[heavy] / np.maximum(
            moments.magnitude[heavy], 1e-300
        )
        if self._kept.size:
            np.concatenate(summary.kept, axis=1, out=self._kept[cell, :, : summary.replicates])
        for name, counts in summary.tallies.items():
            self._tallies[name][cell] = counts
        for key, message in summary.messages.items():
            self.messages[key] = min(self.messages.get(key, (cell, message)), (cell, message))

    def figures(self, series: Series) -> dict[str, tuple[AnyArray, str]]:
        name, span = series.name, series.span
        mean, sd, used = self._mean[:, span], self._sd[:, span], self._used[:, span]
        value, error = mean, sd / np.sqrt(np.maximum(used, 1))
        if series.source.across == "rms":
            value = np.sqrt(mean)
            error = error / np.maximum(2 * value, 1e-300)
        elif series.source.across == "sd":
            value, error = sd, sd / np.sqrt(2 * np.maximum(used - 1, 1))
        figures: dict[str, tuple[AnyArray, str]] = {
            name: (value, series.description),
            f"{name}_mcse": (error, f"Monte Carlo standard error of {name}."),
            f"{name}_n": (used.astype(np.int64), f"Replicates in which {name} is defined."),
        }
        if series.source.heavy and name == series.source.name:
            own = slice(*np.searchsorted(self._layout.heavy, (span.start, span.stop)))
            figures |= {
                f"{name}_median": (
                    self._median[:, own],
                    f"Median of {name} over replicates, within 0.2%.",
                ),
                f"{name}_median_mcse": (
                    self._median_error[:, own],
                    f"Monte Carlo standard error of {name}_median.",
                ),
                f"{name}_dominance": (
                    self._dominance[:, own],
                    f"The largest replicate's share of the sum of {name}.",
                ),
            }
        return figures

    def dataset(self, **attributes: Any) -> xr.Dataset:
        layout, kept = self._layout, min(self._kept.shape[2], int(self._lengths.max()))
        for cell, length in enumerate(self._lengths if kept else ()):
            self._kept[cell, :, length:kept] = np.nan
        variables: Variables = {}
        for series in layout.series:
            dims, shape = (*self._axes, *series.dims), self._grid + layout.shape(series.dims)
            for name, (values, about) in self.figures(series).items():
                variables[name] = dims, values.reshape(shape), about
            if kept:
                values = self._kept[:, series.span, :kept].reshape(*shape, kept)
                about = f"What each replicate contributes to {series.name}."
                variables[f"{series.name}_replicates"] = (*dims, "replicate"), values, about
        for name, (dims, about) in TALLIES.items():
            counts = self._tallies[name].reshape(self._grid + layout.shape(dims))
            variables[name] = (*self._axes, *dims), counts, about
        if self._precise:
            capped = [not self._precise.get(cell, True) for cell in range(len(self._lengths))]
            for name, values in (("replicates_run", self._lengths), ("hit_cap", np.array(capped))):
                variables[name] = tuple(self._axes), values.reshape(self._grid), PRECISION[name]
        coordinates = {**self._axes, **layout.coordinates, "replicate": range(kept)}
        return labelled(variables, coordinates, **attributes)


def figures_of(layout: Layout, summary: Summary, names: Iterable[str]) -> dict[str, AnyArray]:
    """These variables of one cell, flat, with their errors and the replicates that they used."""
    collector = Collector(layout, {}, 0)
    collector.add(0, summary)
    return {
        twin: values[0]
        for name in names
        for twin, (values, _) in collector.figures(layout.variables[name]).items()
    }
