"""Decide what a column of text holds: numbers, in whichever convention, or labels."""

import html
import re
import unicodedata
import warnings
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simcount.arrays import Floats
from simcount.data.frames import refuse_rows, refuse_stray_words, row_name
from simcount.errors import InputError

# In a column of numbers these mean "missing". Among labels, only an empty cell does.
_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", ".", "-", "?"])
_GAPS = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 2000


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(\d?[{_OTHER_MARK[mark]}]\d\d)*([{_OTHER_MARK[mark]}{_GAPS}]\d\d\d)+"
    digits = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+|inf(inity)?"
    return rf"(?i)^[+\-\x{{2212}}]?({digits})(e[+-]?\d+)?$"


def _is_number(text: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(text, _pattern(mark))


def _present(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), _MISSING), None, text)


def _marks_that_fit(text: pa.Array) -> set[str]:
    return {mark for mark in ".," if pc.all(_is_number(text, mark), min_count=0).as_py()}


def decimal_marks(columns: Iterable[pa.Array]) -> set[str]:
    """The marks for which some column gives clear evidence."""
    fits = (_marks_that_fit(_present(column[:_SAMPLE])) for column in columns)
    return {mark for marks in fits if len(marks) == 1 for mark in marks}


def _as_numbers(text: pa.Array, mark: str) -> pa.Array:
    digits = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_GAPS}]", "")
    return pc.cast(
        pc.replace_substring(pc.replace_substring(digits, mark, "."), "\u2212", "-"), pa.float64()
    )


def readings(text: pa.Array) -> list[Floats]:
    """The column as numbers, under each decimal mark that fits it."""
    text = _present(text)
    return [_as_numbers(text, mark).to_numpy(False) for mark in _marks_that_fit(text)]


def _numbers(text: pa.Array, name: str, index: pd.Index, marks: set[str]) -> pa.Array | None:
    if marks == {"."}:
        try:
            return pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            pass  # Missing values, separators or words: the slower route sorts them out.
    text = _present(text)
    fitting = _marks_that_fit(text)
    if len(fitting) == 2 and len(marks) != 1:
        unclear = pc.fill_null(pc.match_substring_regex(text, "[.,]"), False).to_numpy(False)
        cause = "the mark could be a decimal or a thousands separator. Say which with --decimal"
        refuse_rows(unclear, text.to_numpy(False), index, repr(name), cause)
    return _as_numbers(text, max(fitting & marks or fitting)) if fitting else None


def _flags(text: pa.Array) -> pa.Array | None:
    """True and false are booleans, as they are in a data frame or a Parquet file."""
    for cells in (text[:_SAMPLE], text):
        codes = pc.index_in(pc.utf8_lower(present := _present(cells)), pa.array(["false", "true"]))
        if codes.null_count > present.null_count:
            return None
    return pc.equal(codes, 1)


def _essence(label: str) -> str:
    """A label without what typing and pasting add to it: case, spacing, markup, a full stop."""
    bare = re.sub(
        r"\x1b\[[\d;]*m|</?[a-z][^<>]*>",
        "",
        unicodedata.normalize("NFKC", html.unescape(label)).casefold(),
    )
    visible = (c for c in bare if not (c.isspace() or unicodedata.category(c).startswith("C")))
    return "".join(visible).strip(".,;*_`'\"") or label


def _refuse_doubtful_labels(labels: pd.Series, text: pa.Array, name: str) -> None:
    present = _present(text)
    numeric = pc.fill_null(pc.or_(_is_number(present, "."), _is_number(present, ",")), False)
    words = pd.Series(present, labels.index, dtype="str")
    refuse_stray_words(words, numeric.to_numpy(False), name)
    declare = f"or write C({name}) if they are labels"
    if numeric.to_numpy(False).sum() == words.count():
        odd = ~pc.fill_null(_is_number(present, "."), True).to_numpy(False)
        refuse_rows(
            odd,
            labels.to_numpy(),
            labels.index,
            repr(name),
            "its column mixes decimal commas with points",
        )
    with_units = (
        words.str.fullmatch(r"[-+(]?[$€£¥]?\s?[-+]?[\d.,]+\s?[%$€£¥]?\)?")
        .fillna(False)
        .to_numpy(bool)
    )
    if with_units.sum() > words.count() / 2:
        odd = with_units & ~numeric.to_numpy(False)
        refuse_rows(
            odd,
            labels.to_numpy(),
            labels.index,
            repr(name),
            f"save it as a plain number, {declare}",
        )
    levels = labels.dropna().drop_duplicates()
    folded = levels.map(_essence)
    for position in folded.duplicated().to_numpy().nonzero()[0]:
        raise InputError(
            f"{name!r} has both {levels[folded == folded.iloc[position]].iloc[0]!r} and "
            f"{levels.iloc[position]!r} ({row_name(levels.index, position)}). Spell them alike, "
            f"or write C({name}) if they are different labels."
        )
    for level in levels[levels.isin(["NA", "N/A", "#N/A", "NaN", "NULL"])]:
        warnings.warn(
            f"{level!r} in the column {name!r} is read as a label. If it means a missing value, "
            "leave those cells empty.",
            stacklevel=1,
        )


def typed(text: pa.Array, name: str, index: pd.Index, marks: set[str], declared: bool) -> pd.Series:
    """`text` is trimmed. `marks` are the file's decimal marks, and `declared` means labels."""
    if (flags := _flags(text)) is not None:
        return pd.Series(flags.to_numpy(False), index, dtype="boolean")
    if declared:
        # Codes such as 3.0 and 3 agree, but 01 and NA keep their spelling.
        plain = pc.match_substring_regex(
            text, r"^(-?(0|[1-9]\d{0,14})([.,]0{1,2})?|-?\d+\.\d*[1-9]|)$"
        )
        numbers = _numbers(text, name, index, marks or {"."}) if pc.all(plain).as_py() else None
    else:
        numbers = _numbers(text, name, index, marks)
    if numbers is not None:
        return pd.Series(numbers.to_numpy(False), index)
    labels = pd.Series(
        pc.if_else(pc.equal(text, ""), None, pc.utf8_normalize(text, "NFC")), index, dtype="str"
    )
    if not declared:
        _refuse_doubtful_labels(labels, text, name)
    return labels
