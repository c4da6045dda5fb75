"""Fits with a penalty, which have an optimum unless some column is exempt from it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import Design, chunks
from oddsmith.engine.devices.rows import DeviceRows
from oddsmith.engine.fitting.ridge import ridge_path
from oddsmith.engine.fitting.spec import Fit, FitSpec, Method, PathPoint
from oddsmith.engine.fitting.storage import centred, likelihood_for, uncentred, with_kernels
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.penalties import Penalty, lasso_shift
from oddsmith.engine.solvers.base import NotFiniteError, Stop
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import Array, FloatArray, IndexArray


def column_moments(rows: Rows) -> FloatArray:
    """(2, p): the weighted means of the centred columns, and of their squares."""
    if isinstance(rows, DeviceRows):
        return rows.moments()
    design = rows.design
    shares = rows.weighted(np.full((1, design.n_rows), 1 / rows.total_weight))

    def moments(span: slice) -> FloatArray:
        part = design.take(span)
        return np.vstack([part.rmatvec(shares[:, span]), part.gram_diagonal(shares[:, span])])

    return threads.total(moments, chunks(design))


def variances_from(mean: FloatArray, square: FloatArray, design: Design) -> FloatArray:
    """From `column_moments`, with divisor n. Exactly zero for a constant column."""
    if not np.isfinite(square).all():
        raise NotFiniteError
    rounding = 1e-13 * square + (4 * design.epsilon * design.centre) ** 2
    return np.where(square - mean**2 > rounding, square - mean**2, 0)


def penalty_scale(spec: FitSpec, moments: Callable[[Rows], Any] = column_moments) -> FloatArray:
    """What each coefficient is multiplied by before it is penalised: zero for the intercept
    and the extras.
    """
    design = spec.rows.design
    scale = np.ones(design.n_columns)
    if spec.standardize:
        mean, square = moments(spec.rows)
        variance = variances_from(mean, square, design)
        if (whole := spec.pieces_of) is not None:
            # No row is in two pieces, so the covariance of two is minus the product of their means.
            mean = mean + design.centre
            sums, squares = np.bincount(whole, mean), np.bincount(whole, mean**2)
            variance = (np.bincount(whole, variance) - (sums**2 - squares))[whole]
        scale = np.sqrt(np.where(variance > 0, variance, 1))
    if spec.unscaled is not None:
        scale[spec.unscaled] = 1
    scale[: int(design.intercept)] = 0
    return np.concatenate([scale, np.zeros(spec.family.n_extras)])


def penalty_of(spec: FitSpec, strength: float, scale: FloatArray) -> Penalty:
    """`strength` is alpha times the sum of the rows' weights."""
    each = strength if spec.penalty_weights is None else strength * spec.penalty_weights
    penalty = Penalty.elastic_net(each, spec.l1_ratio, scale)
    return penalty if spec.bounds is None else replace(penalty, bounds=spec.bounds)


def exempt_columns(spec: FitSpec) -> IndexArray:
    """The intercept, and those whose penalty has a weight of zero."""
    design, weights = spec.rows.design, spec.penalty_weights
    zero = np.flatnonzero(False if weights is None else weights[: design.n_columns] == 0)
    return np.union1d(np.arange(int(design.intercept)), zero).astype(np.intp)


_METHODS: dict[float, Method] = {0: "ridge", 1: "lasso"}


def penalised_fit(spec: FitSpec, alpha: float, found: PathPoint, total_weight: float) -> Fit:
    """A solver's result, on the user's scale."""
    coef = found.coef
    if spec.family.symmetric and (spec.l1_ratio == 1 or spec.penalty_weights is not None):
        shift = lasso_shift(coef) * (spec.l1_ratio == 1)
        exempt = exempt_columns(spec)
        shift[exempt] = coef[:, exempt].mean(axis=0)
        coef = coef - (shift if spec.bounds is None else shift * np.isinf(spec.bounds).all(axis=0))
    coef = uncentred(coef, spec.rows.design)
    if spec.family.symmetric and spec.rows.design.intercept:
        coef[:, 0] -= coef[:, 0].mean()
    method = _METHODS.get(spec.l1_ratio, "elastic_net")
    per_weight = tuple(value / total_weight for value in found.history)
    return Fit(coef, method, found.converged, found.loss, per_weight, found.route, float(alpha))


def fit_path(spec: FitSpec, alphas: Iterable[float]) -> Iterator[Fit]:
    """A fit for each alpha, each started from the one before. Call it within `working_on`."""
    total, scale = spec.rows.total_weight, penalty_scale(spec)
    start = None if spec.start is None else centred(spec.start, spec.rows.design)
    alphas, again = itertools.tee(alphas)
    penalties = (penalty_of(spec, alpha * total, scale) for alpha in again)
    solve = _lasso_path if spec.l1_ratio or spec.bounds is not None else ridge_path
    for alpha, found in zip(alphas, solve(spec, penalties, start), strict=True):
        yield penalised_fit(spec, alpha, found, total)


def _lasso_path(
    spec: FitSpec, penalties: Iterable[Penalty], start: Array | None
) -> Iterator[PathPoint]:
    """By proximal Newton with warm starts (Friedman, Hastie and Tibshirani 2010)."""
    from oddsmith.engine.fitting.lasso import lasso_problem
    from oddsmith.engine.solvers.proximal import proximal_newton, starting_at

    rows = spec.rows
    if not isinstance(rows, DeviceRows):
        rows = replace(rows, design=with_kernels(rows.design))  # Numba is loaded anyway
    likelihood = likelihood_for(rows, spec.family)
    problem = lasso_problem(likelihood)
    null = likelihood.null_coef()
    if spec.bounds is not None:
        null = np.clip(null, *spec.bounds)
        start = None if start is None else np.clip(start, *spec.bounds)
    found = starting_at(likelihood, null if start is None else start)
    if start is not None and found.loss > likelihood.null_loss():
        found = starting_at(likelihood, null)
    strictness = thresholds.PRECISE_STRICTNESS if spec.precise else spec.strictness
    trail: list[tuple[float, FloatArray]] = []
    for penalty in penalties:
        place, guess = float(np.log(penalty.l1.sum() or penalty.l2.sum())), None
        ahead = np.divide(place - trail[1][0], trail[1][0] - trail[0][0]) if len(trail) == 2 else 0
        if 0 < ahead < 2:
            # The path is smooth between its kinks, so carry on in a straight line.
            guess = found.coef + ahead * (found.coef - trail[0][1])
            guess = penalty.inside(np.where(guess * found.coef > 0, guess, 0))
        found = proximal_newton(problem, penalty, found, strictness, 5 * spec.max_iter, guess=guess)
        trail = [*trail[-1:], (place, found.coef)]
        yield PathPoint(
            found.coef, found.stop is Stop.CONVERGED, found.loss, found.history, found.route
        )


def alpha_grid(spec: FitSpec, count: int | None = None, depth: float | None = None) -> FloatArray:
    """Falling alphas, from one that leaves no slopes to one `depth` times that."""
    rows, design = spec.rows, spec.rows.design
    scale = penalty_scale(spec)
    factors = np.ones(len(scale)) if spec.penalty_weights is None else spec.penalty_weights
    free = scale * factors > 0
    if not free.any():
        return np.ones(1)
    if spec.l1_ratio == 0:
        # Ridge shrinks a column once alpha nears its variance, and is idle far below that.
        mean, square = column_moments(rows)
        variance = variances_from(mean, square, design)[free[: len(mean)]] / scale[free] ** 2
        variance /= factors[free]
        variance = variance[variance > 0] if variance.any() else np.ones(1)
        top = 10 * float(variance.sum())
        depth = depth or 1e-2 * np.median(variance) / rows.total_weight / top
        count = count or int(np.clip(-4 * np.log10(depth), 10, 60))
    else:
        likelihood = likelihood_for(rows, spec.family)
        coef = likelihood.null_coef()
        exempt = exempt_columns(spec)
        if len(exempt) > (design.intercept and rows.offset is None):
            bare = replace(spec.on_columns(exempt), l1_ratio=0, standardize=True)
            coef[:, ~free] = next(fit_path(bare, [1e-12])).coef
            coef = centred(coef, design)
        unit = penalty_of(replace(spec, l1_ratio=1), 1, scale).select(np.flatnonzero(free))
        ratios = unit.gradient_ratio(likelihood.at(coef).gradient[:, free])
        top = float(ratios.max()) / rows.total_weight / max(spec.l1_ratio, 1e-3) * (1 + 1e-9) or 1.0
        depth = depth or (1e-2 if design.n_columns > design.n_rows else 1e-4)
    if not np.isfinite(top):
        raise NotFiniteError
    return np.geomspace(top, top * depth, count or 100)
