"""Maximum likelihood within bounds, and the search for separation that constraints leave open."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.penalised import column_moments, exempt_columns, variances_from
from oddsmith.engine.fitting.smooth import hessian_size
from oddsmith.engine.fitting.spec import MAX_COVARIANCE, Fit, FitSpec, TooLargeError
from oddsmith.engine.fitting.storage import likelihood_for, with_extras
from oddsmith.engine.fitting.unpenalised import fit_unpenalised, unpenalised_fit
from oddsmith.engine.identification import rank
from oddsmith.engine.likelihood import Factor, Likelihood
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import NotFiniteError, Objective, Solution
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import BoolArray, FloatArray, IndexArray

Fitter = Callable[[FitSpec, IndexArray], Fit]  # by plain maximum likelihood, on these columns alone


def at_bounds(coef: FloatArray, bounds: FloatArray) -> BoolArray:
    return (coef == bounds[0]) | (coef == bounds[1])


def fit_bounded(spec: FitSpec) -> Fit:
    spec = replace(spec, rows=spec.family.arranged(spec.rows))
    if spec.rows.design.n_columns > MAX_COVARIANCE:
        raise _too_large()
    kept = rank.independent_columns(spec.rows.design)
    likelihood = likelihood_for(spec.rows.select(kept), spec.family)
    return within_bounds(spec, likelihood, kept, spec.rows.total_weight, _plainly)


def _too_large() -> TooLargeError:
    return TooLargeError(f"Bounds with no penalty take at most {MAX_COVARIANCE:,} coefficients.")


def _plainly(spec: FitSpec, columns: IndexArray) -> Fit:
    return fit_unpenalised(replace(spec.on_columns(columns), method="ml", precise=False))


def within_bounds(
    spec: FitSpec, likelihood: Likelihood, kept: IndexArray, total_weight: float, plainly: Fitter
) -> Fit:
    """`likelihood` is of the `kept` columns. The covariance takes those at a bound as known."""
    from oddsmith.engine.solvers.proximal import descend
    from oddsmith.engine.solvers.quadratic import GramQuadratic

    assert spec.bounds is not None
    if hessian_size(likelihood) > MAX_COVARIANCE:
        raise _too_large()
    places = with_extras(kept, spec.rows.design.n_columns, spec.family)
    _check_redundant(spec, kept)
    none = Penalty.none(len(places))
    penalty = replace(none, bounds=np.ascontiguousarray(spec.bounds[:, places]))
    start = penalty.inside(likelihood.null_coef())
    history = [likelihood.at(start).loss]
    if not np.isfinite(history[0]):
        raise NotFiniteError
    model = GramQuadratic(likelihood, every_step=True)
    strictness = thresholds.PRECISE_STRICTNESS
    coef, local, stop = descend(model, penalty, [start], strictness, history, 60, inexact=False)
    held = at_bounds(coef, penalty.box)
    if local.point.largest_score > thresholds.RUNAWAY_SCORE:
        columns = kept[~held[:, : len(kept)].any(axis=0)]
        if len(columns) and (found := plainly(spec, columns)).separated:
            return _widened(found, spec, columns)
    hessian = local.point.hessian()
    is_free = ~held.reshape(len(hessian), -1)
    hessian = np.where(is_free[:, :, None] & is_free[:, None], hessian, np.eye(hessian.shape[1]))
    state = Objective(likelihood, none).state_of(coef, local.point)
    solution = Solution(coef, stop, state, history, model.route, Factor.cholesky(hessian))
    design = spec.rows.design.select(kept)
    fit = unpenalised_fit(spec, design, kept, [(solution, None)], total_weight)
    if fit.root is None:
        return fit
    # Each held coefficient has a column of the root to itself.
    return replace(
        fit, root=fit.root * ~at_bounds(fit.coef, spec.bounds).reshape(len(hessian), 1, -1)
    )


def _check_redundant(spec: FitSpec, kept: IndexArray) -> None:
    """Leaving a redundant column out changes nothing, unless a bound is on it or on its like."""
    assert spec.bounds is not None
    design = spec.rows.design
    if len(kept) == (p := design.n_columns):
        return
    bounds = spec.bounds[:, :p]
    mean, square = column_moments(spec.rows)
    is_idle = (variances_from(mean, square, design) == 0) & (np.clip(0, *bounds) == 0)
    is_bounded = np.isfinite(bounds).any(axis=0)
    free = np.flatnonzero(~is_bounded)
    n_free = len(rank.independent_columns(design.select(free))) if len(free) else 0
    is_idle[kept] = False
    if n_free + np.count_nonzero(is_bounded & ~is_idle) > len(kept):
        raise DataError(
            "A column with bounds is a combination of others, so its coefficient is not "
            "identified. A fit without bounds names the redundant columns: leave them out, or add "
            "a penalty."
        )


def separated_where_exempt(spec: FitSpec, plainly: Fitter = _plainly) -> Fit | None:
    """A fit that says so, if the columns that bear no penalty separate the classes."""
    if spec.penalty_weights is None:
        return None
    columns, family = exempt_columns(spec), spec.family
    if spec.bounds is not None:
        columns = columns[np.isinf(spec.bounds[:, columns]).any(axis=0)]
    if len(columns) <= spec.rows.design.intercept:
        return None
    own = replace(spec, alpha=0.0)
    if family.symmetric:
        own = replace(own, family=Logits.against(0, family.n_classes))
    if not (found := plainly(own, columns)).separated:
        return None
    if spec.bounds is not None and np.isfinite(spec.bounds[:, columns]).any():  # they may stop it
        found = fit_bounded(replace(own.on_columns(columns), precise=False))
    return _widened(found, spec, columns) if found.separated else None


def _widened(fit: Fit, spec: FitSpec, columns: IndexArray) -> Fit:
    """A separated fit of some columns, placed among them all."""
    p = spec.rows.design.n_columns
    places, width = with_extras(columns, p, spec.family), p + spec.family.n_extras

    def wide(values: FloatArray) -> FloatArray:
        result = np.zeros((*values.shape[:-1], width))
        result[..., places] = values
        return result

    separated = tuple(
        replace(s, columns=tuple(places[list(s.columns)].tolist()), directions=wide(s.directions))
        for s in fit.separated
    )
    return replace(fit, coef=wide(fit.coef), separated=separated, aliased=(), root=None)
