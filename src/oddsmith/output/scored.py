"""Write tables a batch at a time, as CSV, Parquet or xlsx."""

import datetime
import gzip
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import OptionError
from oddsmith.output.files import replacing
from oddsmith.output.markup import FORMULA_START, PLAIN_NUMBER

ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".parquet", ".xlsx")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARACTERS = 1_048_576, 16_384, 32_767


def _as_text(column: Any) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists and the like
        return pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())


def _csv_cells(column: Any, delimiter: str) -> Any:
    text = _as_text(column).fill_null("")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    starts, harmless = (pc.match_substring_regex(text, p) for p in (FORMULA_START, PLAIN_NUMBER))
    text = pc.if_else(
        pc.and_not(starts, harmless), pc.binary_join_element_wise("'", text, ""), text
    )
    # A semicolon is quoted too: where it is Excel's delimiter, what follows would start a cell.
    awkward = pc.match_substring_regex(text, f'["\r\n;\t{delimiter}]')
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(awkward, quoted, text)


def csv_chunks(batches: Iterable[pa.Table], delimiter: str = ",") -> Iterator[str]:
    for i, batch in enumerate(batches):
        if i == 0:
            yield (
                delimiter.join(_csv_cells(pa.array(batch.column_names), delimiter).to_pylist())
                + "\n"
            )
        if batch.num_rows:
            cells = [_csv_cells(column, delimiter) for column in batch.columns]
            yield "\n".join(pc.binary_join_element_wise(*cells, delimiter).to_pylist()) + "\n"


def write_table(batches: Iterable[pa.Table], path: Path) -> None:
    """Atomically, in the format that the ending names."""
    name = path.name.lower()
    if path.suffix and not name.endswith(ENDINGS):
        raise OptionError(f"The output's name must end in one of {', '.join(ENDINGS)}.")
    with replacing(path) as draft:
        if name.endswith(".parquet"):
            _parquet(iter(batches), draft)
        elif name.endswith(".xlsx"):
            _xlsx(batches, draft)
        else:
            # The byte-order mark is how Excel knows to show Korean properly.
            opener: Any = gzip.open if name.endswith(".gz") else open
            with opener(draft, "wt", encoding="utf-8-sig", newline="") as file:
                file.writelines(csv_chunks(batches, "\t" if name.endswith(".tsv") else ","))


def _parquet(batches: Iterator[pa.Table], path: Path) -> None:
    from pyarrow import parquet

    first = next(batches).replace_schema_metadata()
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def _xlsx_value(value: Any) -> Any:
    """A text that is just a number becomes one, unless Excel would change its digits."""
    if isinstance(value, str):
        return (
            float(value)
            if len(value) <= 15 and re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", value)
            else value
        )
    if isinstance(value, bool | None) or (isinstance(value, int) and abs(value) < 1e15):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


def _xlsx(batches: Iterable[pa.Table], path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, row = book.add_worksheet("scored"), 0
        for batch in batches:
            if row + batch.num_rows + (row == 0) > _XLSX_ROWS or batch.num_columns > _XLSX_COLUMNS:
                raise OptionError(
                    "A sheet cannot hold this many rows or columns. Write CSV or Parquet."
                )
            body = zip(
                *(map(_xlsx_value, column.to_pylist()) for column in batch.columns), strict=True
            )
            for values in [batch.column_names] * (row == 0) + list(map(list, body)):
                for j, value in enumerate(values):
                    if isinstance(value, str) and len(value) > _XLSX_CHARACTERS:
                        raise OptionError(
                            f"A cell of row {row + 1:,} is too long for a sheet. Write CSV or Parquet."
                        )
                    if value is not None and value != "":
                        (sheet.write_string if isinstance(value, str) else sheet.write)(
                            row, j, value
                        )
                row += 1
