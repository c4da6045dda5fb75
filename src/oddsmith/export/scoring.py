"""`predict`, written as a graph."""

import itertools
import math
import re
from functools import cache, reduce

import numpy as np

from oddsmith.data.values import number_label
from oddsmith.errors import NotValidError
from oddsmith.runtime.arrays import Array
from oddsmith.terms import graph
from oddsmith.terms.bases import Basis
from oddsmith.terms.encoding import Block
from oddsmith.terms.expressions import Expr
from oddsmith.terms.factors import Category, Numeric
from oddsmith.terms.graph import Node, apply, case, node, total
from oddsmith.terms.text import Text
from oddsmith.terms.variables import MISSING_LEVEL, NUMERIC_KINDS
from oddsmith.training.fitted import Fitted

MAX_TABLE = 200_000  # entries that one term looks up


def _as_number(level: str) -> float | None:
    """None for a level that is text, such as '007'."""
    if level in ("True", "False"):
        return float(level == "True")
    numeric = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", level)
    return float(level) if numeric and number_label(float(level)) == level else None


class _Builder:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.impute = fitted, fitted.spec.missing == "impute"
        self.variables = {v.name: v for v in fitted.variables}
        # Caching makes a value that is used twice one node.
        self.input, self.value = cache(self._input), cache(self._value)
        self.code, self.columns = cache(self._code), cache(self._columns)

    def _input(self, name: str, kind: str) -> Node:
        return Node("input", value=(name, kind))

    def _value(self, expr: Expr) -> Node:
        if expr.op == "number":
            return node(expr.value)
        if expr.op in graph.OPERATIONS:
            return graph.OPERATIONS[expr.op](*map(self.value, expr.args))
        variable = self.variables[expr.name]
        if expr.op == "is":
            # A second level that differs only by padding rules out any loose match.
            levels = (expr.level,) if expr.value else (expr.level, expr.level + " ")
            place = self._place(Expr("column", name=expr.name), levels)
            return Node(
                "lookup", (place,), (1.0, *[0.0] * len(levels), 0.0 if self.impute else math.nan)
            )
        raw = self.input(expr.name, variable.kind)
        if expr.op == "missing":
            return case((apply("undefined", raw), 1), otherwise=0)
        known = graph.finite(raw)
        return (
            case((apply("undefined", raw), float(variable.typical)), otherwise=known)
            if self.impute
            else known
        )

    def _place(self, expr: Expr, levels: tuple[str, ...]) -> Node:
        """As for a "level" node. Levels that are all numbers are taken from a numeric column."""
        numbers = {i: _as_number(level) for i, level in enumerate(levels) if level != MISSING_LEVEL}
        if expr.op == "column" and self.variables[expr.name].kind not in NUMERIC_KINDS:
            if not self._holds_numbers(expr.name):
                return Node("level", value=(expr.name, levels))
            x = self.input(
                expr.name,
                "boolean" if self.variables[expr.name].typical in ("True", "False") else "number",
            )
        else:
            x = self.value(expr)
        found = [(x.equals(number), i) for i, number in numbers.items() if number is not None]
        return case(*found, (apply("undefined", x), len(levels) + 1), otherwise=len(levels))

    def _holds_numbers(self, name: str) -> bool:
        own = [
            f
            for f in self.fitted.encoding.factors
            if isinstance(f, Category) and f.expr.name == name
        ]
        levels = {
            str(self.variables[name].typical),
            *(level for f in own for level in f.levels),
        } - {MISSING_LEVEL}
        return all(_as_number(level) is not None for level in levels)

    def _code(self, factor: Category) -> Node:
        return self._place(factor.expr, factor.levels)

    def _rows(self, factor: Category) -> Array:
        """(2, levels): the mix of levels that stands for an unseen one, and for a missing one."""
        unseen = factor.shares if self.impute else np.nan * factor.shares
        missing = (
            unseen
            if factor.expr.op == "column" and self.variables[factor.expr.name].kind == "category"
            else np.nan * unseen
        )
        if MISSING_LEVEL in factor.levels and self.impute:
            missing = (np.array(factor.levels) == MISSING_LEVEL) * 1.0
        return np.vstack([unseen, missing])

    def _columns(self, factor: Numeric) -> list[Node]:
        x = self.value(factor.expr)
        return [x] if factor.basis is None else _basis(factor.basis, x)

    def block(self, block: Block, coef: Array) -> Node:
        """For each product of its numeric columns, a coefficient that its categories look up."""
        encoding = self.fitted.encoding
        table = coef.reshape([encoding.width(part) for part in block.parts], order="F")
        code, stride, numeric, axes = None, 1, [], []
        for axis, part in enumerate(block.parts):
            factor = encoding.factors[part.factor]
            if isinstance(factor, Numeric):
                numeric.append(self.columns(factor))
                axes.append(axis)
                continue
            assert isinstance(factor, Category)
            table = np.insert(table, factor.baseline, 0, axis) if part.reduced else table
            extra = np.moveaxis(np.tensordot(self._rows(factor), table, (1, axis)), 0, axis)
            table = np.concatenate([table, extra], axis)
            code = self.code(factor) if code is None else code + self.code(factor) * stride
            stride *= len(factor.levels) + 2
        if table.size > MAX_TABLE:
            raise NotValidError(f"{encoding.term_name(block.term)} has too many levels to export.")
        table, terms = np.moveaxis(table, axes, range(len(axes))), []
        for picks in itertools.product(*(range(len(columns)) for columns in numeric)):
            own = table[picks].ravel(order="F").tolist()
            weight = node(own[0]) if code is None else Node("lookup", (code,), tuple(own))
            terms.append(
                reduce(Node.__mul__, [c[i] for c, i in zip(numeric, picks, strict=True)], weight)
            )
        return total(terms)

    def terms(self, coef: Array) -> list[Node]:
        """What adds up to coef'x."""
        encoding = self.fitted.encoding
        blocks = zip(encoding.blocks, encoding.spans, strict=True)
        constant = node(coef[0] if encoding.intercept else 0)
        return [constant, *(self.block(block, coef[span]) for block, span in blocks)]

    def scores(self) -> list[Node]:
        """For each class. All are undefined if any is."""
        fitted = self.fitted
        scores = [node(0)] * fitted.family.n_classes
        for c, coef in zip(fitted.family.modelled, fitted.coefficients, strict=True):
            terms = self.terms(coef)
            if fitted.spec.offset and not (
                fitted.family.symmetric and c == fitted.outcome.baseline
            ):
                terms.append(graph.finite(self.input(fitted.spec.offset, "number")))
            scores[c] = graph.finite(total(terms))
        if fitted.empty_cells is not None and not self.impute:
            estimable = apply("abs", total(self.terms(fitted.empty_cells))) <= 1
            undefined_if_empty = case((estimable, 0))
            scores = [score + undefined_if_empty for score in scores]
        return scores


def _basis(basis: Basis, x: Node) -> list[Node]:
    piece = case(
        *((x < edge, i) for i, edge in enumerate(basis.breaks)), otherwise=len(basis.breaks)
    )

    def by_piece(values: Array) -> Node:
        return (
            node(values[0])
            if np.ptp(values) == 0
            else Node("lookup", (piece,), tuple(values.tolist()))
        )

    t = (x - by_piece(basis.origins)) / basis.unit
    return [
        reduce(lambda sum_, c: sum_ * t + c, [by_piece(c) for c in column.T[::-1]])
        for column in basis.coefficients
    ]


def build(fitted: Fitted, target: str) -> tuple[list[Node], Node]:
    """Each class's probability, and the number of the predicted class."""
    for factor in fitted.encoding.factors:
        if isinstance(factor, Text):
            raise NotValidError(
                f"{target} cannot express {factor.name}. Fit without it, or score with oddsmith predict."
            )
    scores = _Builder(fitted).scores()
    if fitted.family.one_vs_rest:
        scores = [
            graph.minimum(s, node(0)) - graph.log(graph.exp(apply("abs", s) * -1) + 1)
            for s in scores
        ]
    top = total(scores, graph.maximum)
    odds = [graph.exp(score - top) for score in scores]
    whole = total(odds)
    chance = [part / whole for part in odds]

    rule, event = fitted.rule, fitted.outcome.event
    if event is not None:
        p = chance[event]
        return chance, case((p >= rule.threshold, event), (p < rule.threshold, 1 - event))
    merit = chance
    if rule.costs is not None:
        merit = [
            total([p * -cost for p, cost in zip(chance, column, strict=True)])
            for column in rule.costs.T
        ]
    best = total(merit, graph.maximum)
    return chance, case(*((own >= best, c) for c, own in enumerate(merit)))
