"""A column of text cells: what it holds, and its values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.arrays import Array
from oddsmith.errors import DataError, listing
from oddsmith.reading import numbers
from oddsmith.reading.dates import read_dates
from oddsmith.reading.numbers import MISSING_MARKS, Readings, among, matches
from oddsmith.reading.settings import Context

FEW = 10  # distinct numbers that may well be the codes of a category
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class _Once:
    """As functools.cached_property, whose lock in Python 3.11 would make all columns take turns."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, _: Any = None) -> Any:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Cells:
    """Work is done on the distinct texts, and only where a plain cast to numbers fails."""

    def __init__(
        self, name: str, raw: pa.Array, context: Context, place: Callable[[int], str]
    ) -> None:
        self.name, self.raw, self.context, self.place = name, raw, context, place

    @_Once
    def coded(self) -> tuple[pa.Array, Array]:
        """The distinct texts, and each row's place among them."""
        raw = self.raw
        if pa.types.is_dictionary(raw.type):
            texts = pa.concat_arrays([raw.dictionary, pa.array([""], raw.dictionary.type)])
            return texts.fill_null(""), raw.indices.cast(pa.int32()).fill_null(
                len(texts) - 1
            ).to_numpy()
        coded = raw.fill_null("").dictionary_encode()
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        try:
            coded.dictionary.validate(full=True)
        except pa.ArrowInvalid:
            raise DataError(
                f"Column {self.name!r} is not all in one encoding. Give --encoding."
            ) from None
        return coded.dictionary, coded.indices.to_numpy()

    @_Once
    def counts(self) -> Array:
        return np.bincount(self.coded[1], minlength=len(self.coded[0]))

    @_Once
    def texts(self) -> pa.Array:
        return numbers.tidied(self.coded[0])

    @_Once
    def present(self) -> Array:
        """False for what would mean missing in a column of numbers."""
        return ~among(self.texts, (*MISSING_MARKS, *(self.context.settings.na or ()))) & (
            self.counts > 0
        )

    @_Once
    def readings(self) -> Readings:
        return numbers.read_numbers(pc.if_else(self.present, self.texts, ""))

    @_Once
    def dates(self) -> dict[str, Array]:
        return read_dates(self.texts, compact=True)

    @_Once
    def plain(self) -> Array | None:
        """The numbers, if every cell is empty or written as a program would write it."""
        context, raw = self.context, self.raw
        usual = (
            context.settings.decimal != ","
            and "," not in context.decimals
            and not context.settings.na
        )
        if (
            pa.types.is_dictionary(raw.type)
            or not usual
            or (context.delimiter == ";" and not context.decimals)
        ):
            return None
        try:
            raw[:100].drop_null().cast(pa.float64())
            return raw.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None

    @_Once
    def kind(self) -> str:
        """Raises for a column that is numbers or dates except in a few cells."""
        if self.plain is not None and not self.context.typed:
            if (self.plain[:1000] > np.floor(self.plain[:1000])).any():
                return "number"
            # Whole numbers could be codes with leading zeros, long identifiers, or 20240131.
            padded = pc.any(
                pc.and_(pc.greater_equal(self.raw, "00"), pc.less(self.raw, "0:"))
            ).as_py()
            low, high = (
                np.fmin.reduce(self.plain, initial=np.inf),
                np.fmax.reduce(self.plain, initial=0),
            )
            if not padded and high < 1e16 and not 19e6 < low <= high < 21e6:
                return "number"
        present, typed = self.present, self.context.typed
        if not present.any():
            return "category" if typed or among(self.texts, ("none",)).any() else "number"
        if among(self.texts, ("true", "false"))[present].all() and not typed:
            return "boolean"
        if not matches(self.texts, r"\d").any():
            return "category"
        numeric = self.readings.valid
        if self._is_dates(numeric):
            return "date"
        if (
            matches(self.texts, r"^'?0\d+$|^\d{17,}$").any()
            and matches(self.texts, r"^'?[\dA-Za-z-]*$")[present].all()
        ):
            return "category"
        strays = present & ~numeric
        if not strays.any():
            return "category" if typed and numeric.sum() <= FEW else "number"
        measures = matches(self.texts, r"^[<>≤≥~]?=? ?[-+]?[\d.,]*\d ?[^\d]{0,8}$")
        many = numeric.sum() > max(FEW, strays.sum() / 2) or measures.sum() > max(
            2 * FEW, 0.9 * present.sum()
        )
        rare = self.counts[strays].sum() <= max(0.02 * len(self.raw), min(4, 0.2 * len(self.raw)))
        if many or (rare and self.counts[numeric].sum() > self.counts[strays].sum()):
            raise self.refusal(strays, "holds numbers, except for")
        return "category"

    def _is_dates(self, numeric: Array) -> bool:
        present = self.present
        if self.context.settings.dates == "none":
            return False
        if numeric[present].all():  # 20240131, unless it is as likely a number
            eight = matches(self.texts, r"^(19|20)\d{6}$")[present].all() and present.sum() >= 5
            return bool(
                eight and not self.context.typed and not np.isnan(self.dates["ymd"][present]).any()
            )
        if not matches(self.texts, r"\d\D+\w+\D+\d|\d[A-Za-z]{3}\d|[A-Za-z]{3}\D+\d+\D+\d").any():
            return False
        dated = ~np.isnan(list(self.dates.values())).all(axis=0)
        return bool(self.counts[dated].sum() > 0.7 * self.counts[present].sum())

    def refusal(self, bad: Array, what: str, way_out: str = "") -> DataError:
        rows = np.flatnonzero(bad[self.coded[1]])
        _, first = np.unique(self.coded[1][rows], return_index=True)
        shown = [
            f"{listing([self.texts[self.coded[1][r]].as_py()])} in {self.place(r)}"
            for r in np.sort(rows[first])[:3].tolist()
        ]
        more = f" ({len(rows):,} cells in all)" if len(rows) > len(shown) else ""
        way_out = way_out or (
            "Correct them, name those that mean missing with --na, or wrap the column in C() if "
            "it is a category."
        )
        return DataError(f"Column {self.name!r} {what} {', '.join(shown)}{more}. {way_out}")

    def values(self, kind: str, hint: str = "") -> tuple[Array, Array | None]:
        """Each row's number, and a mask over the distinct texts of those that cannot be read.

        `hint` is the spelling that the model's own data had, for where this column leaves it open.
        """
        if kind != "date" and self.plain is not None:
            return self.plain, None
        found = self._days(hint) if kind == "date" else self._numbers(hint)
        bad = self.present & np.isnan(found)
        return np.where(self.present, found, np.nan)[self.coded[1]], bad if bad.any() else None

    def _numbers(self, hint: str) -> Array:
        context, readings = self.context, self.readings
        valid, own = readings.valid, readings.proved()
        mark = context.settings.decimal or self._decimal_mark(own, hint)
        found = readings.by_mark[mark]
        if (
            context.settings.decimal is None
        ):  # a cell that can be read only one way is read that way
            found = np.where(np.isnan(found), readings.by_mark["," if mark == "." else "."], found)
        if own or readings.ambiguous.any():
            context.spellings[self.name] = mark
        if len(own) == 1 and not context.decimals:
            context.decimals |= own
        if mark == "," and (own or readings.ambiguous.any()):
            context.note("Numbers were read with a decimal comma. To change that, give --decimal.")
        elif readings.ambiguous.any() and matches(self.texts, ",")[readings.ambiguous].any():
            context.note(
                "Commas in numbers were read as thousands separators. To change that, give --decimal."
            )

        signs = set(readings.signs[valid])
        if "%" in signs:
            signs = set(readings.signs[valid & (found != 0)]) | {"%"}
            context.percentages.add(self.name)
            context.note(f"In {self.name!r}, a percentage was read as a fraction: 5% is 0.05.")
        if len(signs - {""}) > 1 or {"%", ""} <= signs:
            usual = max(
                sorted(signs), key=lambda sign: self.counts[valid & (readings.signs == sign)].sum()
            )
            raise self.refusal(
                valid & (readings.signs != usual), "mixes units, as in", "Use one unit throughout."
            )
        truth = np.select(
            [among(self.texts, ("true",)), among(self.texts, ("false",))], [1, 0], np.nan
        )
        return np.where(valid, found, truth)

    def _decimal_mark(self, own: set[str], hint: str) -> str:
        context, unsure = self.context, self.readings.ambiguous
        if len(own) == 1 or not unsure.any():
            return min(own) if len(own) == 1 else "."
        commas = matches(self.texts, ",")[unsure].any()
        if not own:
            if known := context.spellings.get(self.name):
                return known
            if not commas and context.delimiter == "":  # the cells of a workbook are not in doubt
                return "."
            if len(context.decimals) == 1:
                return min(context.decimals)
            if hint in (".", ","):
                return hint
            if not context.decimals and (
                context.delimiter == "," or (context.delimiter != ";" and not commas)
            ):
                return "."
        raise self.refusal(
            unsure,
            "could have thousands separators or decimals, as in",
            "Give --decimal . or --decimal , to say which.",
        )

    def _days(self, hint: str) -> Array:
        context, present = self.context, self.present
        score = {order: self.counts[~np.isnan(days)].sum() for order, days in self.dates.items()}
        best = [order for order in score if score[order] == max(score.values())]
        if len(best) > 1 and max(score.values()):
            # With two-digit years, taking the day for the year scatters the dates over decades.
            spans = {
                order: np.nanmax(self.dates[order]) - np.nanmin(self.dates[order]) for order in best
            }
            if "ymd" in best and present.sum() > 12:
                rest = min(spans[order] for order in best if order != "ymd")
                best = [
                    o
                    for o in best
                    if (spans["ymd"] <= 3 * rest if o == "ymd" else rest <= 3 * spans["ymd"])
                ]
        given = context.settings.dates
        # A flag speaks of 01/02/2024, and leaves 2024-02-01 in another column alone.
        wishes = [
            given if given in score and (score[given] or len(best) > 1) else None,
            context.spellings.get(self.name),
        ]
        order = next(filter(None, wishes), hint if hint in best else best[0])
        found = self.dates[order]
        unsure = np.any([np.abs(self.dates[other] - found) > 0 for other in best], axis=0)
        if unsure.any() and order not in (*wishes, hint):
            flags = " or ".join(f"--dates {other}" for other in best)
            raise self.refusal(
                unsure, "has dates whose day and month cannot be told apart:", f"Give {flags}."
            )
        if max(score.values()) and (len(best) == 1 or unsure.any()):
            context.spellings[self.name] = order
            context.note(
                f"{self.name!r} holds dates ({_ORDERS[order]}), which were read as days since 1970-01-01."
            )
        return found
