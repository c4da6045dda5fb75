"""Factors: what a formula's pieces become once they have learned from the data."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from oddsmith.data.values import UNSEEN, Labels, LevelFinder, label_of
from oddsmith.errors import DataError, FormulaError, suggestion
from oddsmith.runtime.arrays import Array
from oddsmith.terms.bases import Basis, learn_basis
from oddsmith.terms.calls import Call
from oddsmith.terms.expressions import Expr, Frame, evaluate, loosened
from oddsmith.terms.splines import SPLINES, learn_spline
from oddsmith.terms.text import Text, learn_text

Names = list[tuple[str, str]]  # for each column: formulaic's name, and a plain label


@dataclass(frozen=True, slots=True, eq=False)
class Numeric:
    name: str
    label: str
    expr: Expr
    transform: str = ""
    basis: Basis | None = None

    def names(self, reduced: bool) -> Names:
        if self.basis is None:
            return [(self.name, self.label)]
        if self.transform in ("scale", "center"):
            how = "per SD" if self.transform == "scale" else "centred"
            return [(self.name, f"{self.label} ({how})")]
        what = "degree" if self.transform in ("poly", "powers") else "spline"
        numbers = range(1, len(self.basis.coefficients) + 1)
        raw = self.transform == "powers"  # formulaic counts these from zero
        return [(f"{self.name}[{i - raw}]", f"{self.label}: {what} {i}") for i in numbers]

    def columns(self, frame: Frame, reduced: bool) -> Array:
        """(columns, n)."""
        x = evaluate(self.expr, frame)
        return x[None] if self.basis is None else self.basis(x)


@dataclass(frozen=True, slots=True, eq=False)
class Category:
    name: str
    label: str
    expr: Expr
    levels: tuple[str, ...]
    baseline: int
    shares: Array  # of the training weight; an unknown level gets this average of the effects

    def coded(self, reduced: bool) -> list[int]:
        """The levels that have a column."""
        return [i for i in range(len(self.levels)) if not (reduced and i == self.baseline)]

    def names(self, reduced: bool) -> Names:
        mark, against = ("T.", f" vs {self.levels[self.baseline]}") if reduced else ("", "")
        levels = [self.levels[i] for i in self.coded(reduced)]
        return [(f"{self.name}[{mark}{lv}]", f"{self.label}: {lv}{against}") for lv in levels]

    def codes(self, frame: Frame) -> Array:
        return labels_of(self.expr, frame).codes_in(self.levels)

    def _places(self, reduced: bool) -> Array:
        """Each level's column, or -1. Two more entries take the codes of unknown levels."""
        places = np.full(len(self.levels) + 2, -1, dtype=np.int32)
        places[self.coded(reduced)] = np.arange(len(self.levels) - reduced)
        return places

    def column_codes(self, frame: Frame, reduced: bool) -> Array | None:
        """The one column that each row has, or -1. None if some row's level is unknown."""
        codes = self.codes(frame)
        return None if (codes < 0).any() else self._places(reduced).take(codes)

    def columns(self, frame: Frame, reduced: bool) -> sp.csr_array:
        """(n, columns), whose indices are the rows' codes."""
        codes, coded = self.codes(frame), self.coded(reduced)
        unknown, places = codes < 0, self._places(reduced).take(codes)
        stored = places >= 0
        indices = places[stored]
        indptr = np.zeros(len(codes) + 1, dtype=np.int32)
        np.cumsum(stored, out=indptr[1:])
        matrix = sp.csr_array((np.ones(len(indices)), indices, indptr), (len(codes), len(coded)))
        if unknown.any():
            matrix += sp.csr_array(unknown[:, None] * 1.0) @ sp.csr_array(self.shares[None, coded])
        return matrix


Factor = Numeric | Category | Text


def labels_of(expr: Expr, frame: Frame) -> Labels:
    if expr.op == "column" and isinstance(values := frame.columns[expr.name], Labels):
        return values
    return Labels.of_numbers(evaluate(expr, frame), boolean=expr.boolean)


def learn_factor(call: Call, frame: Frame, weights: Array | None) -> Factor:
    if call.transform == "text":
        return learn_text(call, frame, weights)
    call = replace(call, expr=loosened(call.expr, frame))
    expr = call.expr
    holds_labels = expr.op == "column" and isinstance(frame.columns[expr.name], Labels)
    if call.transform == "C" or (holds_labels and not call.transform):
        return _learn_category(call, labels_of(expr, frame), weights)
    learn = learn_spline if call.transform in SPLINES else learn_basis
    basis = learn(call, evaluate(expr, frame), weights) if call.transform else None
    transform = "powers" if call.options.get("raw") else call.transform
    return Numeric(call.name, call.inner, expr, transform, basis)


def _learn_category(call: Call, offered: Labels, weights: Array | None) -> Category:
    labels = offered.used()
    finder = LevelFinder(labels.levels)

    def place(value: object) -> int:
        if (found := finder.find(label_of(value))) == UNSEEN:
            if LevelFinder(offered.levels).find(label_of(value)) != UNSEEN:
                return 0  # only this fold lacks it
            raise DataError(
                f"{call.name}: no row that is used has the level {label_of(value)!r}. "
                + suggestion(label_of(value), labels.levels)
            )
        return found

    order = list(range(len(labels.levels)))
    if (listed := call.options.get("levels")) is not None:
        if not isinstance(listed, list):
            raise FormulaError(f"In {call.name}, levels must be a list.")
        order = list(dict.fromkeys([*map(place, listed), *order]))
    reference = call.options.get("reference")
    totals = labels.totals(weights)[order]
    return Category(
        call.name,
        call.inner,
        call.expr,
        tuple(labels.levels[i] for i in order),
        0 if reference is None else order.index(place(reference)),
        totals / totals.sum(),
    )
