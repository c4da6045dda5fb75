"""A column of text cells: what it holds, and its values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.data import numbers
from oddsmith.data.dates import fitting_orders, read_dates
from oddsmith.data.decimals import are_answers, column_decimals, file_decimals
from oddsmith.data.numbers import MISSING_MARKS, MOSTLY, Readings, among, matches
from oddsmith.data.settings import Context
from oddsmith.errors import DataError, listing
from oddsmith.runtime.arrays import Array

FEW = 10  # distinct numbers that may well be the codes of a category
CODE = r"^'?0\d+$|^\d{17,}$"  # digits that a number would lose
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
        self.name = name
        self.raw = raw
        self.context = context
        self.place = place
        self.marks = context.settings.na_for(name) or ()  # the user's, of a missing value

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
        present = ~among(self.texts, (*MISSING_MARKS, *self.marks)) & (self.counts > 0)
        if codes := numbers.numbers_among(self.marks):
            readings = numbers.read_numbers(self.texts)
            for values in readings.by_mark.values():
                present &= readings.ambiguous | ~np.isin(values, codes)
        return present

    @_Once
    def readings(self) -> Readings:
        return numbers.read_numbers(pc.if_else(self.present, self.texts, ""))

    @_Once
    def dates(self) -> dict[str, Array]:
        return read_dates(self.texts, compact=True)

    @_Once
    def plain(self) -> Array | None:
        """The numbers, if every cell is empty or written as a program would write it."""
        raw = self.raw
        if pa.types.is_dictionary(raw.type) or self.context.settings.decimal == ",":
            return None
        try:
            raw[:100].drop_null().cast(pa.float64())
            values = raw.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        if self._point_in_doubt():
            return None
        codes = numbers.numbers_among(self.marks)
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def _point_in_doubt(self) -> bool:
        """Whether the column has a point that, in this file, might separate thousands."""
        context = self.context
        if context.settings.decimal or not context.delimiter or context.decimals == {"."}:
            return False
        if not pc.any(pc.match_substring(self.raw, ".")).as_py():
            return False
        marks = file_decimals(context)
        return "," in marks or (context.delimiter == ";" and not marks)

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
        if self.holds_dates:
            return "date"
        if self._lists_answers():
            return "category"
        if (
            matches(self.texts, CODE).any()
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

    def _lists_answers(self) -> bool:
        """Cells such as 1,2 and 2,3, where nothing else in the file has a decimal comma."""
        context = self.context
        if not matches(self.texts, ",").any() or not are_answers(
            text.as_py() for text in self.texts.filter(self.present)
        ):
            return False
        if not self.readings.valid[self.present].all():
            return True
        marks = context.settings.decimal or file_decimals(context)
        if "," in marks or (context.delimiter == ";" and not marks):
            return False
        context.note(
            f"In {self.name!r}, a comma was read as part of a list of answers, so it is a category. "
            "If it holds numbers, give --decimal ,"
        )
        return True

    @property
    def is_percentage(self) -> bool:
        if self.plain is not None or not matches(self.coded[0], "[%％]").any():
            return False
        return bool(self.readings.valid[self.present].all() and "%" in self.readings.signs)

    @property
    def holds_dates(self) -> bool:
        present, numeric = self.present, self.readings.valid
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
        return bool(self.counts[dated].sum() > MOSTLY * self.counts[present].sum())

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
        found = self.distinct_values(kind, hint)
        bad = self.present & np.isnan(found)
        return found[self.coded[1]], bad if bad.any() else None

    def distinct_values(self, kind: str, hint: str = "") -> Array:
        """The number for each distinct text; NaN if it is missing or cannot be read."""
        found = self._days(hint) if kind == "date" else self._numbers(hint)
        return np.where(self.present, found, np.nan)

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
        if mark == "," and (own or readings.ambiguous.any()):
            context.note("Numbers were read with a decimal comma. To change that, give --decimal.")
        elif readings.ambiguous.any() and matches(self.texts, ",")[readings.ambiguous].any():
            context.note(
                "Commas in numbers were read as thousands separators. To change that, give --decimal."
            )

        signs = set(readings.signs[valid])
        if "%" in signs:
            signs = set(readings.signs[valid & (found != 0)]) | {"%"}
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
        """By the column's own cells, the file's, the model's data and the delimiter, in turn."""
        context, unsure = self.context, self.readings.ambiguous
        if not own and unsure.any() and context.streamed:
            own = set(column_decimals(context).get(self.name, ()))
        if len(own) == 1 or not unsure.any():
            return min(own) if len(own) == 1 else "."
        commas = matches(self.texts, ",")[unsure].any()
        if not own:
            if not commas and context.delimiter == "":  # the cells of a workbook are not in doubt
                return "."
            if len(marks := file_decimals(context)) == 1:
                return min(marks)
            if hint in (".", ","):
                return hint
            if not marks and (
                context.delimiter == "," or (context.delimiter != ";" and not commas)
            ):
                return "."
        raise self.refusal(
            unsure,
            "could have thousands separators or decimals, as in",
            "Give --decimal . or --decimal , to say which."
            if context.is_file
            else "Convert the column to numbers.",
        )

    def _days(self, hint: str) -> Array:
        context, given = self.context, self.context.settings.dates
        if np.isnan(list(self.dates.values())).all():
            return self.dates["ymd"]
        # A flag speaks of 01/02/2024, and leaves 2024-02-01 in another column alone.
        if given and given in self.dates and not np.isnan(self.dates[given]).all():
            orders = [given]
        else:
            orders = self._date_orders()
        # The model's data can tell day from month, but not that 15/03/24 starts with its year.
        if hint in orders and "ymd" not in orders:
            orders = [hint]
        if (unsure := self._in_doubt(orders)).any():
            flags = " or ".join(f"--dates {order}" for order in orders)
            raise self.refusal(
                unsure,
                "has dates that can be read in more than one order:",
                f"Give {flags}." if context.is_file else "Convert the column to dates.",
            )
        if len(orders) == 1:
            # 15 March says nothing of what the same people mean by 02/03.
            if matches(self.texts, r"^\d+\W+\d+\W+\d").any():
                context.spellings[self.name] = orders[0]
            context.note(
                f"{self.name!r} holds dates ({_ORDERS[orders[0]]}), which were read as days since "
                "1970-01-01."
            )
        return self.dates[orders[0]]

    def _in_doubt(self, orders: list[str]) -> Array:
        first = self.dates[orders[0]]
        return np.any([np.abs(self.dates[order] - first) > 0 for order in orders], axis=0)

    def _date_orders(self) -> list[str]:
        """The orders that fit the column. A batch that leaves several looks at the other batches."""
        context, orders = self.context, fitting_orders(self.dates, self.counts)
        if not context.streamed or (len(orders) > 1 and not self._in_doubt(orders).any()):
            return orders
        if self.name not in context.date_orders:
            for batch in context.all_rows() if len(orders) > 1 else ():
                if self.name in batch.column_names:
                    other = Cells(self.name, batch[self.name], context, self.place)
                    fitting = fitting_orders(other.dates, other.counts)
                    orders = [order for order in orders if order in fitting] or orders
                if len(orders) == 1:
                    break
            context.date_orders[self.name] = orders
        return context.date_orders[self.name]
