"""Any file as batches of its data rows, or as one Table."""

import gzip
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.arrays import Array, blocks
from oddsmith.errors import DataError, OddsmithError, OptionError
from oddsmith.reading import records
from oddsmith.reading.delimited import Delimited, open_bytes, to_batch
from oddsmith.reading.frames import from_arrow, from_pandas
from oddsmith.reading.layout import find_layout
from oddsmith.reading.numbers import tidy
from oddsmith.reading.settings import Context, Settings
from oddsmith.reading.sheets import Batch, sheet_batches, without_sums
from oddsmith.reading.table import Table
from oddsmith.reading.workbooks import read_workbook

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """A batch of a file's rows as they were, and the Table of those that are data."""

    batch: Batch
    table: Table


class Source:
    """A file, or "-" for standard input."""

    def __init__(self, path: PathLike, settings: Settings) -> None:
        self.name, self.context = os.fspath(path), Context(settings, is_file=True)
        self.path = Path(self.name).expanduser()
        self._row_number: Callable[[int], int] = lambda record: record + 1
        with self._plain_errors():
            # A pipe can be read only once, and the reader looks ahead.
            if self.name == "-" or (
                self.path.exists() and not (self.path.is_file() or self.path.is_dir())
            ):
                self.path = self._spooled()

    def _spooled(self) -> Path:
        with tempfile.NamedTemporaryFile(delete=False) as copy:
            weakref.finalize(self, os.unlink, copy.name)
            if self.name == "-":
                shutil.copyfileobj(sys.stdin.buffer, copy)
            elif self.path.is_fifo():
                with open(self.path, "rb") as pipe:
                    shutil.copyfileobj(pipe, copy)
        return Path(copy.name)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OddsmithError:
            raise
        except UnicodeError:
            raise DataError(
                f"Cannot read {self.name} as text in one encoding. Give --encoding."
            ) from None
        except (
            OSError,
            EOFError,
            ValueError,
            zlib.error,
            zipfile.BadZipFile,
            pa.ArrowException,
            RuntimeError,
        ) as error:
            if isinstance(error, MemoryError):
                raise
            reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise DataError(f"Cannot read {self.name}: {reason}.") from None

    def _batches(self, *, at_once: bool) -> Iterator[Batch]:
        path, context = self.path, self.context
        with open_bytes(path) as file:
            magic, zipped = file.read(1000), isinstance(file, gzip.GzipFile)
        is_workbook = magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and not zipped
        if context.settings.sheet is not None and not is_workbook:
            raise OptionError(f"{self.name} is not a workbook, so it has no sheets.")
        start = magic.removeprefix(b"\xef\xbb\xbf").translate(None, b" \t\r\n")
        if is_workbook:
            context.typed, rows = False, read_workbook(path, context)
            layout = find_layout(rows[:1000], context)
            self._row_number, body = (
                lambda record: layout.header + 2 + record,
                rows[layout.header + 1 :],
            )
            parts = (to_batch(body[span], len(layout.names)) for span in blocks(len(body), 20_000))
            yield from sheet_batches(parts, layout, context)
            return
        if magic.startswith(b"PAR1"):
            typed = records.parquet_batches(path)
        elif form := records.STATISTICAL.get(path.suffix.lower()):
            typed = records.statistical_batches(path, form, context)
        elif start.startswith((b'{"', b'[{"')):
            typed = records.json_batches(path, context)
        else:
            text = Delimited(path, context)
            self._row_number = text.row_number
            yield from sheet_batches(text.batches(at_once=at_once), text.layout, context)
            return
        for cells in typed:
            yield Batch(cells.rename_columns([tidy(name) for name in cells.column_names]), {})

    def _table(self, batch: Batch, first: int) -> Table:
        cells, kept = batch.cells, batch.kept
        data = cells.filter(kept) if batch.aside else cells
        places: Array | None = np.flatnonzero(kept) if batch.aside else None

        def place(row: int) -> str:
            return f"row {self._row_number(first + int(row if places is None else places[row])):,}"

        used = [
            j
            for j, name in enumerate(data.column_names)
            if name or data.column(j).null_count < len(data)
        ]
        names = [data.column_names[j] or f"column{j + 1}" for j in used]
        return from_arrow(data.select(used).rename_columns(names), self.context, place)

    def pieces(self) -> Iterator[Piece]:
        """In bounded memory, except for workbooks and statistical files. There is at least one."""
        first = 0
        with self._plain_errors():
            for batch in self._batches(at_once=False):
                yield Piece(batch, self._table(batch, first))
                first += batch.cells.num_rows

    def whole(self) -> Table:
        with self._plain_errors():
            batch = Batch.joined(list(self._batches(at_once=True)))
            table, context = self._table(batch, 0), self.context
            if not context.typed and context.settings.footer is None and without_sums(table, batch):
                table = self._table(batch, 0)
        return table


def read(path: PathLike, **settings: Any) -> Table:
    """Read a file, with some of the reader's guesses overridden. Pass the result as `data`.

    Args:
        path: A file, or "-" for standard input.
        encoding: Such as "cp949".
        delimiter: One character, "tab" or "space".
        quote: '"' (the default), "'" or "none".
        sheet: A workbook sheet's name, or its number from 1.
        header: The header's row, from 1; 0 if there is none.
        footer: How many rows at the end are not data.
        decimal: "." or ",".
        dates: "dmy", "mdy", "ymd", or "none" to read no column as dates.
        case: "merge" or "keep" levels that differ only in letter case.
        na: The texts that mean missing in any column.
    """
    return Source(path, settings_from(**settings)).whole()


def settings_from(delimiter: str | None = None, na: Any = None, **others: Any) -> Settings:
    if unknown := others.keys() - Settings.__dataclass_fields__.keys():
        raise OptionError(f"The reader has no setting {min(unknown)!r}.")
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    marks = None if na is None else tuple(map(str, [na] if np.ndim(na) == 0 else na))
    return Settings(
        delimiter=delimiter, na=marks, **{k: v for k, v in others.items() if v is not None}
    )


def as_table(data: Any) -> Table:
    """From a path, a mapping of columns, or a pandas, polars or Arrow table."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return read(data)
    if isinstance(data, Mapping):
        try:
            one_row = all(np.ndim(value) == 0 for value in data.values())
            data = pd.DataFrame([dict(data)] if one_row else dict(data))
        except (ValueError, TypeError) as error:
            raise DataError(f"The columns do not make a table: {error}") from None
    if isinstance(data, pd.DataFrame):
        return from_pandas(data)
    if hasattr(type(data), "__dask_graph__"):
        raise DataError("This needs rows in memory, not in Dask partitions. Pass data.compute().")
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return from_arrow(pa.table(data))
    raise DataError(
        f"Expected a file's path or a pandas, polars or Arrow table, not {type(data).__name__}. "
        "For arrays, use oddsmith.LogisticRegression."
    )
