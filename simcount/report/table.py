"""A table of text, and the ways to write one."""

import csv
import io
import math
import re
import textwrap
import unicodedata
from dataclasses import dataclass, field, replace

from simcount.files import inert

MISSING = "-"
BY_CONSTRUCTION_MARK, MEDIAN_MARK = "*", "†"
_LATEX = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    MEDIAN_MARK: r"\dag{}",
    # At the start of a row these would be read as part of the command before.
    "[": "{[}",
    "*": "{*}",
}


def number(value: float) -> str:
    """Three or four digits, without an exponent for ordinary counts."""
    if math.isnan(value):
        return MISSING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def with_error(value: float, error: float, digits: int | None = None) -> str:
    """`value (error)`, to the place that the error supports."""
    if not math.isfinite(value) or not math.isfinite(error) or abs(value) >= 1e9:
        return (
            number(value) if digits is None or not math.isfinite(value) else f"{value:.{digits}f}"
        )
    if digits is None:
        digits = min(max(1 - math.floor(math.log10(error)), 0), 4) if error > 1e-9 else 3
    return f"{value + 0:,.{digits}f} ({error:,.{digits}f})"


def share(value: float, error: float = math.nan) -> str:
    return with_error(100 * value, 100 * error, 1 if error > 0.01 else 2)


def _columns_taken(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


@dataclass
class Table:
    name: str  # of its exported file
    title: str
    labels: list[str]  # the headers of the leading columns, which say what a row is
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        """Whatever in it may need explaining."""
        names = dict.fromkeys(cell for row in self.rows for cell in row[: len(self.labels)])
        settings = [f"{name}:" for name in self.labels]
        return [self.title, *settings, *self.headers, *names]

    @property
    def is_wide(self) -> bool:
        """Whether its columns would not fit across a page, even with their words wrapped."""
        columns = zip(self.labels + self.headers, *self.rows, strict=True)
        words = ([word for cell in set(column) for word in cell.split()] for column in columns)
        return sum(max(map(len, own), default=0) + 2 for own in words) > 110

    def without_empty_columns(self) -> Table:
        first = len(self.labels)
        kept = [
            i
            for i in range(first + len(self.headers))
            if i < first or any(row[i] != MISSING for row in self.rows)
        ]
        headers = [self.headers[i - first] for i in kept[first:]]
        return replace(self, headers=headers, rows=[[row[i] for i in kept] for row in self.rows])

    def shortened(self, most: int) -> Table:
        if len(self.rows) <= most:
            return self
        note = f"These are the first {most:,} of {len(self.rows):,} rows. summary.csv has them all."
        return Table(
            self.name, self.title, self.labels, self.headers, self.rows[:most], [note, *self.notes]
        )

    def as_text(self) -> str:
        # Control characters in a label could otherwise drive the terminal.
        lines = [
            [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell) for cell in row]
            for row in [self.labels + self.headers, *self.rows]
        ]
        widths = [max(map(_columns_taken, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        aligned = [
            "  ".join(
                (str.ljust if column < len(self.labels) else str.rjust)(
                    cell, width + len(cell) - _columns_taken(cell)
                )
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        ]
        return "\n".join(
            [self.title, "", *aligned, *(textwrap.fill(note, 100) for note in self.notes)]
        )

    def as_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

        rule = [":--"] * len(self.labels) + ["--:"] * len(self.headers)
        header, *body = (
            [escaped(cell) for cell in row] for row in [self.labels + self.headers, *self.rows]
        )
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
        return (
            "\n\n".join([f"**{escaped(self.title)}**", "\n".join(lines), *map(escaped, self.notes)])
            + "\n"
        )

    def as_latex(self) -> str:
        """A floating table, which needs the package booktabs."""

        def escaped(text: str) -> str:
            plain = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
            return "".join(_LATEX.get(character, character) for character in plain)

        header, *body = (
            " & ".join(map(escaped, row)) + r" \\"
            for row in [self.labels + self.headers, *self.rows]
        )
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(self.title)}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.labels)}{'r' * len(self.headers)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            *(rf"\par{{\footnotesize {escaped(note)}\par}}" for note in self.notes),
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def as_file(self, kind: str) -> bytes:
        return {"md": self.as_markdown, "csv": self.as_csv, "tex": self.as_latex}[kind]().encode()

    def as_csv(self) -> str:
        """A figure and its error get a column each, and so do their marks."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        figure = re.compile(r"(\S+) \((\S+)\)( .*)?")
        columns = list(zip(*self.rows, strict=True))[len(self.labels) :]
        paired = [any(map(figure.fullmatch, column)) for column in columns]
        headers = [
            name
            for header, pair in zip(self.headers, paired, strict=True)
            for name in ([header, f"{header} se", f"{header} mark"] if pair else [header])
        ]
        writer.writerow(map(inert, self.labels + headers))
        for row in self.rows:
            cells = row[: len(self.labels)]
            for cell, pair in zip(row[len(self.labels) :], paired, strict=True):
                cell = "" if cell == MISSING else cell.replace(",", "")
                if found := figure.fullmatch(cell):
                    cells += [part.strip() for part in found.groups("")]
                else:
                    cells += [cell, "", ""] if pair else [cell]
            writer.writerow(map(inert, cells))
        return text.getvalue()
