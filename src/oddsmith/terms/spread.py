"""How widely the bulk of a number's values lie, from which its odds ratio gets a readable unit."""

import sys
from decimal import ROUND_DOWN, Context

import numpy as np

from oddsmith.runtime.arrays import FloatArray

SAMPLE = 2000  # values, which are enough to show where the bulk ends
MOST_FAR = 0.1  # the share of the values, at each end, that may lie outside the bulk
WIDE_GAP = 2.0  # times the range of all the values within it
# Every range at which the unit changes has one significant figure, and more would reveal extremes.
_ONE_FIGURE = Context(prec=1, rounding=ROUND_DOWN)


def bulk_spread(values: FloatArray, median: float, low: float, high: float) -> tuple[float, float]:
    """Return the range of the bulk, and the distance from the median to its nearer end.

    `low` and `high` are the extremes of the values. The bulk ends at the first wide gap on each
    side, so a code such as 999 or a mistyped value is no part of it.
    """
    x = np.sort(np.concatenate([values[:: len(values) // SAMPLE + 1], [low, high]]))
    n_outer = max(2, round(MOST_FAR * len(x)))  # an extreme may be there twice
    if len(x) > 2 * n_outer + 1:
        high = _end_of_bulk(x[-n_outer - 1 :], x[n_outer])
        low = -_end_of_bulk(-x[n_outer::-1], -x[-n_outer - 1])
    nearer = max(0.0, min(median - low, high - median))
    return _rounded_down(high - low), _rounded_down(nearer)


def _end_of_bulk(tail: FloatArray, start: float) -> float:
    """Return the last of the rising values before a wide gap. The bulk runs from `start`."""
    with np.errstate(over="ignore"):
        within = tail[:-1] - start
        is_wide = (tail[1:] - tail[:-1] > WIDE_GAP * within) & (within > 0)
    return float(tail[is_wide.argmax()] if is_wide.any() else tail[-1])


def _rounded_down(value: float) -> float:
    return float(_ONE_FIGURE.create_decimal(f"{min(value, sys.float_info.max):.12g}"))
