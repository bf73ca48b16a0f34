"""What the commands print."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from simcount.files import inert


def results_folder(arguments: Namespace, source: Path) -> Path:
    return arguments.out or Path("results", source.stem)


def print_text(text: str) -> None:
    """A character that the terminal lacks should not cost a finished run its table."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def print_written(folder: Path, report: bool) -> None:
    files = "result.nc, summary.csv and report.html" if report else "result.nc, summary.csv"
    print(f"\nWrote {files} in {folder}", file=sys.stderr)


def print_csv(frame: pd.DataFrame) -> None:
    sys.stdout.flush()
    write_csv(frame, sys.stdout.buffer)


def write_csv(frame: pd.DataFrame, target: BinaryIO) -> None:
    """In UTF-8, with nothing that a spreadsheet would run."""
    frame = frame.rename(columns=inert)
    for position, kind in enumerate(frame.dtypes):
        if kind.kind == "O":
            column = frame.iloc[:, position].astype("string")
            risky = (
                column.str.contains(r"^\s*[=+\-@\t\r]").fillna(False)
                & pd.to_numeric(column, errors="coerce").isna()
            )
            frame.isetitem(position, column.mask(risky, column[risky].map(inert)))
    frame.to_csv(target, index=False, lineterminator="\n", encoding="utf-8")
