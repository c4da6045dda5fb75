"""Summaries of a column that a model can keep without showing any one person's value."""

import math

import numpy as np

from oddsmith.data.values import quantiles
from oddsmith.runtime.arrays import Array

CROWD = 5  # rows that share a value, which is then no one's own
STEPS_IN_A_RANGE = 20  # at least, so that rounding widens it by a tenth at most


def head_counts(weights: Array | None) -> Array | None:
    """Whole weights count people. A row with any other weight is still one person."""
    return None if weights is None or (weights % 1).any() else weights


def median(values: Array, weights: Array | None) -> float:
    """Give the median or, where that is one row's own value, the middle of its two neighbours."""
    middle = float(quantiles(values, weights, 0.5))
    is_there, heads = values == middle, head_counts(weights)
    if (is_there.sum() if heads is None else heads[is_there].sum()) != 1:
        return middle
    below, above = values[values < middle], values[values > middle]
    return float(below.max() / 2 + above.min() / 2) if below.size and above.size else middle


def round_step(most: float) -> float:
    """Give the largest of 1, 2 and 5 times a power of ten that is at most `most`."""
    power = math.floor(math.log10(most))
    return next(
        (s for digit in (5, 2) if (s := float(f"{digit}e{power}")) <= most), float(f"1e{power}")
    )


def rounded_down(value: float, step: float) -> float:
    """Give the multiple of a round step at or below the value, as it would be typed."""
    nearest = float(f"{round(value / step) * step:.15g}")
    return nearest if nearest <= value else min(float(f"{nearest - step:.15g}"), value)


def widened(low: float, high: float, values: Array) -> tuple[float, float]:
    """Round a range outwards, but for an end that a crowd of the `values` share.

    A positive range stays positive, so that a logarithm is defined throughout it.
    """
    if not np.finfo(float).tiny < (most := (high - low) / STEPS_IN_A_RANGE) < math.inf:
        return low, high

    def lowered(end: float, n_there: int) -> float:
        if n_there >= CROWD:
            return end
        return rounded_down(end, round_step(min(most, end) if end > 1e-300 else most))

    n_lowest, n_highest = (int(np.count_nonzero(values == end)) for end in (low, high))
    return lowered(low, n_lowest) + 0.0, 0.0 - lowered(-high, n_highest)


def whole_years(low: float, high: float) -> tuple[float, float]:
    """Round a range of days since 1970 outwards, to the first of January."""
    days = np.array([math.floor(low), math.ceil(high) - 1], "datetime64[D]")
    years = days.astype("datetime64[Y]") + np.array([0, 1])
    first, last = years.astype("datetime64[D]").astype(np.float64).tolist()
    return first, last
