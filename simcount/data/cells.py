"""Decide what a column of text holds: numbers, in whichever convention, or labels."""

import html
import re
import unicodedata
import warnings
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simcount.arrays import Bools, Floats
from simcount.data.frames import kind_of, refuse_rows, refuse_stray_words, row_name
from simcount.errors import InputError

_DASHES = ["-", "--", "\u2013", "\u2014", "\u2212"]
# These mean "missing" among codes, which all have a digit. Among words, they are labels.
_NO_CODE = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", "?", *_DASHES]
_NO_NUMBER = [*_NO_CODE, "none"]
_ERROR = r"^(#[A-Z¡¿][A-Z/0_]+[!?]|#{3,}|Err:5\d\d)$"
# Codes such as 3.0 and 3 agree, but 01 and 1.10 keep their spelling.
_PLAIN = r"^(-?(0|[1-9]\d{0,14})([.,]0{1,2})?|-?\d+\.\d*[1-9])$"
_WITH_UNIT = r"^[-+(]?[$€£¥]?\s?[-+]?[\d.,]+\s?[%$€£¥]?\)?$"
_GAPS = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 2000


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(\d?[{_OTHER_MARK[mark]}]\d\d)*([{_OTHER_MARK[mark]}{_GAPS}]\d\d\d)+"
    digits = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+|inf(inity)?"
    return rf"(?i)^[+\-\x{{2212}}]?({digits})(e[+-]?\d+)?$"


def _is_number(text: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(text, _pattern(mark))


def _present(text: pa.Array, gaps: list[str] = _NO_NUMBER) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(gaps)), None, text)


def _matching(text: pa.Array, pattern: str) -> Bools:
    return pc.fill_null(pc.match_substring_regex(text, pattern), False).to_numpy(False)


def _all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text.unique(), pattern), min_count=0).as_py())


def _marks_that_fit(text: pa.Array) -> set[str]:
    return {mark for mark in ".," if pc.all(_is_number(text, mark), min_count=0).as_py()}


def decimal_marks(column: pa.Array) -> set[str]:
    """The mark for which the column gives clear evidence, if there is one."""
    marks = _marks_that_fit(_present(column[:_SAMPLE]))
    return marks if len(marks) == 1 else set()


def _as_numbers(text: pa.Array, mark: str) -> pa.Array:
    digits = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_GAPS}]", "")
    return pc.cast(
        pc.replace_substring(pc.replace_substring(digits, mark, "."), "\u2212", "-"), pa.float64()
    )


def readings(text: pa.Array) -> list[Floats]:
    """The column as numbers, under each decimal mark that fits it."""
    text = _present(text)
    return [_as_numbers(text, mark).to_numpy(False) for mark in _marks_that_fit(text)]


def _composed(text: pa.Array) -> pa.Array:
    """Each accent joined to its letter. Before version 26, Arrow's own NFC parts them instead."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    coded = text.dictionary_encode()
    levels = [unicodedata.normalize("NFC", level) for level in coded.dictionary.to_pylist()]
    return pa.array(levels, text.type).take(coded.indices)


def _essence(label: str) -> str:
    """A label without what typing and pasting add to it: case, spacing, markup, a full stop."""
    bare = re.sub(
        r"\x1b\[[\d;]*m|</?[a-z][^<>]*>",
        "",
        unicodedata.normalize("NFKC", html.unescape(label)).casefold(),
    )
    visible = (c for c in bare if not (c.isspace() or unicodedata.category(c).startswith("C")))
    return "".join(visible).strip(".,;*_`'\"") or label


def _refuse_twins(labels: pd.Series, name: str) -> None:
    levels = labels.dropna().drop_duplicates()
    folded = levels.map(_essence)
    if (twins := folded.duplicated().to_numpy()).any():
        position = int(twins.argmax())
        raise InputError(
            f"{name!r} has both {levels[folded == folded.iloc[position]].iloc[0]!r} and "
            f"{levels.iloc[position]!r} ({row_name(levels.index, position)}). Spell them alike, "
            f"or write C({name}) if they are different labels."
        )


@dataclass(frozen=True)
class Cells:
    """One column of trimmed text. Each `as_` method reads it for one purpose."""

    text: pa.Array
    name: str
    index: pd.Index
    marks: set[str]  # the decimal marks that its file suggests

    def _refuse(self, bad: Bools, cause: str) -> None:
        if bad.any():
            refuse_rows(bad, self.text.to_numpy(False), self.index, repr(self.name), cause)

    def with_dashes_as(self, meaning: str | None) -> Cells:
        """Among counts a dash often means none, and leaving those rows out would bias the fit."""
        dashes = pc.is_in(self.text, pa.array([*_DASHES, "none", "None", "NONE", "nil", "Nil"]))
        if meaning is None:
            cause = (
                "among counts it could mean 0 or missing. Say which: --dash zero or --dash missing"
            )
            self._refuse(dashes.to_numpy(False), cause)
            return self
        return replace(self, text=pc.if_else(dashes, "0" if meaning == "zero" else "", self.text))

    def _flags(self) -> pd.Series | None:
        """True and false are booleans, as they are in a data frame or a Parquet file."""
        for cells in (self.text[:_SAMPLE], self.text):
            present = _present(cells)
            codes = pc.index_in(pc.utf8_lower(present), pa.array(["false", "true"]))
            if codes.null_count > present.null_count:
                return None
        return pd.Series(pc.equal(codes, 1).to_numpy(False), self.index, dtype="boolean")

    def _numbers(self) -> pd.Series | None:
        if self.marks == {"."}:
            try:
                return pd.Series(pc.cast(self.text, pa.float64()).to_numpy(False), self.index)
            except pa.ArrowInvalid:
                pass  # Missing values, separators or words: the slower route sorts them out.
        text = _present(self.text)
        if not (fitting := _marks_that_fit(text)):
            return None
        if len(fitting) == 2 and len(self.marks) != 1:
            cause = "the mark could be a decimal or a thousands separator. Say which with --decimal"
            self._refuse(_matching(text, "[.,]"), cause)
        numbers = _as_numbers(text, max(fitting & self.marks or fitting))
        return pd.Series(numbers.to_numpy(False), self.index)

    def _values(self) -> pd.Series | None:
        flags = self._flags()
        return self._numbers() if flags is None else flags

    def _labels(self, gaps: list[str]) -> pd.Series:
        if not _all_match(self.text, r"^([^#E]|$)"):
            self._refuse(_matching(self.text, _ERROR), "it is a spreadsheet's error. Mend the cell")
        labels = _composed(_present(self.text, gaps))
        return labels.to_pandas().set_axis(self.index)

    def _untyped_labels(self) -> pd.Series:
        if _all_match(_present(self.text.unique(), _NO_CODE), r"\d"):
            return self._labels(_NO_CODE)
        for level in {"NA", "N/A", "NaN", "NULL"}.intersection(self.text.unique().to_pylist()):
            warnings.warn(
                f"{level!r} in the column {self.name!r} is read as a label. If it means a missing "
                "value, leave those cells empty.",
                stacklevel=1,
            )
        return self._labels(["", "#n/a"])

    def _not_numbers(self) -> tuple[pa.Array, Bools]:
        """The cells that are not missing, and which of them are no number under either mark."""
        present = _present(self.text)
        numeric = pc.or_(_is_number(present, "."), _is_number(present, ","))
        words = ~pc.fill_null(numeric, True).to_numpy(False)
        if not words.any():
            odd = ~pc.fill_null(_is_number(present, "."), True).to_numpy(False)
            self._refuse(odd, "its column mixes decimal commas with points")
        return present, words

    def _refuse_damaged_numbers(self) -> None:
        present, words = self._not_numbers()
        filled = present.is_valid().to_numpy(False)
        refuse_stray_words(present.to_pandas().set_axis(self.index), filled & ~words, self.name)
        with_units = _matching(present, _WITH_UNIT)
        if with_units.sum() > filled.sum() / 2:
            cause = f"save it as a plain number, or write C({self.name}) if they are labels"
            self._refuse(with_units & words, cause)

    def as_numbers(self, why: str) -> pd.Series:
        if (values := self._values()) is None:
            self._refuse(self._not_numbers()[1], why)
        return values

    def as_seen(self) -> pd.Series:
        """Booleans, numbers or labels, whichever the cells are."""
        if (values := self._values()) is not None:
            return values
        self._refuse_damaged_numbers()
        labels = self._untyped_labels()
        _refuse_twins(labels, self.name)
        return labels

    def as_codes(self) -> pd.Series:
        """Labels, which may mix numbers and words."""
        values = self._flags()
        if values is None and _all_match(_present(self.text.unique(), _NO_CODE), _PLAIN):
            values = replace(self, marks=self.marks or {"."})._numbers()
        return self._untyped_labels() if values is None else values

    def as_text(self, declared: bool) -> pd.Series:
        """From a file that says it is text."""
        labels = self._labels([""])
        if not declared:
            _refuse_twins(labels, self.name)
        return labels

    def as_text_cells(self, declared: bool) -> pd.Series:
        """In a workbook, numbers are often text by accident, but those such as 01 on purpose."""
        if declared or (
            _all_match(_present(self.text), r"^\d+$") and _matching(self.text, r"^0\d").any()
        ):
            return self.as_codes()
        if (values := self.as_seen()).dtype.kind == "f":
            warnings.warn(
                f"{self.name!r} is stored as text, and is read as numbers. Write C({self.name}) if "
                "they are labels.",
                stacklevel=1,
            )
        return values

    def as_times(self) -> pd.Series:
        # As numbers, the months 2024.1 and 2024.10 would be one.
        months = _all_match(_present(self.text.unique()), r"^\d{4}\.(0?[1-9]|1[0-2])$")
        values = None if months else self._numbers()
        return self._labels(_NO_NUMBER) if values is None else values

    def as_in(self, training: pd.Series, declared: bool) -> pd.Series:
        """As the training column was read, whatever these few cells look like."""
        if kind_of(training) in "biuf":
            if declared and self._values() is None:
                return self.as_codes()
            return self.as_numbers("the training rows hold numbers in this column")
        levels = pa.array([str(level) for level in training.dropna().unique()], pa.string())
        return self._labels(_NO_CODE if _all_match(levels, r"\d") else ["", "#n/a"])
