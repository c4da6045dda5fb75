"""The area under the ROC curve, with DeLong's interval."""

import numpy as np

from oddsmith.arrays import Array

Z_95 = 1.959963984540054


def auc(scores: Array, is_event: Array, weights: Array) -> tuple[float, float, float]:
    """The area and its 95% limits. Ties count one half, and a weight counts as repeated rows."""
    # Equal rows can differ in their last bits, depending on where they sat in a matrix product.
    _, place = np.unique(scores.round(10), return_inverse=True)
    events, others = np.bincount(place, weights * is_event), np.bincount(place, weights * ~is_event)
    m, n = events.sum(), others.sum()
    if not (m and n):
        return np.nan, np.nan, np.nan
    beats = (np.cumsum(others) - others / 2) / n
    beaten = 1 - (np.cumsum(events) - events / 2) / m
    area = float(events @ beats / m)
    if min(m, n) <= 1:
        return area, np.nan, np.nan
    variance = events @ (beats - area) ** 2 / (m * (m - 1)) + others @ (beaten - area) ** 2 / (
        n * (n - 1)
    )
    return area, max(area - Z_95 * variance**0.5, 0.0), min(area + Z_95 * variance**0.5, 1.0)
