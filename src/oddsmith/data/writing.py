"""Write tables a batch at a time, as CSV, Parquet or xlsx."""

import gzip
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.data.arrow import matches
from oddsmith.data.values import FORMULA_START, PLAIN_NUMBER
from oddsmith.data.writing_xlsx import write_workbook
from oddsmith.errors import OptionError
from oddsmith.runtime.files import replacing

ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".parquet", ".xlsx")


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        is_time = pa.types.is_time(column.type)
        whole = pa.time32("s") if is_time else pa.timestamp("s", column.type.tz)
        with suppress(pa.ArrowInvalid):  # it has fractions of a second
            column = column.cast(whole)
    if not pa.types.is_duration(column.type):  # which Arrow would spell as a count of ticks
        with suppress(pa.ArrowException):  # lists, cells of several types, and the like
            return column.cast(pa.string())
    return pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())


def _csv_cells(column: pa.Array, delimiter: str) -> pa.Array:
    text = _as_text(column).fill_null("")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    is_formula = matches(text, FORMULA_START) & ~matches(text, PLAIN_NUMBER)
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    # A semicolon is quoted too: where it is Excel's delimiter, what follows would start a cell.
    awkward = pc.match_substring_regex(text, f'["\r\n;\t{delimiter}]')
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(awkward, quoted, text)


def csv_chunks(batches: Iterable[pa.Table], delimiter: str = ",") -> Iterator[str]:
    for i, batch in enumerate(batches):
        if i == 0:
            header = _csv_cells(pa.array(batch.column_names), delimiter)
            yield delimiter.join(header.to_pylist()) + "\n"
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
            _parquet(map(_storable, batches), draft)
        elif name.endswith(".xlsx"):
            write_workbook(batches, draft)
        else:
            # The byte-order mark is how Excel knows to show Korean properly.
            opener: Callable[..., IO[str]] = gzip.open if name.endswith(".gz") else open
            with opener(draft, "wt", encoding="utf-8-sig", newline="") as file:
                file.writelines(csv_chunks(batches, "\t" if name.endswith(".tsv") else ","))


def _storable(batch: pa.Table) -> pa.Table:
    """Without metadata, and with text where a column has cells of several types."""
    columns = [_as_text(c) if pa.types.is_union(c.type) else c for c in batch.columns]
    return pa.table(columns, batch.column_names)


def _parquet(batches: Iterator[pa.Table], path: Path) -> None:
    from pyarrow import parquet

    first = next(batches)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_table(batch)
