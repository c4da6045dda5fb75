"""A table from any source, whose columns are typed only when they are used."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.data.cells import Cells
from oddsmith.data.dates import from_temporal
from oddsmith.data.levels import text_labels
from oddsmith.data.numbers import loose_name
from oddsmith.data.settings import Context
from oddsmith.data.values import MISSING, Labels, label_of
from oddsmith.errors import DataError, listing, suggestion
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import Array

types = pa.types


class Table:
    """What `oddsmith.read` gives. It goes wherever a path or a data frame does."""

    def __init__(
        self,
        names: Sequence[str],
        column: Callable[[int], Any],
        n_rows: int,
        context: Context | None = None,
        *,
        index: Any = None,
        place: Callable[[int], str] | None = None,
        categories: Mapping[str, bool] | None = None,
    ) -> None:
        """`categories` names the columns that their source stores as categories, and says of each
        whether its dictionary is in the order of its levels.
        """
        self._categories = categories or {}
        self.names, self.n_rows, self.context = list(names), n_rows, context or Context()
        self.index = pd.RangeIndex(n_rows) if index is None else index
        self.place = place or (lambda row: f"row {row + 1}")
        self.with_blank_rows: Callable[[], Table] | None = None  # if a file had some
        self._column = cache(column)
        self._cells: dict[str, Cells] = {}
        self._places: dict[str, list[int]] = defaultdict(list)
        for i, name in enumerate(self.names):
            self._places[name].append(i)

    @property
    def notes(self) -> list[str]:
        """What was assumed, so far."""
        return list(self.context.notes)

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in dict.fromkeys(self.names):
            found[loose_name(name)].append(name)
        return dict(found)

    def has(self, name: str) -> bool:
        return name in self._places or loose_name(name) in self._loose

    def find(self, name: str) -> str:
        """The column that `name` means, in any case or padding."""
        found = [name] if name in self._places else self._loose.get(loose_name(name), [])
        if not found:
            advice = suggestion(name, self.names)
            if not self.context.typed and advice.startswith("Choose"):
                advice += " If that is not the header, give --header or --delimiter."
            raise DataError(f"There is no column {name!r}. {advice}")
        if len(found) > 1 or len(self._places[found[0]]) > 1:
            raise DataError(f"More than one column is named {name!r}. Rename them.")
        return found[0]

    def raw(self, name: str) -> Any:
        column = self._column(self._places[self.find(name)][0])
        kind = column.type.value_type if types.is_dictionary(column.type) else column.type
        if (
            types.is_nested(kind)
            or types.is_binary(kind)
            or types.is_large_binary(kind)
            or isinstance(kind, pa.BaseExtensionType)
        ):
            raise DataError(f"Column {name!r} holds {kind} values, which a model cannot use.")
        return column

    def cells(self, name: str) -> Cells | None:
        """None unless the column holds text."""
        name, raw = self.find(name), self.raw(name)
        kind = raw.type.value_type if types.is_dictionary(raw.type) else raw.type
        if name not in self._cells and (types.is_string(kind) or types.is_large_string(kind)):
            self._cells[name] = Cells(name, raw, self.context, self.place)
        return self._cells.get(name)

    def kind(self, name: str) -> str:
        """'number', 'boolean', 'date' or 'category'."""
        name = self.find(name)
        kind, cells = self.raw(name).type, self.cells(name)
        if labelled := self.context.labelled.get(name):
            return "category" if labelled.is_category else "number"
        if name in self._categories:
            return "category"
        if cells is not None:
            return cells.kind
        if types.is_timestamp(kind) or types.is_date(kind):
            return "date"
        return (
            "boolean" if types.is_boolean(kind) else "category" if types.is_time(kind) else "number"
        )

    def spelling(self, name: str) -> str:
        return self.context.spellings.get(self.find(name), "")

    def is_percentage(self, name: str) -> bool:
        """Whether the column, if it is read as numbers, is written as 5% for 0.05."""
        cells = self.cells(name)
        return cells is not None and cells.name not in self.context.labelled and cells.is_percentage

    def has_declared_order(self, name: str) -> bool:
        """Whether the order of `labels` was chosen by someone, and is not just the alphabet's."""
        name = self.find(name)
        if labelled := self.context.labelled.get(name):
            return labelled.is_numeric
        if not self._categories.get(name):
            return False
        raw = self.raw(name)
        levels = raw.dictionary.drop_null().to_pylist()
        folded = [level.casefold() if isinstance(level, str) else level for level in levels]
        return bool(raw.type.ordered or (levels != sorted(levels) and folded != sorted(folded)))

    def readable(self, name: str, kind: str, hint: str = "") -> tuple[Array, Array | None]:
        """The column as numbers of that kind, and the text of each row that is not one."""
        if (codes := self._codes(name)) is not None:
            return codes, None
        if (cells := self.cells(name)) is not None:
            values, bad = cells.values(kind, hint)
            if bad is None:
                return values, None
            return values, np.where(bad, cells.texts.to_numpy(zero_copy_only=False), "")[
                cells.coded[1]
            ]
        column = self.raw(name)
        column = column.dictionary_decode() if types.is_dictionary(column.type) else column
        dated = types.is_timestamp(column.type) or types.is_date(column.type)
        if (dated and kind != "date") or types.is_time(column.type):
            raise DataError(f"Column {name!r} holds dates or times, where numbers are needed.")
        if dated or types.is_duration(column.type):
            return from_temporal(column), None
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), None

    def numbers(self, name: str, kind: str = "number") -> Array:
        if (codes := self._codes(name)) is not None:
            return codes
        if (cells := self.cells(name)) is None:
            return self.readable(name, kind)[0]
        values, bad = cells.values(kind)
        if bad is not None:
            raise cells.refusal(
                bad,
                f"should hold {'dates in one spelling' if kind == 'date' else 'numbers'}, but has",
            )
        return values

    def _codes(self, name: str) -> Array | None:
        """The numbers behind value labels."""
        labelled = self.context.labelled.get(self.find(name))
        return labelled.numbers() if labelled and labelled.is_numeric else None

    def labels(self, name: str, role: str = "predictor") -> Labels:
        """In their declared order, or else numbers by value and text by code point.

        `role` is "predictor", "outcome", or "new" for data that is matched to known levels.
        """
        name = self.find(name)
        raw, cells = self.raw(name), self.cells(name)
        in_order = self._categories.get(name, False)
        if labelled := self.context.labelled.get(name):
            return labelled.labels(role)
        if cells is None:
            return _typed_labels(raw, in_order)
        if self.context.is_file and name not in self._categories:
            return text_labels(cells, role)
        texts = cells.coded[0].to_pylist()
        order = [text for text in dict.fromkeys(texts) if text]
        return Labels.merged(cells.coded[1], texts, order if in_order else sorted(order))

    def messages(self, name: str) -> Labels:
        """Free text. An empty cell is a message with no words, and not a missing one."""
        cells = self.cells(name) or Cells(
            name, self.raw(name).cast(pa.string()), self.context, self.place
        )
        texts = [unicodedata.normalize("NFC", text) for text in cells.coded[0].to_pylist()]
        return Labels(cells.coded[1], tuple(texts))

    def prepare(self, names: Sequence[str]) -> None:
        """Do the slow part of typing these columns side by side. Arrow lets go of the GIL."""

        def work(cells: Cells) -> None:
            with suppress(DataError):  # it is raised again, in order, if it matters
                _ = cells.kind

        found = [cells for name in names if (cells := self.cells(name))]
        if self.n_rows * len(found) > 500_000:
            with threads.pool():
                list(threads.spread(work, found))

    def to_pandas(self) -> pd.DataFrame:
        """Every column, as it would be typed for a fit."""
        self.prepare(self.names)
        columns: dict[str, Any] = {}
        for name in self.names:
            if (kind := self.kind(name)) == "category":
                labels = self.labels(name)
                columns[name] = pd.Categorical.from_codes(
                    labels.codes, list(labels.levels), validate=False
                )
            else:
                values = self.numbers(name, kind)
                if kind == "date":
                    columns[name] = pd.to_datetime(np.round(values * 864e5), unit="ms")
                else:
                    columns[name] = values.copy()  # a model may hold the table's own array
        return pd.DataFrame(columns, self.index, copy=False)

    def __repr__(self) -> str:
        return f"<Table of {self.n_rows:,} rows: {listing(self.names, 12)}>"


def _typed_labels(column: Any, in_order: bool) -> Labels:
    if types.is_null(column.type):
        return Labels(np.full(len(column), MISSING), ())
    if types.is_floating(column.type):
        return Labels.of_numbers(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
    coded = column if types.is_dictionary(column.type) else column.dictionary_encode()
    found = coded.dictionary.to_pylist()
    names = [None if v is None or v != v else label_of(v) for v in found]
    pairs = [(v, name) for v, name in zip(found, names, strict=True) if name is not None]
    order = dict.fromkeys(name for _, name in (pairs if in_order else sorted(pairs)))
    return Labels.merged(
        coded.indices.cast(pa.int32()).fill_null(MISSING).to_numpy(), names, list(order)
    )
