"""Find the table in a sheet of text cells: its header, and the rows that are not data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oddsmith.arrays import Array
from oddsmith.errors import DataError
from oddsmith.reading import numbers
from oddsmith.reading.numbers import MISSING_MARKS, looks_numeric, tidy
from oddsmith.reading.settings import Context

MAX_WIDTH = 100_000
TAIL = 12  # rows at the end that may be totals or footnotes
Row = Sequence[str]

_TOTAL = re.compile(
    r"((grand |sub|column )?totals?|sum|summe|gesamt|insgesamt|totale|totaal|average|mean"
    r"|(총|합|총합|소|누) ?계|계|총합|전체|평균)\b[ :]*(\(.*\)|\d+ \w+)?|total .{0,20}",
    re.I,
)
_NAMES_ROWS = re.compile(r"id|no|row|index|번호", re.I)
_FOOTNOTE = re.compile(
    r"[*#※†(`]|(source|notes?|generated|exported|created|printed|end of|출처|자료|주)\b", re.I
)


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    names: list[str]  # for each column of the sheet; empty where the header has none
    header: int  # its place among the rows; -1 if there is none
    units: bool  # whether the first row after it holds units
    numeric: Array  # which columns mostly hold numbers, in the first rows


def find_layout(sample: list[Row], context: Context) -> Layout:
    """`sample` is the first rows, blank ones included."""
    width = max(map(len, sample), default=0)
    if width > MAX_WIDTH:
        raise DataError(f"The file has more than {MAX_WIDTH:,} columns. Is --delimiter right?")
    sample = sample[: max(context.settings.header or 0, 3000 // max(width, 1), 20) + 2]
    cells = np.array(
        [[*map(tidy, row), *[""] * (width - len(row))] for row in sample], dtype=object
    )
    if not (cells != "").any():
        raise DataError("The file is empty.")
    filled = cells != ""
    texts = numbers.tidied(pa.array(cells.ravel(), pa.string()))
    readings = numbers.read_numbers(texts)
    numeric = readings.valid.reshape(cells.shape)
    absent = numbers.among(texts, MISSING_MARKS).reshape(cells.shape)
    header = (
        _header_row(cells, filled, numeric)
        if context.settings.header is None
        else context.settings.header - 1
    )
    if header >= len(cells):
        raise DataError(f"--header {header + 1} is past the end of the file.")
    if filled[: max(header, 0)].any():
        context.note(f"The header was taken from row {header + 1}. To change that, give --header.")

    body = header + 1 + np.flatnonzero(filled[header + 1 :].any(axis=1))
    mostly = numeric[body].sum(axis=0) > 0.7 * (~absent[body]).sum(axis=0)
    context.decimals |= readings.proved((body[:, None] * width + np.flatnonzero(mostly)).ravel())
    units = False
    if header >= 0 and len(body) > 2 and mostly.any():
        first, rest = body[0], cells[body[1:]]
        worded = (
            ~absent[first]
            & ~numeric[first]
            & ~np.array([bool(re.match(r"[<>]? ?\d+\D*$", c)) for c in cells[first]])
        )
        units = (
            worded[mostly].any()
            and not numeric[first].any()
            and not (filled[first] & ~absent[first] & (rest == cells[first]).any(axis=0)).any()
        )
    names = list(cells[header]) if header >= 0 else [f"column{j + 1}" for j in range(width)]
    named = len(sample[header]) if header >= 0 else width
    usual = int(np.median([len(sample[i]) for i in body])) if len(body) else named
    if (
        usual == named + 1
        and list(cells[body[:20], 0]) == [str(i + 1) for i in range(len(body[:20]))]
        and filled[body, named].any()
        and all(len(sample[i]) == usual for i in body)
        and not any(_NAMES_ROWS.search(n) for n in names[:1])
    ):
        names, named = ["", *names[:named]], usual  # R writes no header above its row names
    return Layout(names[:named], header, bool(units), mostly[:named])


def _header_row(cells: Array, filled: Array, numeric: Array) -> int:
    rows = np.flatnonzero(filled.any(axis=1))
    used = filled[rows[len(rows) // 2 :]].mean(axis=0) >= 0.5
    used = used if used.any() else filled.any(axis=0)
    cover = filled[:, used].mean(axis=1)
    # pandas and R leave the header of their index column empty.
    full = filled[:, np.flatnonzero(used)[1 if used.sum() > 2 else 0 :]].all(axis=1)
    chosen = int(np.argmax(full if full.any() else cover))

    def names(i: int) -> bool:
        """Whether the row reads as names: no numbers, and nothing that its column repeats."""
        return (
            not numeric[i].any()
            and not (filled[i] & (cells[i + 1 :] == cells[i]).sum(axis=0).astype(bool)).any()
        )

    if not names(chosen):  # data, below a header with gaps in it
        above = [i for i in range(chosen) if cover[i] > 0.5 and names(i)]
        if above and (numeric[chosen].any() or above[-1] == chosen - 1):
            return above[-1]
    # In a narrow table, a line such as "Exported by, Kim" fills the columns as well as a header.
    for i in range(chosen + 1, min(chosen + 12, len(cells) - 2)):
        after_gap = not filled[i - 1].any() and not numeric[chosen + 1 : i].any(axis=1).sum() > 2
        if after_gap and cover[i] == 1 and names(i) and numeric[i + 1 :].any(axis=1).mean() > 0.8:
            return i
    return chosen


def trailing_rows(
    tail: list[Row], layout: Layout, repeats: Callable[[int, str], bool]
) -> dict[int, str]:
    """The totals and footnotes among the last rows. `repeats`: does that column have the text earlier?"""
    found: dict[int, str] = {}
    for i in reversed(range(len(tail))):
        cells = [(j, text) for j, cell in enumerate(tail[i]) if (text := tidy(cell))]
        if not cells:
            continue
        texts = [text for _, text in cells]
        words = [
            text for text, number in zip(texts, looks_numeric(texts), strict=True) if not number
        ]
        words = [word for word in words if word.lower() not in MISSING_MARKS]
        j, first = cells[0]
        lone = len(cells) == 1 and words and len(layout.names) > 1 and not repeats(j, first)
        if (
            words
            and _TOTAL.fullmatch(words[0])
            and not repeats(cells[texts.index(words[0])][0], words[0])
            and len(set(words)) == 1
        ):
            found[i] = "a row of totals"
        elif (
            lone
            and (
                _FOOTNOTE.match(first)
                or (" " in first and j < len(layout.numeric) and layout.numeric[j])
            )
        ) or (lone and i and not any(map(tidy, tail[i - 1]))):
            found[i] = "a footnote"
        else:
            break
    return found
