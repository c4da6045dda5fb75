"""Tables that are already in memory."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from oddsmith.reading.settings import Context
from oddsmith.reading.table import Table
from oddsmith.reading.values import label_of


def from_arrow(
    table: pa.Table, context: Context | None = None, place: Callable[[int], str] | None = None
) -> Table:
    return Table(
        table.column_names, lambda i: _whole(table.column(i)), table.num_rows, context, place=place
    )


def from_pandas(frame: pd.DataFrame) -> Table:
    names = [str(name) for name in frame.columns]
    return Table(names, lambda i: column_of(frame.iloc[:, i]), len(frame), index=frame.index)


def _whole(column: Any) -> Any:
    kind = column.type
    if pa.types.is_string_view(kind):
        column = column.cast(pa.large_string())
    elif pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    if not isinstance(column, pa.ChunkedArray) or (kind == pa.string() and column.num_chunks > 1):
        return column  # text stays in its chunks, since joining them would copy it
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def column_of(series: pd.Series) -> Any:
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
        texts = [None if gap else label_of(v) for v, gap in zip(series, series.isna(), strict=True)]
        return pa.array(texts, pa.string())
