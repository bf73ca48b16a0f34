"""Find the table in a workbook, and read its cells as text."""

import io
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import python_calamine as calamine

from simcount.data.columns import label_of
from simcount.data.sheets import HEAD_ROWS, Sheet, find_header, text_columns
from simcount.errors import InputError, listing


def _visible_sheets(data: bytes, name: str) -> list[calamine.CalamineSheet]:
    try:
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            return [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from None


def _cells(sheet: calamine.CalamineSheet, rows: int | None = None) -> list[list[Any]]:
    return sheet.to_python(skip_empty_area=False, nrows=rows, preserve_errors=True)


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [
        [cell.value if isinstance(cell, calamine.CellError) else label_of(cell) for cell in row]
        for row in rows
    ]


def read_workbook(data: bytes, name: str, wanted: Collection[str]) -> Sheet:
    """From the first visible sheet that has the most of the wanted columns."""
    sheets = [sheet for sheet in _visible_sheets(data, name) if sheet.height]
    if not sheets:
        raise InputError(f"{name} is empty, or its data are on a hidden sheet.")
    found = [find_header(_as_text(_cells(sheet, HEAD_ROWS)), wanted) for sheet in sheets]
    best = max(range(len(sheets)), key=lambda place: found[place][0][:2])
    (matched, *_), position = found[best]
    rivals = [sheet for sheet, (merit, _) in zip(sheets, found, strict=True) if merit[0] == matched]
    if matched and len(rivals) > 1:
        others = listing(sheet.name for sheet in rivals if sheet is not sheets[best])
        warnings.warn(
            f"Only the sheet {sheets[best].name!r} of {name} is read, not {others} with the same "
            "columns. To read another, hide this one.",
            stacklevel=1,
        )
    header, *rows = _cells(sheets[best])[position:]
    kinds = [{type(cell) for cell in column if cell != ""} for column in zip(*rows, strict=True)]
    return Sheet(
        _as_text([header])[0],
        text_columns(_as_text(rows), len(header)),
        np.arange(len(rows)) + position + 2,
        {"."},
        with_numbers={place for place, own in enumerate(kinds) if own & {int, float, bool}},
        with_text={place for place, own in enumerate(kinds) if str in own},
    )
