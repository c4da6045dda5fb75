"""Fit partitioned rows in as few passes as may be: start from the sample, finish by Newton."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith import fitting
from oddsmith.arrays import Array
from oddsmith.errors import NotValidError, SeparationError, listing
from oddsmith.families import Family
from oddsmith.fitting import Fit, FitSpec
from oddsmith.fitting.penalised import method_name, scale_from, variances_from
from oddsmith.fitting.smooth import hessian_size, minimise
from oddsmith.fitting.spec import MAX_COVARIANCE
from oddsmith.fitting.storage import centred, uncentred
from oddsmith.fitting.unpenalised import covariance_root
from oddsmith.identification import rank
from oddsmith.likelihood import Rows
from oddsmith.likelihood.factor import WELL_CONDITIONED
from oddsmith.partitioned.likelihood import PartitionedLikelihood, Spread, join_roots
from oddsmith.penalties import Penalty
from oddsmith.solvers.base import NotFiniteError, Objective, Solution, Stop
from oddsmith.solvers.newton import newton
from oddsmith.solvers.quasi_newton import pilot


def refusal(what: str, way_out: str = "") -> NotValidError:
    way_out = (
        way_out or "Work on a sample that fits in memory, such as data.sample(frac=0.01).compute()."
    )
    return NotValidError(
        f"{what} needs all the rows at once, and these are in partitions. {way_out}"
    )


def _tamed_root(size: Array, rows: Rows) -> Array:
    return rank.root(rows.design, rank.taming_weights(rows.design, size))[None]


def _gram(rows: Rows) -> list[Any]:
    return [0, rank.gram(rows.design, np.ones(len(rows.y)))]


def _independent(spread: Spread) -> Array:
    design = spread.sample.design
    for matrix, n in (
        (lambda: _gram(spread.sample), design.n_rows),
        (lambda: spread.total(_gram), spread.n_rows),
    ):
        if rank.clearly_independent(design, matrix()[1], n):
            return np.arange(design.n_columns)
    root = spread.total(partial(_tamed_root, spread.scale), join_roots)[0]
    return rank.independent_in(design, root, spread.n_rows)


def _margins(family: Family, columns: Array, step: Array, size: Array, rows: Rows) -> list[Any]:
    design = rows.design.select(columns)
    scores = design.matvec(step) / np.sqrt(np.maximum(design.row_squares(size), 1e-300))
    if family.one_vs_rest:
        margins = np.where(rows.y == np.arange(len(scores))[:, None], scores, -scores)
    else:
        scores = family.class_scores(scores)
        margins = (scores[rows.y, np.arange(len(rows.y))] - scores).reshape(1, -1)
    return [np.stack([margins.max(axis=1), -margins.min(axis=1)])]


def _check_separation(
    likelihood: PartitionedLikelihood, solution: Solution, names: list[str]
) -> None:
    """A runaway fit's coefficients, or its last step, improve some rows and harm none."""
    size = likelihood.spread.scale[likelihood.columns]
    for direction in filter(lambda d: d is not None, (solution.step, solution.coef)):
        assert direction is not None
        reach = np.abs(direction * size)
        gain, harm = likelihood.total(_margins, direction, size)[0]
        if (found := (gain > 1e-4 * reach.max()) & (harm <= 1e-8 * gain)).any():
            reach = reach[found] if likelihood.family.one_vs_rest else reach
            moving = likelihood.columns[reach.max(axis=0) > 1e-4 * reach.max()]
            raise SeparationError(
                f"The data are separated: maximum likelihood has no finite estimate for "
                f"{listing([names[j] for j in moving])}. Firth's method needs all the rows at once, "
                "and these are in partitions. Merge levels, drop the term, or fit with a penalty."
            )


def _maximum_likelihood(
    likelihood: PartitionedLikelihood, spec: FitSpec, names: list[str]
) -> Solution:
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    start = pilot(objective, len(spec.rows.y))
    solution = newton(
        objective, objective.start(start), min(16, spec.max_iter), 1e-7 if spec.precise else 1e-4
    )
    while True:
        sound = solution.factor is not None and solution.factor.floor > WELL_CONDITIONED
        if not (solution.converged and (sound or solution.state.point.largest_score <= 15)):
            _check_separation(likelihood, solution, names)
        if solution.stop is not Stop.ITERATION_LIMIT or len(solution.history) > spec.max_iter:
            return solution
        more = newton(objective, solution.state, 8)
        solution = replace(more, history=solution.history + more.history[1:])


def _penalised(
    likelihood: PartitionedLikelihood, spec: FitSpec
) -> tuple[Array, Stop, float, list[float]]:
    spread, design = likelihood.spread, spec.rows.design
    scale = scale_from(spec, variances_from(spread.means, spread.squares, design))
    penalty = Penalty.elastic_net(spec.alpha * spread.total_weight, spec.l1_ratio, scale)
    objective = Objective(likelihood, penalty)
    few = replace(spec, rows=likelihood.sample(0).rows, precise=False)
    start = centred(fitting.run(few).coef, design)
    if not spec.l1_ratio:
        if likelihood.eager:
            found = newton(
                objective, objective.start(start), spec.max_iter, 1e-7 if spec.precise else 1e-4
            )
        else:
            found = minimise(objective, spec, start, exact=False, patience=spec.max_iter)
        return found.coef, found.stop, found.state.point.loss, found.history

    from oddsmith.solvers.proximal import descend
    from oddsmith.solvers.quadratic import GramQuadratic

    history: list[float] = []
    allowed = (1e-15 if spec.precise else 1e-10) * min(likelihood.null_loss(), 1000)
    model = GramQuadratic(likelihood, every_step=True)
    coef, local, stop = descend(
        model, penalty, start, allowed, history, spec.max_iter, roughly=False
    )
    return coef, stop, local.loss, history


def fit_spread(spread: Spread, spec: FitSpec, names: list[str]) -> Fit:
    """`spec` holds the sample's rows."""
    design, family = spec.rows.design, spec.family
    everything = spread.likelihood(np.arange(design.n_columns))
    if not np.isfinite(spread.squares).all():
        raise NotFiniteError
    if (spec.l1_ratio or not spec.alpha) and hessian_size(everything) > MAX_COVARIANCE:
        raise refusal(
            f"A lasso or unpenalised fit of over {MAX_COVARIANCE:,} coefficients", "Use ridge."
        )
    with fitting.working_on(design):
        if spec.alpha:
            coef, stop, loss, history = _penalised(everything, spec)
            coef = uncentred(coef, design)
            if family.symmetric and design.intercept:
                coef[:, 0] -= coef[:, 0].mean()
            mean = tuple(value / spread.total_weight for value in history)
            return Fit(
                coef, method_name(spec.l1_ratio), stop is Stop.CONVERGED, loss, mean, spec.alpha
            )
        kept = _independent(spread)
        solution, rows = (
            _maximum_likelihood(spread.likelihood(kept), spec, names),
            spec.rows.select(kept),
        )
    coef = np.zeros(everything.shape)
    coef[:, kept] = uncentred(solution.coef, rows.design)
    return Fit(
        coef,
        "ml",
        solution.converged,
        solution.state.point.loss,
        tuple(value / spread.total_weight for value in solution.history),
        aliased=tuple(np.delete(np.arange(design.n_columns), kept).tolist()),
        root=covariance_root(solution, rows, kept, design.n_columns) if solution.factor else None,
    )
