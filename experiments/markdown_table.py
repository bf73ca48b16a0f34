"""The tables of the pages in results/."""

import math


def markdown(frame, style="{:.1f}", index=True):
    """A frame as a table, with its index first. A missing number leaves its cell empty."""

    def text(cell):
        if not isinstance(cell, float):
            return str(cell)
        return "" if math.isnan(cell) else style.format(cell)

    frame = frame.reset_index(drop=not index)
    rows = [map(str, frame.columns), ["---"] * frame.shape[1]]
    rows += frame.map(text).itertuples(index=False)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
