"""The best way to merge neighbours into bins, and the weight of evidence of bins."""

import numpy as np
from scipy.special import xlogy

from oddsmith.runtime.arrays import Array, FloatArray, IndexArray

CANDIDATES = 20  # cut points that are tried, spread evenly over the rows
# What a further bin must add to the log-likelihood. A trend leaves chance less to choose from.
PRICE, PRICE_WITH_TREND = 2.5, 0.5


def best_cuts(
    totals: FloatArray, events: FloatArray, least: float, trends: tuple[int, ...], price: float
) -> IndexArray:
    """The values after which a bin ends, from the weight and the events of each value in order.

    The bins have the highest likelihood, less a `price` for each. Every one weighs at least `least`
    and has both classes. Their event rates follow one of the `trends`: 1 up, -1 down, 0 any way.
    """
    below = np.r_[0, totals.cumsum()]
    count = int(np.clip(below[-1] / max(least, 1e-300), CANDIDATES, 5 * CANDIDATES))
    marks = below.searchsorted(np.arange(1, count) * below[-1] / count)
    heavy = marks[totals[marks - 1] > below[-1] / count] - 1  # a common value may stand alone
    ends = np.unique(np.r_[0, marks, heavy, len(totals)])
    ends = np.arange(len(below)) if len(totals) <= count else ends
    n, hits = (v[ends] - v[ends, None] for v in (below, np.r_[0, events.cumsum()]))
    with np.errstate(all="ignore"):
        rates = hits / n
        gains = xlogy(hits, rates) + xlogy(n - hits, 1 - rates) - price
    tiny = 1e-9 * below[-1]
    gains[(n < least - tiny) | (hits <= tiny) | (n - hits <= tiny)] = -np.inf
    _, path = max(_best_path(gains, rates * trend if trend else None) for trend in trends)
    return ends[np.array(path, dtype=np.intp)] - 1


def _best_path(gains: FloatArray, rising: FloatArray | None) -> tuple[float, list[int]]:
    """By dynamic programming: best[i, j] is the most for bins up to j, of which the last starts at i."""
    best, before = gains.copy(), np.zeros(gains.shape, dtype=np.intp)
    for i in range(1, len(gains)):
        ways = best[:i, i, None]
        if rising is not None:
            ways = np.where(rising[:i, i, None] < rising[i], ways, -np.inf)
        before[i] = ways.argmax(axis=0)
        best[i] += ways.max(axis=0)
    start, end = int(best[:, -1].argmax()), len(gains) - 1
    value, path = float(best[start, end]), []
    while start:
        path.append(start)
        start, end = int(before[start, end]), start
    return value, path[::-1]


def between(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not including, `high`."""
    first = -int(np.floor(np.log10(max(abs(low), abs(high)))))
    middle = low / 2 + high / 2
    tries = (round(x, digits) for digits in range(first, first + 16) for x in (middle, low))
    return next((x + 0.0 for x in tries if low <= x < high), low)


def weights_of_evidence(counts: Array) -> tuple[FloatArray, FloatArray]:
    """Each bin's log(share of non-events / share of events), and its part of the information value.

    `counts` is (2, bins), with the events second. A bin that lacks a class gets one more row, split
    between the classes as all the rows are.
    """
    totals = counts.sum(axis=1, keepdims=True)
    shares = (counts + ~counts.all(axis=0) * totals / totals.sum()) / totals
    evidence = np.log(shares[0] / shares[1])
    return evidence, (shares[0] - shares[1]) * evidence
