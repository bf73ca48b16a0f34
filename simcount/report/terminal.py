"""What the command line prints: the answer and, on request, the details."""

import re
import textwrap
from collections.abc import Iterable

import xarray as xr

from simcount.errors import counted
from simcount.report import tables
from simcount.report.answer import Answer, answer
from simcount.report.findings_of_study import failure_messages, precision
from simcount.report.glossary import Glossary
from simcount.results.views import as_check, is_study

# With a progress bar and the names of the files, this makes 40.
_MOST_LINES = 35
_FEWEST_SENTENCES = 3
_MOST_ROWS = 150


def _filled(text: str, mark: str = "") -> str:
    printable = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
    return textwrap.fill(printable, 100, initial_indent=mark, subsequent_indent=" " * len(mark))


def _numbered(sentences: Iterable[str]) -> str:
    return "\n".join(_filled(text, f"{i}. ") for i, text in enumerate(sentences, 1))


def _in_brief(found: Answer, ending: str) -> str:
    words = [*found.sentences, *(found.table.words if found.table else ())]
    terms = [f"{term}: {meaning}." for term, meaning in Glossary().new_in(words).items()]
    more = f"{counted(found.more, 'more finding')}, and the tables" if found.more else "The tables"
    parts = [
        _filled(f"{found.title}. {found.scope}"),
        _numbered(found.sentences + found.cautions),
        found.table.as_text().replace("\n\n", "\n", 1) if found.table else "",
    ]
    spare = _MOST_LINES - "\n\n".join(parts).count("\n") - 4
    parts += ["\n".join(terms) if len(terms) <= spare else _filled(" ".join(terms))]
    parts += [ending.format(more=more)]
    return "\n\n".join(filter(None, parts))


def _details(result: xr.Dataset, found: Answer) -> Iterable[str]:
    pairs = result.sizes["model"] * result.sizes["procedure"]
    corner = tables.first_cells(result, _MOST_ROWS // pairs)
    sentences = found.everything
    if is_study(result):
        sentences = [*sentences, *failure_messages(result), *precision(result)]
    yield f"Findings\n\n{_numbered(sentences)}"
    yield from (table.shortened(_MOST_ROWS).as_text() for table in tables.every_table(corner))
    if corner["fits"].size < result["fits"].size:
        yield "Only the first cells are shown. summary.csv has them all."


def summary(result: xr.Dataset, details: bool = False) -> str:
    result = as_check(result)
    found = answer(result)
    if details:
        return "\n\n".join([_in_brief(found, ""), *_details(result, found)])
    while True:
        text = _in_brief(found, "{more}: add --details, or open the report.")
        if text.count("\n") < _MOST_LINES or len(found.sentences) <= _FEWEST_SENTENCES:
            return text
        found = found._replace(sentences=found.sentences[:-1])
