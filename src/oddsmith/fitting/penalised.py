"""Fits with a penalty, which always have an optimum."""

import numpy as np

from oddsmith import threads
from oddsmith.arrays import Array
from oddsmith.design import chunks
from oddsmith.fitting.smooth import minimise
from oddsmith.fitting.spec import Fit, FitSpec
from oddsmith.fitting.storage import centred, likelihood_for, uncentred
from oddsmith.likelihood import Rows
from oddsmith.penalties import Penalty
from oddsmith.solvers.base import Objective


def penalty_scale(rows: Rows, *, standardize: bool) -> Array:
    """What each coefficient is multiplied by before it is penalised: zero for the intercept."""
    design = rows.design
    scale = np.ones(design.n_columns)
    if standardize:
        shares = rows.weighted(np.full((1, design.n_rows), 1 / rows.total_weight))

        def moments(span: slice) -> Array:
            part = design.take(span)
            return np.vstack([part.rmatvec(shares[:, span]), part.gram_diagonal(shares[:, span])])

        mean, square = threads.total(moments, chunks(design))
        variance = square - mean**2
        rounding = 1e-13 * square + (4 * design.epsilon * design.centre) ** 2
        scale = np.sqrt(np.where(variance > rounding, variance, 1.0))  # a constant stays as it is
    scale[: int(design.intercept)] = 0
    return scale


def fit_penalised(spec: FitSpec) -> Fit:
    rows, total = spec.rows, spec.rows.total_weight
    scale = penalty_scale(rows, standardize=spec.standardize)
    penalty = Penalty.elastic_net(spec.alpha * total, spec.l1_ratio, scale)
    objective = Objective(likelihood_for(rows, spec.family), penalty)
    start = None if spec.start is None else centred(spec.start, rows.design)
    if start is not None and spec.family.symmetric:
        start -= start.mean(axis=0)
    solution = minimise(objective, spec, start, exact=False, patience=spec.max_iter)
    return Fit(
        uncentred(solution.coef, rows.design),
        "ridge",
        solution.converged,
        solution.state.point.loss,
        tuple(value / total for value in solution.history),
        spec.alpha,
    )
