"""Fit partitioned rows in as few passes as may be: start from the sample, finish by Newton."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.engine import fitting
from oddsmith.engine.fitting import Fit, FitSpec
from oddsmith.engine.fitting.penalised import method_name, penalty_scale
from oddsmith.engine.fitting.smooth import hessian_size, minimise
from oddsmith.engine.fitting.spec import MAX_COVARIANCE
from oddsmith.engine.fitting.storage import centred, uncentred
from oddsmith.engine.fitting.unpenalised import covariance_root
from oddsmith.engine.identification import rank
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.likelihood.factor import WELL_CONDITIONED
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, Solution, Stop
from oddsmith.engine.solvers.newton import newton
from oddsmith.engine.solvers.quasi_newton import pilot
from oddsmith.engine.sources.partitioned import PartitionedLikelihood, Spread, join_roots
from oddsmith.engine.sources.separation import separated_columns
from oddsmith.errors import NotValidError, SeparationError, listing
from oddsmith.runtime.arrays import Array


def refusal(what: str, way_out: str = "") -> NotValidError:
    way_out = (
        way_out or "Work on a sample that fits in memory, such as data.sample(frac=0.01).compute()."
    )
    return NotValidError(
        f"{what} needs all the rows at once, and these are in partitions. {way_out}"
    )


def _tamed_root(size: Array, rows: Rows) -> Array:
    return rank.root(rows.design, rank.taming_weights(rows.design, size))[None]


def gram_of(rows: Rows) -> list[Any]:
    return [0, rank.gram(rows.design, np.ones(len(rows.y)))]


def _independent(spread: Spread) -> Array:
    design, _ = spread.sample.design, spread.moments  # that pass also finds what is not finite
    for matrix, n in (
        (lambda: gram_of(spread.sample), design.n_rows),
        (lambda: spread.total(gram_of), spread.n_rows),
    ):
        if rank.clearly_independent(design, matrix()[1], n):
            return np.arange(design.n_columns)
    root = spread.total(partial(_tamed_root, spread.scale), join_roots)[0]
    return rank.independent_in(design, root, spread.n_rows)


def _maximum_likelihood(
    likelihood: PartitionedLikelihood, spec: FitSpec, names: list[str]
) -> Solution:
    """A few Newton steps at a time, so that a runaway fit is examined before rounding sets in."""
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    state = objective.start(pilot(objective, len(spec.rows.y)))
    history = [state.value]
    while True:
        solution = newton(objective, state, 5, 1e-7 if spec.precise else 1e-4)
        state, history = solution.state, history + solution.history[1:]
        sound = (
            solution.converged
            and solution.factor is not None
            and solution.factor.floor > WELL_CONDITIONED
        )
        if (
            not sound
            and state.point.largest_score > 15
            and (moving := separated_columns(likelihood, solution))
        ):
            raise SeparationError(
                f"The data are separated: maximum likelihood has no finite estimate for "
                f"{listing([names[j] for j in moving])}. Firth's method needs all the rows at once, "
                "and these are in partitions. Merge levels, drop the term, or fit with a penalty."
            )
        if solution.stop is not Stop.ITERATION_LIMIT or len(history) > spec.max_iter:
            return replace(solution, history=history)


def _penalised(
    likelihood: PartitionedLikelihood, spec: FitSpec
) -> tuple[Array, Stop, float, list[float]]:
    spread, design = likelihood.spread, spec.rows.design
    scale = penalty_scale(spec, lambda _: (spread.moments.means, spread.moments.squares))
    penalty = Penalty.elastic_net(spec.alpha * spread.total_weight, spec.l1_ratio, scale)
    objective = Objective(likelihood, penalty)
    few = replace(spec, rows=likelihood.sample(0).rows, precise=False)
    start = centred(fitting.run(few).coef, design)
    if not spec.l1_ratio:
        if likelihood.eager == "hessian" and spec.precise:
            found = newton(objective, objective.start(start), spec.max_iter)
        else:  # the fused kernels alone, guided by the sample's Hessian
            likelihood.eager = "diagonal"
            found = minimise(
                objective, spec, start, exact=False, patience=spec.max_iter, sample=len(spec.rows.y)
            )
        return found.coef, found.stop, found.state.point.loss, found.history

    from oddsmith.engine.solvers.proximal import descend
    from oddsmith.engine.solvers.quadratic import GramQuadratic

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
