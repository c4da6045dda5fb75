"""Scalings and polynomials of one variable, all held as piecewise polynomials."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.errors import FormulaError
from oddsmith.runtime.arrays import Array
from oddsmith.terms.calls import Call

MAX_DEGREE = 25


@dataclass(frozen=True, slots=True, eq=False)
class Basis:
    """Piece i holds from breaks[i - 1] up to breaks[i], as a polynomial in (x - origins[i]) / unit."""

    breaks: Array  # (pieces - 1,)
    origins: Array  # (pieces,)
    unit: float
    coefficients: Array  # (columns, pieces, degree + 1), the constant first

    def __call__(self, x: Array) -> Array:
        """(columns, n)."""
        piece = (
            np.searchsorted(self.breaks, x, side="right") if len(self.breaks) else np.zeros(1, int)
        )
        t = (x - self.origins[piece]) / self.unit
        result = np.zeros((len(self.coefficients), len(x)))
        with np.errstate(all="ignore"):
            for power in reversed(range(self.coefficients.shape[2])):
                result *= t
                result += self.coefficients[:, piece, power]
        return result

    def derivative(self) -> "Basis":
        powers = np.arange(1, self.coefficients.shape[2]) / self.unit
        return Basis(self.breaks, self.origins, self.unit, self.coefficients[:, :, 1:] * powers)


def _polynomials(origin: float, unit: float, coefficients: Any) -> Basis:
    return Basis(np.empty(0), np.array([origin]), float(unit), np.array(coefficients)[:, None, :])


def whole_option(call: Call, option: str, default: int, least: int, most: int) -> int:
    value = call.options.get(option, default)
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise FormulaError(
            f"In {call.name}, {option} must be a whole number from {least} to {most}."
        )
    return value


def learn_basis(call: Call, x: Array, weights: Array | None) -> Basis:
    """A weight of k counts as k copies of its row."""
    w = np.ones(len(x)) if weights is None else weights
    mean = float(np.average(x, weights=w))
    if call.transform == "poly":
        return _poly(call, x, w)
    variance = (x - mean) ** 2 @ w / (w.sum() - 1 if w.sum() > 1 else w.sum())
    return _polynomials(
        mean, (call.transform == "scale" and float(np.sqrt(variance))) or 1.0, [[0.0, 1.0]]
    )


def _poly(call: Call, x: Array, w: Array) -> Basis:
    """Orthonormal over the rows, like R's poly, by the three-term recurrence."""
    degree = whole_option(call, "degree", 1, 1, MAX_DEGREE)
    if call.options.get("raw"):
        return _polynomials(0.0, 1.0, np.eye(degree + 1)[1:])
    if len(np.unique(x)) <= degree:
        raise FormulaError(f"{call.name} needs more than {degree} distinct values of {call.inner}.")
    origin, unit = float(np.average(x, weights=w)), np.ptp(x) / 2
    t = (x - origin) / unit
    coefficients = np.zeros((degree + 1, degree + 1))
    coefficients[0, 0] = w.sum() ** -0.5
    before, now, length = np.zeros(len(x)), np.full(len(x), coefficients[0, 0]), 0.0
    for d in range(degree):
        middle = (t * now**2) @ w
        following = (t - middle) * now - length * before
        shifted = (
            np.roll(coefficients[d], 1) - middle * coefficients[d] - length * coefficients[d - 1]
        )
        length = np.sqrt(following**2 @ w)
        before, now, coefficients[d + 1] = now, following / length, shifted / length
    return _polynomials(origin, unit, coefficients[1:])
