"""How the table for a paper reads, alone or with other models beside it."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.language import tr
from oddsmith.present.shown import Tabled
from oddsmith.present.text import Grid, journal_ratio, p_value

MOST_CLASSES = 7  # ordered ones, that are counted one by one
_HIDDEN = ["term", "curve", "whole"]  # columns that only lay the table out
_LINE = ["class", "term", "level"]


class PaperTable(Tabled):
    """In `to_frame()`, `*_term_p` tests a term as a whole."""

    def __init__(
        self,
        lines: pd.DataFrame,
        title: str,
        notes: list[str],
        digits: int | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        """`names` are those of the columns of odds ratios, by the prefix of their figures."""
        self._lines, self._title, self._digits = lines, title, digits
        names = names or {"crude": tr("Crude"), "adjusted": tr("Adjusted")}
        super().__init__(lines.drop(columns=_HIDDEN), _grid(lines, title, names, digits), notes)


def side_by_side(
    tables: Sequence[PaperTable], names: Sequence[str], notes: list[str]
) -> PaperTable:
    """Counts and crude odds ratios are those of the first model that has the term."""
    prefixes = ["adjusted", *(f"adjusted{i}" for i in range(2, len(tables) + 1))]
    parts = []
    for table, prefix in zip(tables, prefixes, strict=True):
        own = table._lines.rename(
            columns=lambda key, new=prefix: key.replace("adjusted_", f"{new}_")
        )
        parts.append(own.assign(repeat=own.groupby(_LINE).cumcount()))
    lines = pd.concat(parts).groupby([*_LINE, "repeat"], sort=False, as_index=False).first()
    lines = lines.iloc[np.lexsort([pd.factorize(lines[key])[0] for key in ("term", "class")])]
    lines = lines.drop(columns="repeat").reset_index(drop=True)
    lines["variable"] = lines.groupby("term")["variable"].transform("first")
    titles = {"crude": tr("Crude")} | dict(zip(prefixes, names, strict=True))
    return PaperTable(lines, tables[0]._title, notes, tables[0]._digits, titles)


def _grid(frame: pd.DataFrame, title: str, names: Mapping[str, str], digits: int | None) -> Grid:
    naming = {"class": tr("Class")} if frame["class"].nunique() > 1 else {}
    naming["variable"] = tr("Variable")
    counts = tr("Events/N (weighted %)") if "weighted_percent" in frame else tr("Events/N")
    by_class = [key for key in frame if str(key).startswith("n_")]
    if 0 < len(by_class) <= MOST_CLASSES:
        counts = "/".join(str(key).removeprefix("n_") for key in by_class)
    elif by_class:
        counts, by_class = "N", ["n"]
    header = [*naming.values(), tr("Level"), counts]
    header += [text for name in names.values() for text in (f"{name} OR (95% CI)", "p")]
    rows: list[list[str]] = []
    for _, group in groupby(frame.to_dict("records"), itemgetter("class", "term")):
        lines, body = list(group), []
        first = lines[0]
        tests = [np.fmin.reduce([line[f"{key}_term_p"] for line in lines]) for key in names]
        overall = [text for p in tests for text in ("", _p(p))]
        if (any(line["whole"] for line in lines) and any(overall)) or not first["level"]:
            body.append([tr("overall"), "", *overall])
        for line in filter(itemgetter("level"), lines):
            cells = [text for key in names for text in _cells(line, key, digits)]
            body.append([line["level"], _counts(line, by_class), *cells])
        rows.append([first[key] for key in naming] + body[0])
        rows += [[""] * len(naming) + cells for cells in body[1:]]
    return Grid(header, rows, title, left=len(naming) + 1)


def _counts(row: Mapping[Any, Any], by_class: Sequence[Any]) -> str:
    if np.isnan(row["n"]):
        return ""
    if by_class:
        return "/".join(f"{row[key]:,.10g}" for key in by_class)
    counts = f"{row['events']:,.10g}/{row['n']:,.10g}"
    return f"{counts} ({row['weighted_percent']:.1f}%)" if "weighted_percent" in row else counts


def _p(value: float) -> str:
    return "" if np.isnan(value) else p_value(value)


def _cells(row: Mapping[Any, Any], key: str, digits: int | None) -> list[str]:
    estimate, low, high = (row[f"{key}_{name}"] for name in ("or", "low", "high"))
    if row["baseline"]:
        return ["" if np.isnan(estimate) else tr("Reference"), ""]
    return [journal_ratio(estimate, low, high, digits), "" if row["curve"] else _p(row[f"{key}_p"])]
