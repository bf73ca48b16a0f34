"""Tables as Jupyter displays them."""

import html
from collections.abc import Iterable

import pandas as pd


def as_html(above: Iterable[str], table: pd.DataFrame, below: Iterable[str] = ()) -> str:
    """The first line above is its title."""
    lines = [
        f"<b>{html.escape(line)}</b>" if i == 0 else html.escape(line)
        for i, line in enumerate(above)
    ]
    body = table.to_html(float_format=_figure, na_rep="", border=0)
    return f"<p>{'<br>'.join(lines)}</p>{body}<p>{'<br>'.join(map(html.escape, below))}</p>"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


class Sentences(pd.DataFrame):  # type: ignore[misc]
    """A data frame whose text is displayed whole, where pandas would cut it at 50 letters."""

    @property
    def _constructor(self) -> type[Sentences]:
        return Sentences

    def _repr_html_(self) -> str:
        table = self.to_html(float_format="{:.2g}".format, na_rep="", border=0, justify="left")
        return table.replace("<td>", '<td style="text-align: left">')
