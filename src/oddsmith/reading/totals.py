"""The totals and footnotes at the end of a sheet. A word alone never makes a row a total."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oddsmith.arrays import Array
from oddsmith.reading.layout import Layout
from oddsmith.reading.numbers import MISSING_MARKS, read_numbers, tidied, tidy
from oddsmith.reading.settings import Context

TOTALS, FOOTNOTE = "a row of totals", "a footnote"
TAIL = 12  # rows at the end that may be totals or footnotes
MANY_ROWS = 9  # among fewer, a real row too easily equals the sum or the mean of the rest
SUM_ROUNDING = 1e-3  # relative; a sheet adds up the digits that its export has lost
MEAN_ROUNDING = 0.02  # in standard deviations

_AFTER = r"\b[ :]*(\(.*\)|\d+ \w+)?"
_SUM = re.compile(
    r"((grand |sub|column )?totals?|sum|summe|gesamt|insgesamt|totale|totaal"
    rf"|(총|합|총합|소|누) ?계|계|총합|전체){_AFTER}",
    re.I,
)
_MEAN = re.compile(rf"(average|mean|평균){_AFTER}", re.I)
_SUM_OF_SOMETHING = re.compile(r"total .{0,20}", re.I)  # or a total knee
_FOOTNOTE = re.compile(
    r"[*#※†(`]|(source|notes?|generated|exported|created|printed|end of|출처|자료|주)\b", re.I
)


def _numbers(column: pa.Array) -> Array:
    """(2, n): the cells under each decimal mark, or under the other where only that fits."""
    readings = read_numbers(tidied(column.fill_null("")))
    both = np.array([readings.by_mark["."], readings.by_mark[","]])
    both = np.where(np.isnan(both), both[::-1], both)
    return np.where(np.isfinite(both), both, np.nan)


def _moments(values: Array) -> Array:
    """(4, 2): the count, count of non-zeros, sum and sum of squares of (2, n) values."""
    given = np.nan_to_num(values)
    with np.errstate(over="ignore"):
        return np.array([~np.isnan(values), given != 0, given, given**2]).sum(axis=-1)


@dataclass(slots=True, eq=False)
class _Tail:
    texts: Array  # (rows, columns)
    values: Array  # (2, rows, columns)
    earlier: pa.Table  # some of the rows before these
    all_rows: Callable[[], Iterator[pa.Table]]
    moments: dict[int, Array]  # of whole columns, the tail included

    def words(self, i: int) -> list[tuple[int, str]]:
        worded = np.flatnonzero((self.texts[i] != "") & np.isnan(self.values[0, i])).tolist()
        found = [(j, self.texts[i, j]) for j in worded]
        return [(j, text) for j, text in found if text.lower() not in MISSING_MARKS]

    def repeats(self, i: int, j: int) -> bool:
        """Whether the cell is a level of its column."""
        before = self.earlier.column(j).unique().drop_null().to_pylist()
        return self.texts[i, j] in (*map(tidy, before), *self.texts[:i, j])

    def stands_out(self, i: int) -> bool:
        """Whether most of the row's numbers dwarf those above. It spares a pass over the file."""
        sizes = np.nan_to_num(np.abs(self.values[:, : i + 1]))
        larger = (sizes[:, i] > sizes[:, :i].max(axis=1, initial=0)).any(axis=0)
        return bool(2 * larger.sum() >= np.count_nonzero(sizes[0, i]) > 0)

    def compared(self, i: int, end: int) -> tuple[Array, Array, Array, Array]:
        """For each non-zero number of row i, against the rows of the file before tail row `end`:
        whether it is their sum, whether it is their mean, their count, and their non-zero count.
        """
        columns = np.flatnonzero(np.nan_to_num(self.values[0, i])).tolist()
        if due := [j for j in columns if j not in self.moments]:
            for part in self.all_rows():
                for j in due:
                    found = _moments(_numbers(part.column(j).combine_chunks()))
                    self.moments[j] = self.moments.get(j, 0) + found
        with np.errstate(all="ignore"):
            above = [self.moments[j] - _moments(self.values[:, end:, j]) for j in columns]
            count, terms, total, squares = np.reshape(above, (-1, 4, 2)).transpose(1, 2, 0)
            value, mean = self.values[:, i, columns], total / count
            deviation = np.sqrt(squares / count - mean**2)
            is_sum = (np.abs(value - total) <= SUM_ROUNDING * np.abs(total)) & (terms >= 2)
            is_mean = (np.abs(value - mean) < MEAN_ROUNDING * deviation) & (count >= MANY_ROWS)
        return is_sum.any(axis=0), is_mean.any(axis=0), count[0], terms[0]


def trailing_rows(
    cells: pa.Table, all_rows: Callable[[], Iterator[pa.Table]], layout: Layout, context: Context
) -> dict[int, str]:
    """Which of the last rows of `cells` are not data, and what each is.

    `cells` are the file's last rows, and `all_rows` makes a pass over the whole of it.
    """
    start = max(cells.num_rows - 2 * TAIL, 0)
    shape = cells.num_columns, cells.num_rows - start
    flat = pa.chunked_array(
        [chunk for column in cells.slice(start).columns for chunk in column.chunks], pa.string()
    ).combine_chunks()
    texts = np.array([tidy(text or "") for text in flat.to_pylist()], dtype=object).reshape(shape).T
    values = _numbers(flat).reshape(2, *shape).transpose(0, 2, 1)
    tail = _Tail(texts, values, cells.slice(max(start - 2000, 0), min(start, 2000)), all_rows, {})

    suspects: dict[int, str] = {}
    for i in reversed(range(max(len(texts) - TAIL, 2), len(texts))):
        if not (texts[i] != "").any():
            continue
        if (what := _suspected(tail, i, layout)) is None:
            break
        suspects[i] = what
    # A suspect that turns out to be data makes data of all that is above it.
    rows = sorted(suspects)
    while rows and not all(
        suspects[i] == FOOTNOTE or _is_total(tail, i, rows[0], layout) for i in rows
    ):
        i = rows.pop(0)
        if (words := tail.words(i)) and _SUM.fullmatch(words[0][1]):
            context.note(
                f"The row {words[0][1]!r} at the end was read as data, as its numbers do not add "
                "up. To leave it out, give --footer."
            )
    return {start + i: suspects[i] for i in rows}


def _suspected(tail: _Tail, i: int, layout: Layout) -> str | None:
    words = tail.words(i)
    if len({text for _, text in words}) > 1 or (words and tail.repeats(i, words[0][0])):
        return None
    j, label = words[0] if words else (0, "")
    if words and np.count_nonzero(tail.texts[i] != "") == 1 and layout.usual_cells >= 2:
        after_gap = not (tail.texts[i - 1] != "").any()
        if after_gap or _FOOTNOTE.match(label) or (" " in label and layout.numeric[j]):
            return FOOTNOTE
    named = any(pattern.fullmatch(label) for pattern in (_SUM, _MEAN, _SUM_OF_SOMETHING))
    return TOTALS if named or tail.stands_out(i) else None


def _is_total(tail: _Tail, i: int, end: int, layout: Layout) -> bool:
    """The less that the row's label says, the more its numbers must prove."""
    label = next((text for _, text in tail.words(i)), "")
    filled = np.count_nonzero(tail.texts[i] != "")
    named = any(pattern.fullmatch(label) for pattern in (_SUM, _MEAN, _SUM_OF_SOMETHING))
    if named and 2 * filled < layout.usual_cells:
        return True
    is_sum, is_mean, count, terms = tail.compared(i, end)
    if len(is_sum) == 0:
        return False
    if _MEAN.fullmatch(label):
        return bool(is_mean.mean() >= 0.5)
    # A row of totals holds the mean, or some other ratio, of a column of rates.
    half_add_up = bool((is_sum | is_mean).mean() >= 0.5)
    if _SUM.fullmatch(label):
        return half_add_up and bool(terms[is_sum].sum() > 2 or is_mean.any())
    proved = is_sum & (count >= MANY_ROWS) & (terms > 2)
    if named:
        return half_add_up and bool(proved.any())
    return bool(proved.all() and (len(proved) > 1 or filled < layout.usual_cells))
