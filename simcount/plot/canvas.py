"""What the figures share: selection, panels, colours and labels."""

import contextlib
import functools
import itertools
import math
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simcount.errors import InputError, listing, suggestion
from simcount.results.views import cell_name, label, main_level, varied, worst_cell

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers differ too.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY = "#666666"
MOST_PANELS = 12
WIDTH = 8.0
_STYLE: dict[Any, Any] = {
    # Labels are the user's text, and a dollar sign in one is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.hashsalt": "simcount",
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "figure.labelsize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "lines.linewidth": 1.4,
}
Arguments = ParamSpec("Arguments")
# matplotlib's settings are global, so two threads would each restore the other's.
_SETTINGS = threading.RLock()


@contextlib.contextmanager
def own_style(from_defaults: bool = False) -> Iterator[None]:
    """Laid over the user's settings or, for a report, over matplotlib's defaults."""
    with _SETTINGS, matplotlib.style.context(["default", _STYLE] if from_defaults else _STYLE):
        yield


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Figure:
        with own_style():
            return draw(*arguments, **keywords)

    return in_style


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def marker(position: int) -> str:
    return MARKERS[position % len(MARKERS)]


def wrapped(text: object, width: int, lines: int = 3) -> str:
    return textwrap.fill(label(text), width, max_lines=lines, placeholder="…") if text != "" else ""


def select(
    result: xr.Dataset, needs: str, selection: dict[str, Any], one_cell: bool = False
) -> tuple[xr.Dataset, str]:
    """The result at one level, with every other dimension kept, and the name of its one cell."""
    if needs not in result:
        raise InputError(f"This figure needs {needs!r}, which the result does not have.")
    for dim, at in selection.items():
        if dim not in result.dims:
            raise InputError(f"The result has no dimension {dim!r}. {suggestion(dim, result.dims)}")
        if not set(np.atleast_1d(at).tolist()) <= set(result[dim].values.tolist()):
            raise InputError(f"{dim} is never {at!r}. It takes {listing(result[dim].values)}.")
    result = result.sel({dim: np.atleast_1d(at) for dim, at in selection.items()})
    for dim in ("model", "procedure", "sample"):
        if dim not in result.dims:
            # An assessment of one forecast has none of these.
            result = result.expand_dims({dim: ["test" if dim == "sample" else "forecast"]})
    cell = worst_cell(result) if one_cell else {}
    result = result.sel(cell)
    return result.sel(level=main_level(result)) if "level" in result.dims else result, cell_name(
        cell
    )


def combinations(result: xr.Dataset, dims: Sequence[str]) -> list[dict[str, Any]]:
    values = [result[dim].values.tolist() for dim in dims]
    return [dict(zip(dims, chosen, strict=True)) for chosen in itertools.product(*values)]


def some_of(
    places: list[dict[str, Any]], most: int = MOST_PANELS
) -> tuple[list[dict[str, Any]], str]:
    """An even spread of the panels, and words for the title if any are left out."""
    if len(places) <= most:
        return places, ""
    chosen = np.linspace(0, len(places) - 1, most).round().astype(int)
    return [places[i] for i in chosen], f" ({most} of {len(places)} panels)"


def panels(
    titles: Sequence[str],
    heading: str,
    labels: tuple[str, str],
    columns: int = 3,
    height: float = 2.3,
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 and columns == 3 else min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure((WIDTH, 1.3 + height * rows * (1.25 if rows == 1 else 1)), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    axes: list[Axes] = list(grid.flat)
    for spare in axes[len(titles) :]:
        spare.remove()
    for position, (axis, title) in enumerate(zip(axes, titles, strict=False)):
        axis.set_title(wrapped(title, 96 // columns, 5), loc="left")
        if position + columns >= len(titles):
            axis.set_xlabel(wrapped(labels[0], 96 // columns, 2))
            axis.tick_params(labelbottom=True)
    figure.suptitle(wrapped(heading, 95), x=0.01, ha="left")
    if labels[1]:
        figure.supylabel(labels[1])
    return figure, axes[: len(titles)]


def set_categories(axis: Axes, values: Sequence[Any], room: int) -> None:
    """Evenly spaced ticks, so that inf has a place. `room` is the characters that fit across."""
    texts = [
        label(value).replace("inf", "∞") if isinstance(value, float) else label(value)
        for value in values
    ]
    widths = [min(len(text), 7) for text in texts]
    neighbours = max(map(sum, itertools.pairwise([0, *widths])))
    stride = math.ceil(len(texts) * (neighbours / 2 + 1) / room)
    shown = range(0, len(texts), stride)
    axis.set_xticks(shown, [wrapped(texts[i], max(room // len(shown) - 1, 7)) for i in shown])


def key(text: object, **style: Any) -> Line2D:
    return Line2D([], [], label=wrapped(text, 30), **style)


def legend(figure: Figure, keys: Sequence[Any]) -> None:
    longest = max(len(line) for entry in keys for line in entry.get_label().split("\n"))
    texts = [entry.get_label() for entry in keys]
    figure.legend(
        keys, texts, loc="outside lower center", ncols=min(len(keys), 110 // (longest + 9))
    )


def panel_name(place: dict[str, Any]) -> str:
    """Models and procedures go by their labels, and varied settings by name and value."""
    bare = [str(place[dim]) for dim in ("model", "procedure") if dim in place]
    settings = cell_name(
        {dim: at for dim, at in place.items() if dim not in ("model", "procedure")}
    )
    return ", ".join(filter(None, [*bare, settings]))


def varying(result: xr.Dataset) -> list[str]:
    return [dim for dim in varied(result) if result.sizes[dim] > 1]
