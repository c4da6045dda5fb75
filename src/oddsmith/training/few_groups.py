"""Wider limits where a mixed model has few groups.

What differs only between G groups, with q such coefficients, is as good as a regression on G normal
values. Its variance by maximum likelihood is too small by the factor (G - q) / G, and has G - q
degrees of freedom: the between-within rule of Schluchter and Elashoff (1990).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, ndtri, stdtr, stdtridf, stdtrit

from oddsmith.engine.estimates import Estimates
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.mixed.family import RandomEffects
from oddsmith.engine.satterthwaite import Satterthwaite
from oddsmith.runtime.arrays import BoolArray, FloatArray, IndexArray, blocks

UPPER = 0.975  # the end of a 95% interval
LEAST_COVERAGE = 0.92  # below which the normal's limits are not used
BETWEEN = 0.9  # the share of a column's variance from which it differs only between the groups
BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, slots=True, eq=False)
class FewGroups:
    """A grouping with too few levels for the normal's limits."""

    count: int  # G
    left: int  # G - q
    between: BoolArray  # (p,): the columns that differ only between its levels

    @property
    def df(self) -> float:
        """The degrees of freedom whose 95% limits allow for both the bias and the noise."""
        critical = stdtrit(self.left, UPPER) * math.sqrt(self.count / self.left)
        return max(float(stdtridf(UPPER, critical)), 1.0)

    @property
    def upper_height(self) -> float:
        """The root of twice the rise of a deviation's profile, at its upper 95% limit.

        G times the ratio r of the estimated variance to the true one is chi-squared on G - q, and
        twice the rise is G (r - 1 - log r).
        """
        ratio = chdtri(self.left, UPPER) / self.count
        return math.sqrt(self.count * (ratio - 1 - math.log(ratio)))


def few_groups(rows: Rows, family: RandomEffects, estimates: Estimates) -> dict[int, FewGroups]:
    """Those of the groupings, by their places, for which the normal's limits would cover too little."""
    assert rows.random is not None
    found = {}
    for t, (codes, span) in enumerate(zip(rows.random.codes.T, family.spans, strict=True)):
        count = int(codes.max()) + 1
        if _normal_serves(count, max(count - rows.design.n_columns, 1)):  # whatever q is
            continue
        between = _between(rows, codes, rows.random.columns[:, span])
        between[list(estimates.layout.aliased)] = False
        left = max(count - math.ceil(between.sum() / family.widths[t]), 1)
        if not _normal_serves(count, left):
            found[t] = FewGroups(count, left, between)
    return found


def _normal_serves(count: int, left: int) -> bool:
    """Whether the normal's limits cover often enough, with G groups and G - q degrees of freedom."""
    return bool(2 * stdtr(left, ndtri(UPPER) * math.sqrt(left / count)) - 1 >= LEAST_COVERAGE)


def _between(rows: Rows, codes: IndexArray, random: FloatArray) -> BoolArray:
    """(p,): whether a regression on the random columns, level by level, all but gives each column."""
    design, between = rows.design, []
    weights = rows.weighted(np.ones(design.n_rows))
    members = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
    roots = np.sqrt(weights)[:, None]
    for some in blocks(design.n_columns, BLOCK_CELLS // design.n_rows):
        columns = design.matvec(np.eye(design.n_columns)[some]).T * roots
        explained = np.zeros(columns.shape[1])
        for own in members:
            sides = random[own] * roots[own]
            fitted = sides @ np.linalg.lstsq(sides, columns[own], rcond=None)[0]
            explained += (fitted**2).sum(axis=0)
        between.append(explained >= BETWEEN * (columns**2).sum(axis=0))
    return np.concatenate(between)


def with_between_df(estimates: Estimates, rows: Rows, family: RandomEffects) -> Estimates:
    """Student's t for what differs between few groups, unless their variance is zero."""
    if estimates.root is None:
        return estimates
    df, root = np.full(estimates.layout.size, math.inf), family.root(estimates.extras)
    for t, own in few_groups(rows, family, estimates).items():
        if root[family.spans[t]].any():
            places = np.flatnonzero(own.between)
            df[places] = np.minimum(df[places], own.df)
    if np.isinf(df).all():
        return estimates
    within = max(rows.total_weight - len(estimates.layout.estimated), df[np.isfinite(df)].max())
    # The intercept is taken at the columns' means. Its own mean is left at zero, because the
    # variance between groups is pooled: one arm's level has the same degrees of freedom as any other.
    means = np.pad(rows.design.centre, (0, family.n_extras))
    sides = estimates.root[0].copy()
    sides[0] += means @ estimates.root[0]
    errors = np.linalg.norm(sides, axis=1)
    each = Satterthwaite(np.minimum(df, within), errors, means[None])
    return replace(estimates, df=float(within), satterthwaite=each)
