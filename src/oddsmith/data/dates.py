"""Dates, as days since 1970-01-01. Times with a zone are taken to UTC."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.data.numbers import matches
from oddsmith.runtime.arrays import Array

FIRST_YEAR = 1930  # two digits name a year in the century that starts here, as in Excel
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FIELD = rf"\d{{1,4}}|(?:{_MONTHS})[a-z]*"
_GAP = r"(?:st|nd|rd|th)?(?:[-/., ]+|[년월] ?)"
_DATE = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>{_FIELD}){_GAP}(?P<b>{_FIELD}){_GAP}(?P<c>\d{{1,4}})[.일]?"
    r"(?:(?:t|,? +)(?P<half>오전|오후|) ?(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<noon>am|pm|) ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d|))?)?$"
)


def read_dates(texts: pa.Array, *, compact: bool) -> dict[str, Array]:
    """The tidied texts in each order of day, month and year; NaN where one is no date in it.

    `compact` also takes 20240131 and 31JAN2024.
    """
    texts = pc.utf8_lower(texts.cast(pa.string()))
    if compact:
        texts = pc.replace_substring_regex(texts, r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3")
    texts = pc.replace_substring_regex(texts, rf"^(\d\d?)({_MONTHS})(\d{{4}})$", r"\1-\2-\3")
    # Spaces alone between numbers make a telephone number more often than a date.
    texts = pc.replace_substring_regex(texts, r"^\d+[ ,]\d+[ ,]\d+$|^\d\.\d+\.\d\d?$", "")
    found = pc.extract_regex(texts, _DATE)
    part = {field.name: pc.struct_field(found, field.name).fill_null("") for field in found.type}

    def number(name: str, otherwise: str = "0") -> Array:
        numeric = pc.match_substring_regex(part[name], r"^[-+]?\d")
        return (
            pc.if_else(numeric, pc.utf8_ltrim(part[name], "+"), otherwise)
            .cast(pa.float64())
            .to_numpy()
        )

    half = pc.binary_join_element_wise(part["half"], part["noon"], "").to_numpy(
        zero_copy_only=False
    )
    hour = np.where(
        half == "", number("hour"), number("hour") % 12 + 12 * np.isin(half, ["pm", "오후"])
    )
    zone = 60 * number("zone") + np.copysign(number("zone_minute"), number("zone"))
    seconds = 3600 * hour + 60 * (number("minute") - zone) + number("second")
    seconds[(hour > 24) | (number("minute") > 59)] = np.nan
    length = {name: pc.utf8_length(part[name]).to_numpy() for name in "abc"}
    named = {
        name: pc.index_in(
            pc.utf8_slice_codeunits(part[name], 0, 3), pa.array(_MONTHS.split("|"))
        ).to_numpy(zero_copy_only=False)
        + 1.0
        for name in "ab"
    }
    year_first = matches(texts, "년")
    readings = {}
    for order in ("ymd", "dmy", "mdy"):
        y, m, d = ("abc"[order.index(letter)] for letter in "ymd")
        year, month = number(y, "nan"), np.where(np.isnan(named[m]), number(m, "nan"), named[m])
        # Nobody means 2015 by 15-Mar-24, and 년 follows nothing but a year.
        short = (length[y] == 2) & (np.isnan(named[m]) if order == "ymd" else ~year_first)
        year = np.select(
            [length[y] == 4, short], [year, FIRST_YEAR + (year - FIRST_YEAR) % 100], np.nan
        )
        day = np.where(length[d] <= 2, number(d, "nan"), np.nan)
        readings[order] = (_days(year, month, day) * 86_400 + seconds) / 86_400
    return readings


def fitting_orders(readings: dict[str, Array], counts: Array) -> list[str]:
    """The orders in which the most cells are dates. `counts`: the cells that have each text."""
    score = {order: counts[~np.isnan(days)].sum() for order, days in readings.items()}
    best = [order for order in score if score[order] == max(score.values())]
    # A month's 30th or 31st, taken for a two-digit year, falls in 1930 or 1931.
    limit = np.datetime64(f"{FIRST_YEAR + 2}-01-01").astype(np.int64)
    return [order for order in best if not (readings[order] < limit).any()] or best


def _days(year: Array, month: Array, day: Array) -> Array:
    sound = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(sound, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    first, following = (
        (months + i).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for i in (0, 1)
    )
    return np.where(sound & (day <= following - first), first + day - 1, np.nan)


def from_temporal(column: pa.Array) -> Array:
    """Arrow's dates and timestamps as days, and its durations likewise."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
    ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
    return ticks.to_numpy(zero_copy_only=False) / per_second / 86_400


def date_label(days: float) -> str:
    return str(pd.Timestamp(round(days * 86_400), unit="s")).removesuffix(" 00:00:00")
