"""What is independent among weighted rows, which decides how wide an interval is."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, stdtrit

from oddsmith.runtime.arrays import Array, RowIndex

Z_95 = 1.959963984540054
FEW_HITS = 3  # up to which Wilson's limit lies too far from the end of the scale


@dataclass(frozen=True, slots=True, eq=False)
class Units:
    """For each of n entries, the real rows behind it. All are (n,).

    An entry of frequency weight w is w rows of weight 1. One of sampling weight w is one row.
    """

    counts: Array  # of real rows
    squares: Array  # the sum of those rows' squared weights
    clusters: Array | None = None  # codes from 0. Without them, every real row is independent.
    strata: Array | None = None  # codes from 0, where the clusters were sampled within strata
    inflation: float = 1.0  # of every variance, for dependence that the clusters do not show

    @classmethod
    def of(cls, weights: Array, clusters: Array | None = None) -> "Units":
        """For frequency weights."""
        return cls(weights, weights, clusters)

    @classmethod
    def of_sample(cls, weights: Array, counts: Array, clusters: Array | None = None) -> "Units":
        """Each entry's weight is shared equally by its `counts` real rows."""
        return cls(counts, weights**2 / counts, clusters)

    def take(self, rows: RowIndex) -> "Units":
        clusters = None if self.clusters is None else self.clusters[rows]
        strata = None if self.strata is None else self.strata[rows]
        return Units(self.counts[rows], self.squares[rows], clusters, strata, self.inflation)

    def variance_of_total(self, values: Array) -> float:
        """Of (n,) values that add up to zero, from their sums in clusters. As for the fit, a cluster
        that is alone in its stratum is measured from zero.
        """
        assert self.clusters is not None
        _, first, codes = np.unique(self.clusters, return_index=True, return_inverse=True)
        strata = np.zeros(len(first), np.intp) if self.strata is None else self.strata[first]
        sums, m = np.bincount(codes, values), np.bincount(strata)[strata]
        centred = sums - (m > 1) * np.bincount(strata, sums)[strata] / m
        return float(centred**2 @ (m / np.maximum(m - 1, 1)))

    @property
    def n_clusters(self) -> int:
        return 0 if self.clusters is None else int(np.count_nonzero(np.bincount(self.clusters)))

    @property
    def df(self) -> int:
        """The number of clusters, less that of strata."""
        spent = 1 if self.strata is None else np.count_nonzero(np.bincount(self.strata))
        return self.n_clusters - int(spent)

    @property
    def quantile_95(self) -> float:
        """The normal quantile or, with clusters, Student's."""
        return Z_95 if self.clusters is None else float(stdtrit(self.df, 0.975))


def effective_rows(hit: Array, weights: Array, units: Units) -> float:
    """How many independent, unweighted rows would estimate the rate of `hit` as precisely.

    That is p (1 - p) over the rate's linearised variance, and at most Kish's (Σw)² / Σw². With
    clusters it shrinks by (z / t)², for that variance's own error (Korn and Graubard 1998). Where
    the rows show no variance, each cluster counts as one row.
    """
    total = weights.sum()
    rate, most = weights @ hit / total, total**2 / units.squares.sum()
    if hit.all() or not hit.any() or units.n_clusters == 1:
        variance = 0.0
        if units.clusters is not None:
            most = min(most, total**2 / (np.bincount(units.clusters, weights) ** 2).sum())
    elif units.clusters is None:
        variance = units.squares @ (hit - rate) ** 2 / total**2
    else:
        widening = stdtrit(max(units.df, 1), 0.975) / Z_95
        variance = units.variance_of_total(weights * (hit - rate)) * (widening / total) ** 2
    return float(min(most, rate * (1 - rate) / variance) if variance else most) / units.inflation


def wilson(rate: float, n: float) -> tuple[float, float]:
    """The 95% limits of a rate among n independent rows.

    With only a few rows on one side, the limit there is Poisson's (Brown, Cai and DasGupta 2001).
    """
    middle = (n * rate + Z_95**2 / 2) / (n + Z_95**2)
    half = Z_95 * np.sqrt(np.maximum(n * rate * (1 - rate), 0) + Z_95**2 / 4) / (n + Z_95**2)
    low, high = np.maximum(middle - half, 0), np.minimum(middle + half, 1)
    if 0 < (hits := round(n * rate, 9)) <= FEW_HITS:
        low = min(low, gammaincinv(hits, 0.05) / n)
    if 0 < (misses := round(n * (1 - rate), 9)) <= FEW_HITS:
        high = max(high, 1 - gammaincinv(misses, 0.05) / n)
    return float(low), float(high)
