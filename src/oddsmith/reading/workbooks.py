"""xlsx, xls and ods, as rows of text."""

import datetime
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from oddsmith.errors import DataError, listing, suggestion
from oddsmith.reading.layout import Row
from oddsmith.reading.settings import Context
from oddsmith.reading.values import label_of

MAX_UNPACKED = 200 * 2**20
MAX_CELLS = 8_000_000  # in the rectangle from A1 to the furthest cell


def _checked_members(path: Path) -> list[str]:
    """The reader lays out the whole rectangle in memory, so one far cell is as bad as millions."""
    with zipfile.ZipFile(path) as book:
        if sum(item.file_size for item in book.infolist()) > MAX_UNPACKED:
            raise DataError(
                f"The workbook unpacks to over {MAX_UNPACKED >> 20} MB. Save the sheet as CSV."
            )
        for name in book.namelist():
            if "worksheets/" in name or name == "content.xml":
                extent = (_ods_extent if name == "content.xml" else _xlsx_extent)(book.read(name))
                if extent > MAX_CELLS:
                    raise DataError(
                        f"A sheet of the workbook spans over {MAX_CELLS:,} cells. Delete any stray "
                        "cell far from the table, or save the sheet as CSV."
                    )
        return book.namelist()


def _xlsx_extent(xml: bytes) -> int:
    height = width = 0
    for start in range(0, len(xml), 2**22):
        piece = xml[start : start + 2**22 + 400]
        cells = re.findall(
            rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^>/]*>""", piece
        )
        height = max([height, *map(int, {row for _, row in cells})])
        for letters in {column.upper() for column, _ in cells}:
            width = max(width, sum((c - 64) * 26**i for i, c in enumerate(reversed(letters))))
    return height * width


def _ods_extent(xml: bytes) -> int:
    """Rows and cells repeat. Empty ones after the last value, which pad every sheet, do not count."""
    row = rows = column = height = width = 0
    for tag in re.finditer(
        rb"<table:(table|table-row|table-cell|covered-table-cell)[\s/>][^<>]*", xml
    ):
        repeats = re.search(rb"""number-(?:rows|columns)-repeated=["'](\d{1,12})""", tag[0])
        count = int(repeats[1]) if repeats else 1
        if tag[1] == b"table":
            row = rows = 0
        elif tag[1] == b"table-row":
            row, rows, column = row + rows, count, 0
        else:
            column += count
            if b"value-type" in tag[0]:
                height, width = max(height, row + rows), max(width, column)
    return height * width


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return label_of(cell / datetime.timedelta(days=1))
    return cell if type(cell) is str else label_of(cell)


def read_workbook(path: Path, context: Context) -> list[Row]:
    """The chosen sheet or else the first visible one that has a table, from its first row."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    is_ods = zipfile.is_zipfile(path) and "content.xml" in _checked_members(path)
    try:
        with (
            open(path, "rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names, asked = book.sheet_names, context.settings.sheet
            opened = partial(book.get_sheet_by_name, load_merged_cells=not is_ods)
            if asked is None:
                visible = [
                    s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
                ]
                sheets = map(opened, visible)
                sheet = next((s for s in sheets if s.height > 1 and s.width > 1), None) or opened(
                    names[0]
                )
                if len(names) > 1:
                    context.note(
                        f"The sheet {sheet.name!r} was read, of {listing(names)}. "
                        "To change that, give --sheet."
                    )
            elif str(asked) in names:
                sheet = opened(str(asked))
            elif str(asked).isdecimal() and 1 <= int(asked) <= len(names):
                sheet = opened(names[int(asked) - 1])
            else:
                raise DataError(f"There is no sheet {asked!r}. {suggestion(str(asked), names)}")
            rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            # A cell merged down a column is the value of each row that it spans.
            for (top, left), (bottom, right) in [] if is_ods else sheet.merged_cell_ranges or []:
                for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else ():
                    row[left] = rows[top][left]
            return list(rows)
    except CalamineError as error:
        raise DataError(f"The workbook cannot be read: {error}.") from None
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # how Rust reports a file that it trips over
            raise DataError("The workbook is damaged.") from None
        raise
