"""Dask data frames and Parquet files, as partitions of Tables."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from oddsmith.arrays import Array
from oddsmith.errors import DataError
from oddsmith.partitioned.engine import Partitions
from oddsmith.reading.frames import from_arrow, from_pandas
from oddsmith.reading.settings import Context
from oddsmith.reading.table import Table

BATCH_CELLS = 2_800_000


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    raw: Any  # a pandas or Arrow table
    name: str  # where it is
    first: int = 0

    def table(self) -> Table:
        table = (
            from_pandas(self.raw)
            if isinstance(self.raw, pd.DataFrame)
            else from_arrow(self.raw, Context(is_file=True))
        )
        table.place = lambda row: f"row {self.first + row + 1:,} of {self.name}"
        return table

    def take(self, rows: Array) -> pd.DataFrame:
        if isinstance(self.raw, pd.DataFrame):
            return self.raw.iloc[rows].reset_index(drop=True)
        few = self.raw.take(rows)
        unordered = [pa.types.is_dictionary(f.type) and not f.type.ordered for f in few.schema]
        columns = [
            c.cast(c.type.value_type) if plain else c
            for c, plain in zip(few.columns, unordered, strict=True)
        ]
        return pa.table(columns, few.column_names).to_pandas(date_as_object=False)


def _frame_pieces(unordered: list[str], frame: pd.DataFrame, number: int) -> Iterator[Piece]:
    # Categories that Dask does not know have an order of their own in each partition.
    frame = frame.astype(dict.fromkeys(unordered, object)) if unordered else frame
    yield Piece(frame, f"partition {number}")


def _parquet_pieces(
    schema: pa.Schema, columns: list[str], fragment: Any, _: int
) -> Iterator[Piece]:
    """Read as they are needed: a dataset's scanner would decode the whole row group ahead."""
    group, first = fragment.row_groups[0].id, 0
    from_path = dataset.get_partition_keys(fragment.partition_expression)
    try:
        with parquet.ParquetFile(fragment.path, buffer_size=2**21, pre_buffer=False) as file:
            stored = [name for name in columns if name in file.schema_arrow.names]
            if absent := set(columns) - set(stored) - from_path.keys():
                raise DataError(f"{fragment.path} has no column {min(absent)!r}.")
            size = max(1000, BATCH_CELLS // len(columns))
            for batch in file.iter_batches(size, [group], stored, use_threads=False):
                parts = [
                    batch[n] if n in stored else pa.repeat(from_path[n], len(batch))
                    for n in columns
                ]
                typed = {
                    n: part.cast(schema.field(n).type)
                    for n, part in zip(columns, parts, strict=True)
                }
                yield Piece(pa.table(typed), f"row group {group} of {fragment.path}", first)
                first += len(batch)
    except (pa.ArrowInvalid, OSError) as error:
        raise DataError(f"Cannot read {fragment.path}: {error}") from None


class TableSource:
    def __init__(self, data: Any) -> None:
        self.is_file = isinstance(data, str | os.PathLike)
        if self.is_file:
            self.schema, self.fragments = _parquet(os.path.expanduser(data))
            self.empty = from_arrow(self.schema.empty_table())
        elif hasattr(data, "columns"):
            self.frame, self.empty = data, from_pandas(data._meta)
        else:
            raise DataError(
                "A formula needs a Dask DataFrame. For arrays, use oddsmith.LogisticRegression."
            )

    def partitions(self, names: Sequence[str]) -> Partitions:
        """Only these columns are read."""
        names = list(dict.fromkeys(map(self.empty.find, names)))
        if self.is_file:
            n_rows = sum(fragment.row_groups[0].num_rows for fragment in self.fragments)
            parts = [dask.delayed(fragment, traverse=False) for fragment in self.fragments]
            return Partitions(parts, partial(_parquet_pieces, self.schema, names), n_rows)
        frame = self.frame[[column for column in self.frame.columns if str(column) in names]]
        unordered = [
            c for c, kind in frame.dtypes.items() if kind == "category" and not frame[c].cat.known
        ]
        return Partitions(frame.to_delayed(), partial(_frame_pieces, unordered))

    def table_of(self, sample: pd.DataFrame) -> Table:
        table = from_pandas(sample)
        table.context.is_file = self.is_file
        return table


def _parquet(pattern: str) -> tuple[pa.Schema, list[Any]]:
    whole = os.path.isdir(pattern) or os.path.isfile(pattern)
    files = (
        os.path.abspath(pattern)
        if whole
        else sorted(map(os.path.abspath, glob.glob(pattern, recursive=True)))
    )
    try:
        found = dataset.dataset(files, format="parquet", partitioning="hive" if whole else None)
        fragments = list(found.get_fragments())
        schemas = [found.schema, *(fragment.physical_schema for fragment in fragments)]
        if not fragments:
            raise DataError(f"No Parquet file matches {pattern}.")
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        groups = [group for fragment in fragments for group in fragment.split_by_row_group()]
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"Cannot read {pattern} as Parquet files of one table: {str(error).partition(chr(10))[0]} "
            "For many CSV files, pass dask.dataframe.read_csv(...) in Python."
        ) from None
    return pa.schema(
        [f for f in schema if not f.name.startswith(("__index_level", "__null_dask"))]
    ), groups
