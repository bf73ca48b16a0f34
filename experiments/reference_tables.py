"""Write the docs' reference tables from the declarations in the code.

python experiments/reference_tables.py
"""

import re
import typing
from pathlib import Path

import tomli_w

from simcount import limits
from simcount.config import covariates, models
from simcount.config.population import Population
from simcount.config.settings import Settings
from simcount.data.operations import FUNCTIONS
from simcount.statistics import STATISTICS
from simcount.statistics.declare import Needs

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def default(field):
    if field.is_required():
        return "required"
    if field.default in (None, [], {}):
        return ""
    return (
        "`"
        + re.sub(r",?\n *\]", "]", tomli_w.dumps({"v": field.default})[4:-1])
        .replace("[\n    ", "[")
        .replace("\n    ", " ")
        + "`"
    )


def keys(schema):
    rows = [
        [f"`{key}`", default(field), field.description]
        for key, field in schema.model_fields.items()
    ]
    return table(["key", "default", "meaning"], rows)


def choices(union, tag):
    def row(schema):
        common = covariates.Distribution.model_fields
        fields = {key: field for key, field in schema.model_fields.items() if key not in common}
        (name,) = typing.get_args(fields.pop(tag).annotation)
        options = [
            f"`{key}`" + (f" ({default(field)})" if default(field) else "")
            for key, field in fields.items()
        ]
        return [f"`{name}`", ", ".join(options), " ".join(schema.__doc__.split())]

    return table([f"`{tag}`", "keys (default)", "meaning"], map(row, typing.get_args(union)))


def statistics():
    def row(entry):
        also = ["gap"] * entry.gap + ["median"] * entry.heavy
        also += ["studies only"] * (Needs.TRUTH in entry.needs) + ["real data only"] * (
            Needs.REAL_DATA in entry.needs
        )
        dims = ", ".join(dim for dim in entry.dims if dim != "model")
        return [entry.group, f"`{entry.name}`", dims, entry.description, ", ".join(also)]

    groups = list(dict.fromkeys(entry.group for entry in STATISTICS.values()))
    ordered = sorted(STATISTICS.values(), key=lambda entry: groups.index(entry.group))
    return table(["group", "variable", "dimensions", "meaning", "notes"], map(row, ordered))


def tables():
    return {
        "settings": keys(Settings),
        "truth": keys(Population),
        "covariates": choices(covariates.Marginal, "dist"),
        "models": keys(models.Model),
        "procedures": choices(models.BuiltIn, "kind"),
        "functions": ", ".join(f"`{name}`" for name in FUNCTIONS),
        "limits": table(
            ["limit", "of"], ([f"{limit.most:,.0f}", limit.what] for limit in limits.ALL)
        ),
        "statistics": statistics(),
    }


def updated(page):
    for name, text in tables().items():
        page = re.sub(
            rf"(<!-- {name} -->\n).*?(<!-- end -->)",
            lambda m, text=text: f"{m[1]}{text}\n{m[2]}",
            page,
            flags=re.DOTALL,
        )
    return page


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(updated(path.read_text(encoding="utf-8")), encoding="utf-8")
