"""Tell a file's format by its first bytes, unpack it, and hand it to its reader."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

from simcount import limits
from simcount.data.delimited import read_delimited
from simcount.data.sheets import Sheet
from simcount.data.typed_files import arrow_sheet, read_statistical
from simcount.data.workbooks import read_workbook
from simcount.errors import InputError, listing
from simcount.text import decoded

_READ = "simcount reads CSV, TSV, Excel, Parquet, Feather, Stata, SAS and SPSS"
_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}
_ZIP = b"PK\x03\x04"
_KINDS = {
    # An archive that is still one after unpacking is a workbook.
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"PAR1\x15": "parquet",
    rb"ARROW1\x00|FEA1\x00": "feather",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "dta",
    rb"\$FL[23]@": "sav",
    rb"\x00{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}": "xport",
}
_OTHER_FORMATS = {
    rb"RD[ABX][23]\n|X\n\x00\x00\x00": "an R data file",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF5 or netCDF file",
    rb"SQLite format 3": "an SQLite database",
    rb".{8}DUCK\x40": "a DuckDB database",
    rb".{4}Standard (Jet|ACE) DB": "an Access database",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"ORC[\x00-\x08]|Obj\x01": "an ORC or Avro file",
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "a 7z, RAR or tar archive",
    rb"\{\\rtf": "an RTF document",
    rb"version https://git-lfs": "a Git LFS pointer to data that were not fetched",
}
_OTHER_TEXT = {
    r"(?i)\s*<(!doctype html|html|table|meta)\b": "a web page",
    r"\s*<\?xml": "XML",
    r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[': "JSON",
    # Text has a few at most, left as padding.
    r"(?s)(.{0,3}\x00){8}|(.{0,40}?[\x01-\x08]){4}": "binary data, or UTF-16 without its mark",
}
_DOCUMENTS = {"word/": "a Word document", "ppt/": "a presentation", "Index/": "an Apple iWork file"}
_TABLE = r"(?i)\.(csv|tsv|tab|xlsx?|ods|parquet|feather|dta|sav|sas7bdat|xpt)$"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
_MOST_LAYERS = 3


def _other_format(name: str, what: str) -> InputError:
    return InputError(f"{name} is {what}. Export its table as CSV: {_READ}.")


def _contents(stream: Any, name: str) -> bytes:
    contents = io.BytesIO()
    with stream:
        while piece := stream.read(1 << 24):
            contents.write(piece)
            limits.UNPACKED.check(contents.tell(), name)
    return contents.getvalue()


def _table_in(archive: zipfile.ZipFile, name: str) -> str | None:
    """The one member that is a table, or None if the archive is itself a workbook."""
    members = archive.namelist()
    for folder, what in _DOCUMENTS.items():
        if any(member.startswith(folder) for member in members):
            raise _other_format(name, what)
    if {"[Content_Types].xml", "content.xml"} & set(members):
        return None
    files = [m for m in members if not m.endswith("/") and not PurePath(m).name.startswith(".")]
    tables = [file for file in files if re.search(_TABLE, file)] or files
    if len(tables) != 1:
        raise InputError(f"{name} holds {listing(tables)}. Unpack it, and name the table to read.")
    return tables[0]


def _unpacked(data: bytes, name: str) -> bytes:
    """One layer less, or the same data where there is none."""
    try:
        for signature, opener in _OPENERS.items():
            if re.match(signature, data):
                return _contents(opener(io.BytesIO(data)), name)
        if data.startswith(_ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if member := _table_in(archive, name):
                    limits.UNPACKED.check(archive.getinfo(member).file_size, name)
                    return _contents(archive.open(member), name)
    except _DAMAGE as error:
        raise InputError(f"{name} cannot be unpacked, and may be damaged: {error}.") from None
    return data


def _text(data: bytes, name: str) -> str:
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, data, re.DOTALL):
            raise _other_format(name, what)
    text = decoded(data, name)
    for start, what in _OTHER_TEXT.items():
        if re.match(start, text[:1000]):
            raise _other_format(name, what)
    return text


def _read(path: Path, wanted: Collection[str]) -> Sheet:
    name, suffix = str(path), path.suffix.lower()
    if path.is_dir() and suffix in (".parquet", ".pq"):
        return arrow_sheet(pyarrow.parquet.read_table(path))
    data = path.read_bytes()
    for _ in range(_MOST_LAYERS):
        data = _unpacked(data, name)
    known = (kind for signature, kind in _KINDS.items() if re.match(signature, data))
    match next(known, "por" if suffix == ".por" else "text"):
        case "text":
            text = _text(data, name)
            del data
            return read_delimited(text, name, wanted)
        case "workbook":
            return read_workbook(data, name, wanted)
        case "parquet":
            return arrow_sheet(pyarrow.parquet.read_table(pa.BufferReader(data)))
        case "feather":
            return arrow_sheet(pyarrow.feather.read_table(pa.BufferReader(data)))
        case kind:
            return read_statistical(data, name, kind)


def read_sheet(path: Path, wanted: Collection[str]) -> Sheet:
    """Where the header must be found, it is the row that names most of the `wanted` columns."""
    try:
        return _read(path, wanted)
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
