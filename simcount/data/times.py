"""Put a column of times in order, however they are spelt, where only one order can be meant."""

import re

import numpy as np
import pandas as pd

from simcount.arrays import AnyArray, Floats
from simcount.data.columns import Column, Labels, values_of
from simcount.data.frames import refuse_rows
from simcount.errors import InputError

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_CLOCK = r"[ t]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?$"
_DEBRIS = (
    r"^(mon|tue|wed|thu|fri|sat|sun)(day|s|sday|nesday|rs?|rsday|urday)?\b|(?<=\d)(st|nd|rd|th)\b"
)
_FIELDS = {
    "Y": r"(?P<year>[12]\d\d\d)",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?:m )?(?P<month>0?[1-9]|1[0-2])",
    "b": f"(?P<month_name>{'|'.join(_MONTH_NUMBERS)})",
    "d": r"(?P<day>\d\d?)",
    "q": r"(?:q|qtr|quarter) (?P<quarter>[1-4])",
    "h": r"[hs] (?P<half>[12])",
    "w": r"(?:(?:w|wk|week|kw|cw) )?(?P<week>[0-4]?\d|5[0-3])",
    "W": r"(?:w|wk|week|kw|cw) (?P<week>[0-4]?\d|5[0-3])",
    "u": r"(?P<day>[1-7])",
    "n": r"(?P<next_year>(?:[12]\d)?\d\d)",
}
# Each letter is a field. Where a column fits several layouts, they must agree on its order.
_LAYOUTS = "Ymd dmY mdY dmy mdy ymd Ybd dbY bdY dby bdy Ym mY Yb bY by yb bd db b"
_LAYOUTS += " Yq qY qy yq q Yh hY Yw wY YWu Yn"
# Digits run together, as in 31012024. With the year first they are in order as numbers.
_RUN_TOGETHER = r"^(\d\d?)(\d\d)?((?:19|20)\d\d)$"
_YEAR_FIRST = r"(19|20)\d\d([0-4]\d|5[0-3]|(0[1-9]|1[0-2])[0-3]\d)"
# Months of 31 days keep any dates in order, and leave room for a 53rd week.
_YEAR = 12 * 31


def _words(levels: pd.Series) -> tuple[pd.Series, Floats]:
    """Each time as words and numbers between single spaces, and its clock as a share of a day."""
    text = levels.str.lower().str.replace(r"/\d{4}-\d\d-\d\d$", "", regex=True)  # a pandas week
    clock = text.str.extract(_CLOCK)
    hours, minutes, seconds = (clock[i].astype(float).fillna(0).to_numpy() for i in range(3))
    hours = np.where(clock[3].isna(), hours, hours % 12 + 12 * (clock[3] == "pm"))
    text = text.str.replace(_CLOCK, "", regex=True).str.replace(_DEBRIS, "", regex=True)
    if not text.str.fullmatch(_YEAR_FIRST).all():
        text = text.str.replace(_RUN_TOGETHER, r"\1 \2 \3", regex=True)
    return text.str.findall(r"[^\W\d_]+|\d+").str.join(" "), (
        hours + (minutes + seconds / 60) / 60
    ) / 24


def _days(words: pd.Series, layout: str) -> Floats:
    """A count of days under one layout, with NaN for a time that does not fit it."""
    found = words.str.extract("^" + " ".join(_FIELDS[letter] for letter in layout) + "$")
    if "month_name" in found:
        found["month"] = found.pop("month_name").map(_MONTH_NUMBERS)
    fits, parts = found.notna().all(axis=1), found.astype(float)

    def part(name: str, otherwise: float = 1) -> pd.Series:
        return parts.get(name, pd.Series(otherwise, parts.index))

    year = part("year", 2000)
    if "short_year" in parts:
        # The century turns in the widest gap between the years.
        seen = np.unique(parts.short_year.fillna(0))
        first = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]
        year = 2000 + first + (parts.short_year - first) % 100
    if "next_year" in parts:
        fits &= (parts.next_year - year) % 100 == 1
    month, day = part("month") + 3 * (part("quarter") - 1) + 6 * (part("half") - 1), part("day")
    longest = np.where(month == 2, 29, np.where(month.isin([4, 6, 9, 11]), 30, 31))
    days = year * _YEAR + (month - 1) * 31 + (part("week") - 1) * 7 + day
    return np.where(fits & (day >= 1) & (day <= longest), days, np.nan)


def _is_run_of_months(days: Floats) -> bool:
    """With few left out. All the days of a year would pass for 28 years or more."""
    gaps = np.diff(np.unique(days))
    if len(gaps) < 2 or gaps.min() > _YEAR / 4:
        return False
    return bool(gaps.max() <= gaps.min() * (3 if gaps.sum() < 27 * _YEAR else 1))


def _calendar_readings(levels: pd.Series) -> dict[str, Floats]:
    """By each layout that fits the first time."""
    words, clock = _words(levels)
    patterns = {own: " ".join(_FIELDS[letter] for letter in own) for own in _LAYOUTS.split()}
    found = {
        layout: _days(words, layout) + clock
        for layout, pattern in patterns.items()
        if re.fullmatch(pattern, words.iloc[0])
    }
    # Most dates with a short year also fit with it first, but then spread over decades.
    spans = {layout: np.ptp(days) for layout, days in found.items() if not np.isnan(days).any()}
    rivals = [span for layout, span in spans.items() if layout != "ymd"]
    if "ymd" in spans and rivals and min(rivals) < max(spans["ymd"], 10 * _YEAR):
        del found["ymd"]
    # Jan-23 is also a day without a year, unless the column is a run of months.
    for months, days in (("by", "bd"), ("yb", "db")):
        if months in spans and _is_run_of_months(found[months]):
            found.pop(days, None)
    return found


def _other_reading(levels: pd.Series) -> Floats:
    """Numbers as text, durations, or one word with a number, as in "wave 3"."""
    if levels.str.contains(r"\d days? |^\d\d?:\d\d:\d\d$").all():
        return (pd.to_timedelta(levels, errors="coerce") / pd.Timedelta("1D")).to_numpy(float)
    found = levels.str.lower().str.extract(r"^([^\W\d]*)[ _]?([-+]?\d+(?:\.\d+)?)$")
    numbers = found[1].astype(float).where(found[0] == found[0].iloc[0]).to_numpy()
    return np.abs(numbers) if found[0].iloc[0] else numbers


def _readings(levels: pd.Series) -> dict[str, AnyArray]:
    """Every way to read the first time, with NaN for the others that it does not fit."""
    found: dict[str, AnyArray] = {}
    if re.match(r"\d{4}[-/]\d\d[-/]\d\d|\d{8}T", levels.iloc[0]):
        stamps = pd.to_datetime(levels, format="ISO8601", errors="coerce", utc=True)
        found["ISO"] = stamps.rank(method="dense").to_numpy()
        if stamps.notna().all():
            return found
    found |= _calendar_readings(levels)
    if all(np.isnan(values).any() for values in found.values()):
        found["number"] = _other_reading(levels)
    return found


def _ranks(values: AnyArray) -> AnyArray:
    return np.unique(values, return_inverse=True)[1]


def _refuse_rival_orders(readings: list[AnyArray], levels: pd.Series, name: str) -> None:
    first = _ranks(readings[0])
    for other in map(_ranks, readings[1:]):
        if (first != other).any():
            raise InputError(
                f"The order of {name!r} is in doubt: {levels[first != other].iloc[0]!r} can be "
                "read in two ways, as 01/02 can be either month. Write dates as 2024-03-31."
            )


def _refuse_turn_of_year(days: Floats, name: str) -> None:
    """Times without a year, in the order that they first appear, must lie within one year."""
    ordered = np.unique(days)
    gaps = np.diff(ordered, append=ordered[0] + _YEAR)
    falls = np.diff(days) < 0
    rotated = len(days) > 2 and falls.sum() == 1 and days[-1] < days[0]
    if rotated or gaps[-1] < gaps.max() / 2:
        raise InputError(
            f"{name!r} has no years, and seems to run past the end of one. Add the year to each."
        )


def _spelt(numbers: Floats) -> Labels | None:
    """Dates that were taken for numbers and so lost their order, as 31012024 or 01.2024 do."""
    if not 1 < numbers.min() <= numbers.max() < 32e6:
        return None
    for pattern, form in ((_RUN_TOGETHER, "{:.0f}"), (r"\d\d?\.(19|20)\d\d", "{:.4f}")):
        if re.fullmatch(pattern, form.format(numbers.flat[0])):
            values, codes = np.unique(numbers, return_inverse=True)
            text = pd.Series(values).map(form.format)
            if text.str.fullmatch(pattern).all() and (text.astype(float) == values).all():
                return Labels(codes.reshape(numbers.shape), tuple(text))
    return None


def time_order(column: Column, name: str, index: pd.Index) -> AnyArray:
    """A number for each row that puts the rows in the order of their times."""
    labels = column if isinstance(column, Labels) else _spelt(column)
    if labels is None:
        return values_of(column)[0]
    codes, present = pd.factorize(labels.codes[0])
    levels = pd.Series(np.array(labels.levels, object)[present], dtype=object).str.strip()
    readings = _readings(levels)
    whole = {layout: own for layout, own in readings.items() if not np.isnan(own).any()}
    if not whole:
        gaps = min(map(np.isnan, readings.values()), key=np.sum)
        cause = (
            "times must be numbers, or dates spelt alike, such as 2024-03-31, 2024-W13 or 2024Q1"
        )
        refuse_rows(gaps[codes], levels.to_numpy()[codes], index, repr(name), cause)
    _refuse_rival_orders(list(whole.values()), levels, name)
    layout, values = next(iter(whole.items()))
    if layout in ("b", "bd", "db", "q"):
        _refuse_turn_of_year(values, name)
    return values[codes]
