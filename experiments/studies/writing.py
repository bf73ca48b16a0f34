"""What the studies share: running a config, and writing a page of findings."""

import sys
import textwrap
import tomllib
from pathlib import Path

import simcount

sys.path.append(str(Path(__file__).parents[1]))
from markdown_table import markdown as markdown

ROOT = Path(__file__).parents[2]


def config(name):
    return tomllib.loads((ROOT / "configs" / f"{name}.toml").read_text(encoding="utf-8"))


def run(name, **changes):
    return simcount.run(config(name) | changes)


def percent(value, digits=1):
    return f"{100 * float(value):.{digits}f}%"


def by_label(values, columns):
    """A table in the result's own order, with varied settings as text."""
    values = values.squeeze(drop=True)
    values = values.assign_coords(
        {
            dim: [f"{v:g}" if isinstance(v, float) else str(v) for v in values[dim].values.tolist()]
            for dim in values.dims
        }
    )
    return values.transpose(..., columns).to_series().unstack(columns, sort=False)


def save_figure(figure, name):
    figure.savefig(ROOT / "results" / f"{name}.png", dpi=110, metadata={"Software": None})


def write_page(name, title, figure, *parts):
    """Parts are paragraphs, and tables in Markdown."""
    save_figure(figure, name)
    blocks = [
        part
        if part.startswith("|")
        else textwrap.fill(" ".join(part.split()), 100, break_on_hyphens=False)
        for part in parts
    ]
    source = f"From `configs/{name}.toml`, by `python experiments/studies {name}`."
    page = "\n\n".join([f"# {title}", blocks[0], f"![{title}]({name}.png)", *blocks[1:], source])
    (ROOT / "results" / f"{name}.md").write_text(page + "\n", encoding="utf-8")
