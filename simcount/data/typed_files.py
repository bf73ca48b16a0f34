"""Files that state each column's type: Parquet, Feather, Stata, SAS and SPSS."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyreadstat

from simcount.data.sheets import Sheet
from simcount.errors import InputError


def arrow_sheet(table: pa.Table) -> Sheet:
    # pandas stores a frame's row labels under this name.
    table = table.select(
        [i for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    )
    columns = [
        pa.array(column.to_pylist(), pa.string())
        if pa.types.is_string_view(column.type)
        else column.combine_chunks()
        for column in table.columns
    ]
    return Sheet(table.column_names, columns, np.arange(1, len(table) + 1), {"."}, typed=True)


def read_statistical(data: bytes, name: str, kind: str) -> Sheet:
    """`kind` is one of pyreadstat's: dta, sav, por, sas7bdat or xport."""
    try:
        frame, about = getattr(pyreadstat, f"read_{kind}")(io.BytesIO(data))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a {kind} file: {error}.") from None
    sheet = arrow_sheet(pa.Table.from_pandas(pd.DataFrame(frame), preserve_index=False))
    sheet.value_labels = {
        sheet.header.index(column): labels
        for column, labels in about.variable_value_labels.items()
        if column in sheet.header
    }
    return sheet
