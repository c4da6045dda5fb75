"""Exact derivatives of a model's columns with respect to one variable."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Encoded, Encoding
from oddsmith.terms.expressions import Expr, Frame, evaluate
from oddsmith.terms.factors import Numeric

# The partial derivatives of each operation, from its arguments. Any other is a step, and flat.
_PARTIALS: dict[str, Any] = {
    "+": lambda a, b: (1, 1),
    "-": lambda a, b: (1, -1),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b**2),
    "**": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "minimum": lambda a, b: (a <= b, a > b),
    "maximum": lambda a, b: (a >= b, a < b),
    "log": lambda a: (1 / a,),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "exp": lambda a: (np.exp(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
    "abs": lambda a: (np.sign(a),),
    "sin": lambda a: (np.cos(a),),
    "cos": lambda a: (-np.sin(a),),
}


def _varies(expr: Expr, name: str) -> bool:
    if expr.op in _PARTIALS:
        return any(_varies(arg, name) for arg in expr.args)
    return expr.op == "column" and expr.name == name


def _slope(expr: Expr, name: str, frame: Frame) -> Any:
    if expr.op == "column":
        return np.ones(frame.n_rows)
    partials = _PARTIALS[expr.op](*(evaluate(arg, frame) for arg in expr.args))
    pairs = zip(partials, expr.args, strict=True)
    return sum(partial * _slope(arg, name, frame) for partial, arg in pairs if _varies(arg, name))


@dataclass(frozen=True, slots=True, eq=False)
class _Slope(Numeric):
    variable: str = ""

    def columns(self, frame: Frame, reduced: bool) -> Array:
        inner = _slope(self.expr, self.variable, frame)
        if self.basis is None:
            return inner[None]
        return self.basis.derivative()(evaluate(self.expr, frame)) * inner


def slopes(encoding: Encoding, name: str, frame: Frame) -> Iterator[tuple[Array, Encoded]]:
    """The product rule's terms, each as the columns that it adds to and their values."""
    for i, factor in enumerate(encoding.factors):
        if isinstance(factor, Numeric) and _varies(factor.expr, name):
            slope = _Slope(
                factor.name, factor.label, factor.expr, factor.transform, factor.basis, name
            )
            inside = [b for b, block in enumerate(encoding.blocks) if i in block.term]
            part = replace(
                encoding,
                factors=(*encoding.factors[:i], slope, *encoding.factors[i + 1 :]),
                blocks=tuple(encoding.blocks[b] for b in inside),
            )
            yield np.r_[tuple(encoding.spans[b] for b in inside)], part.encode(frame)
