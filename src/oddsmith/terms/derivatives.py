"""Exact derivatives of an expression with respect to one variable."""

from typing import Any

import numpy as np

from oddsmith.terms.expressions import Expr, Frame, evaluate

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


def varies(expr: Expr, name: str) -> bool:
    if expr.op in _PARTIALS:
        return any(varies(arg, name) for arg in expr.args)
    return expr.op == "column" and expr.name == name


def derivative(expr: Expr, name: str, frame: Frame) -> Any:
    if expr.op == "column":
        return np.ones(frame.n_rows)
    partials = _PARTIALS[expr.op](*(evaluate(arg, frame) for arg in expr.args))
    pairs = zip(partials, expr.args, strict=True)
    return sum(
        partial * derivative(arg, name, frame) for partial, arg in pairs if varies(arg, name)
    )
