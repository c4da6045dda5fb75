"""The exact conditional likelihood of sets with several events (Gail, Lubin and Rubinstein 1981).

Given that m of a set's rows are events, each choice of m rows has a probability in proportion to
the product of their odds w. Walk through the rows: with j events left, row i is one with the
probability q[i, j] = w_i / (w_i + r_j), where r_j = e_j / e_(j-1), and e_j sums the products of j of
the later rows' odds (Chen, Dempster and Liu 1994). Only the ratios r are kept, so nothing overflows,
and only positive numbers are added. A set of n rows costs n m, and that again for each column of a
Hessian.
"""

import numpy as np

from oddsmith.runtime.arrays import BoolArray, FloatArray, IndexArray
from oddsmith.runtime.jit import kernel

REACH = 300.0  # of log-odds from the m-th largest; a row beyond it is certain either way


@kernel
def _steps(scores: FloatArray, m: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """q and 1 - q, both (n, m + 1); and the part of each score that is out of reach."""
    n = len(scores)
    centred = scores - np.sort(scores)[n - m]
    within = np.minimum(np.maximum(centred, -REACH), REACH)
    taken, passed = np.zeros((n, m + 1)), np.ones((n, m + 1))
    ratios = np.zeros(m + 1)
    for i in range(n - 1, -1, -1):
        odds = np.exp(within[i])
        for j in range(1, m + 1):
            taken[i, j] = odds / (odds + ratios[j])
            passed[i, j] = ratios[j] / (odds + ratios[j])
        for j in range(1, m + 1):
            ratios[j] = (odds + ratios[j]) * passed[i, j - 1]
    return taken, passed, centred - within


@kernel
def probabilities(scores: FloatArray, is_event: BoolArray, starts: IndexArray) -> FloatArray:
    """(3, n): each row's probability of being an event, that of not being one, and its loss."""
    result = np.zeros((3, len(scores)))
    for s in range(len(starts) - 1):
        first, n = starts[s], starts[s + 1] - starts[s]
        m = is_event[first : first + n].sum()
        flip = int(2 * m > n)  # then it is quicker to choose the other rows
        m = n - m if flip else m
        taken, passed, excess = _steps(scores[first : first + n] * (1 - 2 * flip), m)
        reach, left = np.zeros(m + 2), m  # the probability that j events are left, and the truth
        reach[m] = 1
        for i in range(n):
            yes = no = 0.0
            for j in range(m + 1):
                yes += reach[j] * taken[i, j]
                no += reach[j] * passed[i, j]
                reach[j] = reach[j] * passed[i, j] + reach[j + 1] * taken[i, min(j + 1, m)]
            result[flip, first + i], result[1 - flip, first + i] = yes, no
            if is_event[first + i] != flip:
                result[2, first + i] = max(-excess[i], 0.0) - np.log(taken[i, left])
                left -= 1
            else:
                result[2, first + i] = max(excess[i], 0.0) - np.log(passed[i, left])
    return result


@kernel
def covariance_times(
    scores: FloatArray, is_event: BoolArray, starts: IndexArray, columns: FloatArray
) -> FloatArray:
    """(p, n): the covariance of each row's indicator with the sum of each column over the events.

    That sum's expectation, given the walk so far, moves by (taken - q) times `jump` at each row.
    """
    result = np.zeros(columns.shape)
    for s in range(len(starts) - 1):
        first, n = starts[s], starts[s + 1] - starts[s]
        m = is_event[first : first + n].sum()
        flip = int(2 * m > n)
        m = n - m if flip else m
        taken, passed, _ = _steps(scores[first : first + n] * (1 - 2 * flip), m)
        jump = np.zeros((n, m + 1))
        for c in range(len(columns)):
            x = columns[c, first : first + n]
            if not x.any():
                continue
            ahead = np.zeros(m + 1)  # the expected sum over the later events, with j left
            for i in range(n - 1, -1, -1):
                for j in range(1, m + 1):
                    jump[i, j] = x[i] + ahead[j - 1] - ahead[j]
                for j in range(1, m + 1):
                    ahead[j] += taken[i, j] * jump[i, j]
            # With j events left: the probability of that, and that times the expectation's change.
            reach, drift = np.zeros(m + 1), np.zeros(m + 1)
            reach[m] = 1
            for i in range(n):
                total = 0.0
                for j in range(1, m + 1):
                    q, rest = taken[i, j], passed[i, j]
                    moved = drift[j] * q + reach[j] * q * rest * jump[i, j]
                    total += moved
                    drift[j - 1] += moved
                    drift[j] -= moved
                    reach[j - 1] += reach[j] * q
                    reach[j] *= rest
                result[c, first + i] = total
    return result
