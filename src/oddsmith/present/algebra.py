"""A model's scores as sums of simple pieces, each written as plain text and as LaTeX."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import comb

import numpy as np

from oddsmith.present.markup import latex_text
from oddsmith.runtime.arrays import FloatArray
from oddsmith.terms.bases import Basis
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.expressions import ARITHMETIC, TESTS, Expr
from oddsmith.terms.factors import Categorical, Factor

ROUNDING = 1e-11  # of a column's largest coefficient
_SIGNS = {
    "in": ("in", r"\in"),
    "*": ("×", r"\times"), "==": ("=", "="), "!=": ("≠", r"\ne"), "<=": ("≤", r"\le"),
    ">=": ("≥", r"\ge"), "-": ("−", "-"), "and": ("&", r"\wedge"), "or": ("|", r"\vee"),
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    latex: str

    @classmethod
    def of_name(cls, name: str) -> "Piece":
        return cls(name, rf"\text{{{latex_text(name)}}}")

    @classmethod
    def of_number(cls, value: float, digits: int = 12) -> "Piece":
        text = f"{value:z.{digits}g}"
        figures, _, power = text.partition("e")
        return cls(text, rf"{figures} \cdot 10^{{{int(power)}}}" if power else text)

    def inside(self, before: str, after: str) -> "Piece":
        return Piece(before + self.text + after, before + self.latex + after)

    def joined(self, op: str, other: "Piece") -> "Piece":
        plain, latex = _SIGNS.get(op, (op, op))
        return Piece(f"{self.text} {plain} {other.text}", f"{self.latex} {latex} {other.latex}")

    def raised(self, power: "Piece") -> "Piece":
        return Piece(f"{self.text}^{power.text}", f"{self.latex}^{{{power.latex}}}")


def written(expr: Expr, *, bare: bool = False) -> Piece:
    """A condition is in square brackets. Unless `bare`, arithmetic is in round ones."""
    if expr.op == "number":
        own = Piece.of_number(expr.value)
        return own.inside("(", ")") if expr.value < 0 and not bare else own
    name = Piece.of_name(expr.name)
    if expr.op == "column":
        return name
    if expr.op == "is":
        return name.joined("==", Piece.of_name(expr.level)).inside("[", "]")
    if expr.op == "missing":
        return name.joined("==", Piece.of_name("NA")).inside("[", "]")
    if expr.op == "**":
        base, power = map(written, expr.args)
        return (base.inside("(", ")") if expr.args[0].op == "**" else base).raised(power)
    if expr.op in TESTS or expr.op in ARITHMETIC:
        a, b = (written(arg, bare=expr.op in TESTS) for arg in expr.args)
        whole = a.joined(expr.op, b)
        return (
            whole.inside("[", "]")
            if expr.op in TESTS
            else whole
            if bare
            else whole.inside("(", ")")
        )
    inner = reduce(lambda a, b: a.joined(",", b), (written(arg, bare=True) for arg in expr.args))
    function = "ln" if expr.op == "log" else expr.op
    return Piece(f"{function}({inner.text})", rf"\operatorname{{{function}}}({inner.latex})")


def _less(x: Piece, origin: float) -> Piece:
    return x.joined("-" if origin > 0 else "+", Piece.of_number(abs(origin))) if origin else x


def _about(coefficients: FloatArray, shift: float) -> FloatArray:
    """(columns, degree + 1): the same polynomials in t - shift."""
    powers = range(coefficients.shape[1])
    return coefficients @ [[comb(d, j) * shift ** max(d - j, 0) for j in powers] for d in powers]


def _of_basis(x: Piece, basis: Basis) -> dict[Piece | None, FloatArray]:
    """A polynomial, and at each knot the truncated powers by which the next piece departs."""
    found: dict[Piece | None, FloatArray] = {}
    pieces, origins, unit = basis.coefficients, basis.origins, basis.unit
    size = np.abs(pieces).max(axis=(1, 2))

    def add(base: Piece, coefficients: FloatArray, tolerance: float) -> None:
        for degree, column in enumerate(coefficients.T):
            if (np.abs(column) > tolerance * size).any():
                power = base.raised(Piece.of_number(degree)) if degree > 1 else base
                found[power if degree else None] = column / unit**degree

    if len(basis.breaks):  # so the first piece is a straight line
        add(x, _about(pieces[:, 0], -origins[0] / unit), 0)
    else:
        add(_less(x, origins[0]).inside("(", ")") if origins[0] else x, pieces[:, 0], 0)
    for i, knot in enumerate(basis.breaks):
        before, after = (_about(pieces[:, j], (knot - origins[j]) / unit) for j in (i, i + 1))
        past = _less(x, knot)
        after[:, 0] = before[:, 0]  # at a rounded knot, the pieces meet to about a billionth
        add(Piece(f"max({past.text}, 0)", rf"\max({past.latex}, 0)"), after - before, ROUNDING)
    return found


def _of_factor(factor: Factor, reduced: bool) -> dict[Piece | None, FloatArray]:
    """Each piece's weight in each of the factor's columns. None stands for 1."""
    if (levelled := factor.levelled) is not None:
        name = (
            Piece.of_name(factor.expr.name) if factor.expr.op == "column" else written(factor.expr)
        )
        if isinstance(factor, Categorical):
            levels, own = factor.coded(reduced), np.eye(factor.width(reduced))
        else:
            levels, own = levelled.coded(False), factor.by_level(reduced)

        def condition(level: str) -> Piece:
            op = "==" if level in levelled.known_values else "in"
            return name.joined(op, Piece.of_name(level)).inside("[", "]")

        return {condition(levelled.levels[i]): row for i, row in zip(levels, own, strict=True)}
    basis = getattr(factor, "basis", None)
    x = written(factor.expr)
    return {x: np.ones(1)} if basis is None else _of_basis(x, basis)


def sums(encoding: Encoding, coef: FloatArray) -> dict[tuple[Piece, ...], float]:
    """One score: the coefficient of each product of pieces, the empty product first."""
    found: dict[tuple[Piece, ...], float] = defaultdict(float, {(): coef[0] * encoding.intercept})
    for block, span in zip(encoding.blocks, encoding.spans, strict=True):
        parts = sorted(block.parts, key=lambda part: part.factor)
        sides = [_of_factor(encoding.factors[part.factor], part.reduced) for part in parts]
        table = coef[span].reshape(list(map(encoding.width, block.parts)), order="F")
        table = table.transpose(list(map(block.parts.index, parts)))
        for side in sides if table.size else ():
            table = np.tensordot(table, np.array(list(side.values())), axes=(0, 1))
        for pieces, value in zip(product(*sides), table.ravel().tolist(), strict=False):
            found[tuple(filter(None, pieces))] += value
    return {pieces: value for pieces, value in found.items() if value or not pieces}
