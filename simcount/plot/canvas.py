"""What matplotlib's figures share: their style, panels and legend."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simcount.plot.chart import Place
from simcount.plot.lettering import supply_missing_letters, wrapped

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
# matplotlib's settings are global, so two threads would each restore the other's.
_SETTINGS = threading.RLock()


@contextlib.contextmanager
def own_style(from_defaults: bool = False) -> Iterator[None]:
    """Laid over the user's settings or, for a report, over matplotlib's defaults."""
    with _SETTINGS, matplotlib.style.context(["default", _STYLE] if from_defaults else _STYLE):
        yield


def styled[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Figure:
        with own_style():
            figure = draw(*arguments, **keywords)
            supply_missing_letters(figure)
            return figure

    return in_style


def some_of(places: list[Place], most: int = MOST_PANELS) -> tuple[list[Place], str]:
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
    height: float = 2.2,
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure((WIDTH, 1.3 + height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    axes: list[Axes] = list(grid.flat)
    for spare in axes[len(titles) :]:
        spare.remove()
    for position, (axis, title) in enumerate(zip(axes, titles, strict=False)):
        axis.set_title(wrapped(title, 90 // columns, 5), loc="left")
        if position + columns >= len(titles):
            axis.set_xlabel(wrapped(labels[0], 90 // columns, 2))
            axis.tick_params(labelbottom=True)
    figure.suptitle(wrapped(heading, 95), x=0.01, ha="left")
    if labels[1]:
        figure.supylabel(wrapped(labels[1], int(13 * figure.get_figheight()), 2))
    return figure, axes[: len(titles)]


def key(text: object, **style: Any) -> Line2D:
    return Line2D([], [], label=wrapped(text, 30), **style)


def legend(figure: Figure, keys: Sequence[Any]) -> None:
    longest = max(len(line) for entry in keys for line in entry.get_label().split("\n"))
    texts = [entry.get_label() for entry in keys]
    figure.legend(
        keys, texts, loc="outside lower center", ncols=min(len(keys), 110 // (longest + 9))
    )
