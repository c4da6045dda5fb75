"""Dask data frames and Parquet files, as partitions of Tables."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask
import pandas as pd
import pyarrow as pa

from oddsmith.data.frames import from_arrow, from_pandas
from oddsmith.data.partitioned.parquet import RowGroup, open_files
from oddsmith.data.partitioned.texts import (
    ReadAlike,
    Reading,
    Texts,
    UnsettledError,
    joined_texts,
    place_in,
    settle,
)
from oddsmith.data.settings import Context
from oddsmith.data.table import Table
from oddsmith.errors import DataError, OddsmithError
from oddsmith.runtime.arrays import IndexArray
from oddsmith.runtime.partitions import Partitions, Place, merged


@dataclass(frozen=True, eq=False)
class Piece:
    raw: pd.DataFrame | pa.Table
    name: str  # where it is
    reading: Reading
    first: int = 0

    @cached_property
    def table(self) -> ReadAlike:
        convert = from_pandas if isinstance(self.raw, pd.DataFrame) else from_arrow
        table = convert(self.raw)
        table.place = partial(place_in, self.name, first=self.first)
        return ReadAlike(table, self.reading)

    def take(self, rows: IndexArray) -> pd.DataFrame:
        if isinstance(self.raw, pd.DataFrame):
            return self.raw.iloc[rows].reset_index(drop=True)
        return self.raw.take(rows).replace_schema_metadata().to_pandas(types_mapper=_same_type)

    def texts(self) -> dict[str, Texts]:
        table = self.table
        return {
            name: Texts.of(cells, self.name, self.first)
            for name in table.names
            if not table.may_hold_lists(name)
            and (cells := table.cells(name))
            and table.has_free_text(name)
        }


def _same_type(kind: pa.DataType) -> pd.ArrowDtype | None:
    """NumPy's types would turn whole numbers with gaps into floats."""
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def stacked(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """The rows of both. Categories stay categories, though their lists differ."""
    kinds = {}
    for name in a.columns:
        lists = [part[name].cat.categories for part in (a, b) if part[name].dtype == "category"]
        if len(lists) == 2 and not lists[0].equals(lists[1]):
            longer, shorter = sorted(lists, key=len, reverse=True)
            both = longer.append(shorter[~shorter.isin(longer)]) if len(shorter) else longer
            alphabetical = all(found.is_monotonic_increasing for found in lists)
            kinds[name] = both.sort_values() if alphabetical else both
    parts = [a, b] if not kinds else [a.copy(deep=False), b.copy(deep=False)]
    for part in parts:
        for name, categories in kinds.items():
            part[name] = part[name].cat.set_categories(categories)
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _frame_pieces(reading: Reading, frame: pd.DataFrame, number: int) -> Iterator[Piece]:
    if len(frame):
        yield Piece(frame, f"partition {number}", reading)


def _parquet_pieces(
    schema: pa.Schema, columns: list[str], reading: Reading, group: RowGroup, _: int
) -> Iterator[Piece]:
    first = group.first
    for batch in group.batches(schema, columns):
        yield Piece(batch, group.path, reading, first)
        first += len(batch)


@dataclass(frozen=True, slots=True, eq=False)
class Attempt:
    """Work on pieces whose texts were taken for levels, and those texts."""

    texts: dict[str, Texts]
    result: Any = None
    failed: bool = False

    @classmethod
    def of(cls, texts: dict[str, Texts], work: Callable[..., Any], *arguments: object) -> "Attempt":
        try:
            return cls(texts, work(*arguments))
        except (UnsettledError, OddsmithError):
            if not texts:
                raise
            return cls(texts, failed=True)  # a real error comes again once the texts are settled

    @classmethod
    def on(cls, work: Callable[[Piece, Place], Any], piece: Piece, place: Place) -> "Attempt":
        return cls.of(piece.texts(), work, piece, place)

    @classmethod
    def joined(cls, merge: Callable[[Any, Any], Any], a: "Attempt", b: "Attempt") -> "Attempt":
        texts = joined_texts(a.texts, b.texts)
        if a.failed or b.failed:
            return cls(texts, failed=True)
        return cls.of(texts, merged, merge, a.result, b.result)


class TableSource:
    def __init__(self, data: Any) -> None:
        self.is_file = isinstance(data, str | os.PathLike)
        if self.is_file:
            self.schema, self.groups = open_files(os.path.expanduser(data))
            self.empty = from_arrow(self.schema.empty_table())
        elif hasattr(data, "columns"):
            self.frame = data
            self.empty = from_pandas(data._meta)
        else:
            raise DataError(
                "A formula needs a Dask DataFrame. For arrays, use oddsmith.LogisticRegression."
            )
        self.reading = Reading(Context(is_file=self.is_file))

    @property
    def n_rows(self) -> int:
        """0 if it would take a pass to know."""
        return sum(group.n_rows for group in self.groups) if self.is_file else 0

    def partitions(self, names: Sequence[str]) -> Partitions:
        """Only these columns are read."""
        names = list(dict.fromkeys(map(self.empty.holder, names)))
        if self.is_file:
            parts = [dask.delayed(group, traverse=False) for group in self.groups if group.n_rows]
            unpack = partial(_parquet_pieces, self.schema, names, self.reading)
            return Partitions(parts, unpack, self.n_rows)
        frame = self.frame[[column for column in self.frame.columns if str(column) in names]]
        return Partitions(frame.to_delayed(), partial(_frame_pieces, self.reading))

    def first_pass(
        self,
        names: Sequence[str],
        read: Callable[[Table], object],
        work: Callable[[Piece, Place], Any],
        merge: Callable[[Reading, Any, Any], Any],
    ) -> tuple[Any, Partitions]:
        """As Partitions.total, and settle how text is read, by `read` as for `settle`.

        The pass is repeated only if some text turns out to be missing, a number or a date, or
        another spelling of a level. Also returns the partitions, for the passes to come.
        """
        first = self.partitions(names)
        join = partial(Attempt.joined, partial(merge, self.reading))
        attempt = first.total(partial(Attempt.on, work), join) or Attempt({})
        self.reading = settle(self.empty, attempt.texts, self.reading.context, read)
        partitions = replace(self.partitions(names), passes=first.passes)
        if attempt.failed or not self.reading.takes_texts_for_levels:
            return partitions.total(work, partial(merge, self.reading)), partitions
        return attempt.result, partitions

    def sample(self, rows: pd.DataFrame) -> Piece:
        return Piece(rows, "the sample", self.reading)
