"""Compiled coordinate descent on a quadratic model plus an l1 penalty.

Each sweep returns the sum of curvature * change^2: at most twice what it gained.
"""

from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.jit import kernel


@kernel
def _shrunk(value: float, slope: float, bend: float, l1: float) -> float:
    pull = bend * value - slope
    return 0.0 if abs(pull) <= l1 or not bend > 0 else (pull - np.sign(pull) * l1) / bend


@kernel
def gram_sweeps(
    hessian: Array, l1: Array, coef: Array, slope: Array, enough: float, most: int
) -> float:
    """Updates the flat `coef` and the model's gradient there, `slope`."""
    gained = 0.0
    for _ in range(most):
        gained = 0.0
        for j in range(len(coef)):
            new = _shrunk(coef[j], slope[j], hessian[j, j], l1[j])
            change = new - coef[j]
            if change != 0:
                coef[j] = new
                gained += hessian[j, j] * change * change
                row = hessian[j]
                for i in range(len(coef)):
                    slope[i] += change * row[i]
        if gained <= enough:
            break
    return gained


@kernel
def column_sweep(
    data: Array, indices: Any, indptr: Array, order: Array, l1: Array, l2: Array, gradient: Array,
    diagonal: Array, own: Array, chance: Any, coef: Array, moved: Array, mean: Array,
) -> float:  # fmt: skip
    """One sweep over the flat coefficients `order`, straight from the columns.

    `indices` is None for dense columns. `moved` (k, n) is the change of the scores so far. The
    Hessian turns it into own * moved or, where logits are coupled, into own * (moved - mean), with
    `mean` its average under the class probabilities `chance`.
    """
    gained, width = 0.0, coef.shape[1]
    for flat in order:
        a, j = flat // width, flat % width
        values = data[indptr[j] : indptr[j + 1]]
        weight, shift = own[a], moved[a]
        rows = indptr if indices is None else indices[indptr[j] : indptr[j + 1]]
        slope = 0.0
        for at in range(len(values)):
            i = np.uint64(at) if indices is None else np.uint64(rows[at])
            slope += values[at] * weight[i] * (shift[i] if chance is None else shift[i] - mean[i])
        bend = diagonal[a, j] + l2[j]
        new = _shrunk(coef[a, j], slope + gradient[a, j] + l2[j] * coef[a, j], bend, l1[j])
        change = new - coef[a, j]
        if change != 0:
            coef[a, j] = new
            gained += bend * change * change
            for at in range(len(values)):
                i = np.uint64(at) if indices is None else np.uint64(rows[at])
                shift[i] += change * values[at]
                if chance is not None:
                    mean[i] += change * values[at] * chance[a, i]
    return gained


@kernel
def column_squares(data: Array, indices: Any, indptr: Array, curvature: Array) -> Array:
    """curvature @ Z**2."""
    result = np.zeros((len(curvature), len(indptr) - 1))
    for j in range(len(indptr) - 1):
        values = data[indptr[j] : indptr[j + 1]]
        rows = indptr if indices is None else indices[indptr[j] : indptr[j + 1]]
        for a in range(len(curvature)):
            weight, total = curvature[a], 0.0
            for at in range(len(values)):
                i = np.uint64(at) if indices is None else np.uint64(rows[at])
                total += weight[i] * values[at] * values[at]
            result[a, j] = total
    return result
