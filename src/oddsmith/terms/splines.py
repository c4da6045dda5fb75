"""Spline bases of full rank beside an intercept, which go on as straight lines past their ends."""

import math
from collections.abc import Callable

import numpy as np

from oddsmith.data.values import quantiles
from oddsmith.errors import FormulaError
from oddsmith.runtime.arrays import Array
from oddsmith.terms.bases import Basis, whole_option
from oddsmith.terms.calls import Call

SPLINES = ("bs", "rcs", "ns", "cr")
MAX_KNOTS = 50


def learn_spline(call: Call, x: Array, weights: Array | None) -> Basis:
    if x.min() == x.max():
        raise FormulaError(f"{call.name} needs more than one distinct value of {call.inner}.")
    if call.transform == "bs":
        return _b_spline(call, x, weights)
    knots = _given_knots(call)
    if knots is not None and call.transform != "rcs":
        knots = np.r_[x.min(), knots, x.max()]
    elif knots is None and call.transform == "rcs":
        count = whole_option(call, "knots", 4, 3, MAX_KNOTS)
        edge = 0.1 if count == 3 else 0.05 if count < 7 else 0.025  # Harrell's defaults
        knots = quantiles(x, weights, np.linspace(edge, 1 - edge, count))
    elif knots is None and call.transform == "ns":
        knots = quantiles(
            x, weights, np.linspace(0, 1, whole_option(call, "df", 3, 2, MAX_KNOTS) + 1)
        )
    elif knots is None:
        knots = np.quantile(
            np.unique(x), np.linspace(0, 1, whole_option(call, "df", 4, 3, MAX_KNOTS))
        )
    knots = np.unique(knots)
    if len(knots) < 3:
        raise FormulaError(f"{call.name} needs three distinct knots. Give them: knots=[a, b, c].")
    return _restricted_cubic(knots)


def _given_knots(call: Call) -> Array | None:
    knots = call.options.get("knots")
    if knots is None or (call.transform == "rcs" and not isinstance(knots, list)):
        return None
    numbers = isinstance(knots, list) and all(
        isinstance(k, int | float) and abs(k) < 1e300 for k in knots
    )
    if not numbers or len(knots) > MAX_KNOTS or "df" in call.options:
        raise FormulaError(f"In {call.name}, give either df or a list of up to {MAX_KNOTS} knots.")
    return np.unique(np.array(knots, dtype=np.float64))


def _piecewise(breaks: Array, degree: int, derivative: Callable[[Array, int], Array]) -> Basis:
    """From derivative(x, order), (columns, len(x)), taken on the right of each break."""
    unit, origins = float(np.ptp(breaks)), np.r_[breaks[0], breaks]
    terms = [derivative(origins, d) * unit**d / math.factorial(d) for d in range(degree + 1)]
    coefficients = np.stack(terms, axis=2)
    coefficients[:, [0, -1], 2:] = 0
    return Basis(breaks, origins, unit, coefficients)


def _b_spline(call: Call, x: Array, weights: Array | None) -> Basis:
    """Within the training range, the same columns as R's and formulaic's bs."""
    from scipy.interpolate import BSpline

    degree = whole_option(call, "degree", 3, 1, 5)
    low, high, knots = x.min(), x.max(), _given_knots(call)
    if knots is None:
        count = whole_option(call, "df", degree, degree, MAX_KNOTS) - degree
        knots = quantiles(x, weights, np.linspace(0, 1, count + 2)[1:-1])
    breaks = np.unique(np.r_[low, knots[(low < knots) & (knots < high)], high])
    padded = np.pad(breaks, degree, mode="edge")
    spline = BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)
    return _piecewise(breaks, degree, lambda at, order: spline(at, order).T)


def _restricted_cubic(knots: Array) -> Basis:
    """x, then cubes that cancel past the last knot (Harrell, Regression Modeling Strategies)."""
    inner, (before, last) = knots[:-2], knots[-2:]
    mix = (
        np.column_stack(
            [
                np.eye(len(inner)),
                -(last - inner) / (last - before),
                (before - inner) / (last - before),
            ]
        )
        / np.ptp(knots) ** 2
    )

    def derivative(at: Array, order: int) -> Array:
        past = at - knots[:, None]
        cubes = math.perm(3, order) * np.where(past >= 0, past ** (3 - order), 0)
        return np.vstack([at if order == 0 else np.full(len(at), order == 1), mix @ cubes])

    return _piecewise(knots, 3, derivative)
