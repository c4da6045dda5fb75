"""The table for a paper, in each format."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.errors import OptionError, check_choice
from oddsmith.present import markup
from oddsmith.present.text import Grid, Shown, p_value, ratio, ratio_with_limits
from oddsmith.runtime.files import PathLike, file_name, write_bytes

FORMATS = {".md": "markdown", ".html": "html", ".tex": "latex", ".csv": "csv", ".txt": "text"}
MOST_CLASSES = 7  # ordered ones, that are counted one by one
_KINDS = ("crude", "adjusted")


class PaperTable(Shown):
    """Print it, show it in a notebook, or convert it."""

    def __init__(self, frame: pd.DataFrame, title: str, notes: list[str]) -> None:
        self._frame = frame
        self._title = title
        self.notes = notes

    def to_frame(self) -> pd.DataFrame:
        """The numbers, unrounded. `*_term_p` tests a term of several columns as a whole."""
        return self._frame.drop(columns=["term", "curve"])

    def grids(self) -> list[Grid]:
        naming = ["class", "variable"] if self._frame["class"].nunique() > 1 else ["variable"]
        counts = "Events/N (weighted %)" if "weighted_percent" in self._frame else "Events/N"
        by_class = [key for key in self._frame if str(key).startswith("n_")]
        if 0 < len(by_class) <= MOST_CLASSES:
            counts = "/".join(str(key).removeprefix("n_") for key in by_class)
        elif by_class:
            counts, by_class = "N", ["n"]
        header = [*map(str.capitalize, naming), "Level", counts]
        header += ["Crude OR (95% CI)", "p", "Adjusted OR (95% CI)", "p"]
        rows: list[list[str]] = []
        for _, group in groupby(self._frame.to_dict("records"), itemgetter("class", "term")):
            lines = list(group)
            first = lines[0]
            body = []
            crude, adjusted = (_p(first[f"{kind}_term_p"]) for kind in _KINDS)
            if crude or adjusted or not first["level"]:
                body.append(["overall", "", "", crude, "", adjusted])
            body += [
                [
                    line["level"],
                    _counts(line, by_class),
                    *_cells(line, "crude"),
                    *_cells(line, "adjusted"),
                ]
                for line in lines
                if line["level"]
            ]
            rows.append([first[key] for key in naming] + body[0])
            rows += [[""] * len(naming) + cells for cells in body[1:]]
        return [Grid(header, rows, self._title, left=len(naming) + 1)]

    def to_markdown(self) -> str:
        return markup.markdown(self.grids()[0], self.notes)

    def to_html(self) -> str:
        return self._repr_html_()

    def to_latex(self) -> str:
        """Needs the booktabs package."""
        return markup.latex(self.grids()[0], self.notes)

    def to_csv(self) -> str:
        return self.to_frame().map(markup.spreadsheet_safe).to_csv(index=False, lineterminator="\n")

    def render(self, form: str) -> str:
        check_choice("The format", form, list(FORMATS.values()))
        return self.text() + "\n" if form == "text" else getattr(self, f"to_{form}")()

    def save(self, path: PathLike, form: str | None = None) -> None:
        """In the format that the file's ending names."""
        form = format_of(path, form)
        # The byte-order mark tells Excel and browsers that the file is UTF-8.
        encoding = "utf-8-sig" if form in ("csv", "html") else "utf-8"
        write_bytes(path, self.render(form).encode(encoding))


def format_of(path: PathLike, form: str | None = None) -> str:
    """`form` if it is given, and otherwise the format that the file's ending names."""
    if form is not None:
        check_choice("The format", form, list(FORMATS.values()))
        return form
    if (ending := Path(file_name(path)).suffix.lower()) not in FORMATS:
        raise OptionError(
            f"Cannot write {path}: a table's file name must end in one of {', '.join(FORMATS)}."
        )
    return FORMATS[ending]


def _counts(row: Mapping[Any, Any], by_class: Sequence[Any]) -> str:
    if np.isnan(row["n"]):
        return ""
    if by_class:
        return "/".join(f"{row[key]:,.10g}" for key in by_class)
    counts = f"{row['events']:,.10g}/{row['n']:,.10g}"
    return f"{counts} ({row['weighted_percent']:.1f}%)" if "weighted_percent" in row else counts


def _p(value: float) -> str:
    return "" if np.isnan(value) else p_value(value)


def _cells(row: Mapping[Any, Any], kind: str) -> list[str]:
    if row["baseline"]:
        return ["1 (baseline)", ""]
    with np.errstate(divide="ignore"):
        estimate, low, high = np.log([row[f"{kind}_{name}"] for name in ("or", "low", "high")])
    if np.isnan([estimate, low, high]).any():
        return ["" if np.isnan(estimate) else ratio(estimate), ""]
    odds, limits = ratio_with_limits(estimate, low, high)
    return [f"{odds} ({limits})", "" if row["curve"] else _p(row[f"{kind}_p"])]
