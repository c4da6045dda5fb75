"""Batches of a sheet's rows, with those that are not data set aside."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.data.delimited import to_batch
from oddsmith.data.layout import Layout
from oddsmith.data.numbers import flags
from oddsmith.data.settings import Context
from oddsmith.data.totals import FOOTNOTE, TOTALS, trailing_rows
from oddsmith.runtime.arrays import Array

BLANK = "a blank row"


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    cells: pa.Table
    aside: dict[int, str]  # the rows that are not data, and what each is

    @property
    def kept(self) -> Array:
        mask = np.ones(self.cells.num_rows, dtype=bool)
        mask[list(self.aside)] = False
        return mask

    @classmethod
    def joined(cls, batches: list["Batch"]) -> "Batch":
        starts = itertools.accumulate((batch.cells.num_rows for batch in batches), initial=0)
        aside = {
            start + i: what
            for b, start in zip(batches, starts, strict=False)
            for i, what in b.aside.items()
        }
        return cls(pa.concat_tables([batch.cells for batch in batches]), aside)


def _rows_equal(cells: pa.Table, texts: list[str]) -> list[int]:
    """The rows that hold just these texts. Most are ruled out, cheaply, by their first cell."""
    first = cells.column(0)
    maybe = pc.equal(first, texts[0]) if texts[0] else pc.less(first, "!").fill_null(True)
    rows = np.flatnonzero(flags(maybe))
    for column, text in zip(cells.columns, texts, strict=True):
        if len(rows):
            rows = rows[
                flags(pc.equal(pc.utf8_trim_whitespace(column.take(rows)).fill_null(""), text))
            ]
    return rows.tolist()


def sheet_batches(
    parts: Callable[[], Iterator[pa.Table]], layout: Layout, context: Context
) -> Iterator[Batch]:
    """The last rows are held back until it is known that they are the last.

    `parts` gives the rows after the header. It is called again to check what may be a total.
    """
    names, footer = layout.names, context.settings.footer
    held, units_due = to_batch([], len(names)), layout.units
    for part in itertools.chain(parts(), [None]):
        if part is not None:
            held = pa.concat_tables([held, part])
            if ((ready := held.num_rows - 2000) < 20_000 and held.nbytes < 2**24) or ready <= 0:
                continue
        cells, held = (held, held) if part is None else (held.slice(0, ready), held.slice(ready))
        aside = dict.fromkeys(
            _rows_equal(cells, [""] * len(names)) if len(names) > 1 else (), BLANK
        )
        if len(names) > 1:
            aside |= dict.fromkeys(_rows_equal(cells, names), "the header again")
        if (
            units_due
            and (first := next((i for i in range(cells.num_rows) if i not in aside), None))
            is not None
        ):
            aside[first], units_due = "a row of units", False
        if part is None:
            end = cells.num_rows
            while end and aside.get(end - 1) == BLANK:
                del aside[end := end - 1]
            cells = cells.slice(0, end)
            aside |= (
                trailing_rows(cells, parts, layout, context)
                if footer is None
                else dict.fromkeys(range(max(end - footer, 0), end), "the footer")
            )
        for what in sorted(set(aside.values()) - {BLANK}):
            way_out = " To change that, give --footer." if what in (TOTALS, FOOTNOTE) else ""
            context.note(f"Left out {what}.{way_out}")
        yield Batch(cells.rename_columns(names), aside)
