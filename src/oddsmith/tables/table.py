"""A table from any source, whose columns are typed only when they are used."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.arrays import Array
from oddsmith.errors import DataError, suggestion
from oddsmith.tables.values import MISSING, Labels, label_of


class Table:
    def __init__(
        self, names: Sequence[str], column: Callable[[int], Any], n_rows: int, index: Any = None
    ) -> None:
        self.names, self.n_rows = list(names), n_rows
        self.index = pd.RangeIndex(n_rows) if index is None else index
        self.notes: list[str] = []
        self._column = cache(column)
        self._counts = Counter(self.names)
        self._places = {name: i for i, name in enumerate(self.names)}

    def find(self, name: str) -> str:
        """The column that `name` means."""
        if name not in self._places:
            raise DataError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        if self._counts[name] > 1:
            raise DataError(f"{self._counts[name]} columns are named {name!r}. Rename them.")
        return name

    def has(self, name: str) -> bool:
        return name in self._places

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def raw(self, name: str) -> pa.Array:
        return self._column(self._places[self.find(name)])

    def kind(self, name: str) -> str:
        """'number', 'boolean', 'date' or 'category'."""
        kind = self.raw(name).type
        if pa.types.is_boolean(kind):
            return "boolean"
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return "date"
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
        return "number" if any(test(kind) for test in numeric) else "category"

    def numbers(self, name: str) -> Array:
        column = self.raw(name)
        try:
            return pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowException as error:
            raise DataError(f"Column {name!r} should hold numbers: {error}") from None

    def labels(self, name: str) -> Labels:
        column = self.raw(name)
        declared = pa.types.is_dictionary(column.type) and column.type.ordered
        coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        found = coded.dictionary.to_pylist()
        names = [None if v is None or v != v or v == "" else label_of(v) for v in found]
        pairs = [(v, n) for v, n in zip(found, names, strict=True) if n is not None]
        order = dict.fromkeys(n for _, n in (pairs if declared else sorted(pairs)))
        codes = coded.indices.cast(pa.int32()).fill_null(MISSING).to_numpy()
        return Labels.merged(codes, names, list(order))

    def messages(self, name: str) -> Labels:
        """Free text. An empty cell is a message with no words, and not a missing one."""
        coded = self.raw(name).cast(pa.large_string()).fill_null("").dictionary_encode()
        return Labels(coded.indices.to_numpy(), tuple(coded.dictionary.to_pylist()))


def as_table(data: Any) -> Table:
    """From a path, a mapping of columns, or a pandas, polars or Arrow table."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from oddsmith.tables.files import read_file

        return read_file(data)
    if isinstance(data, Mapping):
        try:
            one_row = all(np.ndim(value) == 0 for value in data.values())
            data = pd.DataFrame([dict(data)] if one_row else dict(data))
        except (ValueError, TypeError) as error:
            raise DataError(f"The columns do not make a table: {error}") from None
    if isinstance(data, pd.DataFrame):
        names = [str(name) for name in data.columns]
        return Table(names, lambda i: _from_pandas(data.iloc[:, i]), len(data), data.index)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return from_arrow(pa.table(data))
    raise DataError(
        f"Expected a file's path or a pandas, polars or Arrow table, not {type(data).__name__}. "
        "For arrays, use oddsmith.LogisticRegression."
    )


def from_arrow(table: pa.Table) -> Table:
    return Table(table.column_names, lambda i: _whole(table.column(i)), table.num_rows)


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _from_pandas(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.CategoricalDtype):
        # In pandas the order of the categories is the user's choice of baseline.
        series = series.cat.as_ordered()
    try:
        if series.dtype == object and pd.api.types.infer_dtype(series.iloc[:100]) == "string":
            codes, found = pd.factorize(series.to_numpy())  # hashes the objects, and copies no text
            return pa.DictionaryArray.from_arrays(
                codes, pa.array(found, pa.string()), mask=codes < 0
            )
        return _whole(pa.array(series, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):  # Python objects of several types
        return pa.array(
            [None if gap else label_of(v) for v, gap in zip(series, series.isna(), strict=True)],
            pa.string(),
        )
