"""Choose how each working set of a lasso is solved, and how the other columns are checked."""

import numpy as np

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.design.columns import CoarseCopy, ColumnStore
from oddsmith.engine.fitting.storage import InMemoryLikelihood, is_large, likelihood_for
from oddsmith.engine.likelihood import RowLikelihood
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.proximal import Problem, full_gradient
from oddsmith.engine.solvers.quadratic import ColumnQuadratic, GramQuadratic, Quadratic
from oddsmith.runtime.arrays import Array


def lasso_problem(likelihood: InMemoryLikelihood) -> Problem:
    return _OfLogits(likelihood) if isinstance(likelihood, RowLikelihood) else _ByGram(likelihood)


class _ByGram:
    """For any likelihood: the Hessian of each working set, and the gradient from a whole pass."""

    def __init__(self, likelihood: InMemoryLikelihood) -> None:
        self.likelihood = likelihood

    def quadratic(self, columns: Array, *, crawled: bool = False) -> Quadratic:
        rows = self.likelihood.rows
        own = rows.select(columns[columns < rows.design.n_columns])
        return GramQuadratic(likelihood_for(own, self.likelihood.family))

    def gradient(self, coef: Array, scores: Array, penalty: Penalty, known: Array) -> Array:
        return self.likelihood.at(coef).gradient


class _OfLogits:
    """Keeps, along a path, the copies of the data that pay for themselves."""

    def __init__(self, likelihood: RowLikelihood) -> None:
        self.likelihood, self.store = likelihood, ColumnStore(likelihood.rows.design)
        self.coarse: CoarseCopy | None = None
        self.checks, self.crawled = 0, False

    def quadratic(self, columns: Array, *, crawled: bool = False) -> Quadratic:
        self.crawled |= crawled
        likelihood = self.likelihood
        rows, family, (k, p) = likelihood.rows, likelihood.family, likelihood.shape
        size, n = len(columns) * k, likelihood.n_rows
        # Picking a few columns out of very many costs a pass; the store does it only once.
        narrow = p <= max(5 * len(columns), 1000) or not is_large(rows.design, family)
        tall = size <= 1200 and n >= 10 * size and likelihood.cells / n <= max(30, 2 * len(columns))
        factorable = size <= 2000
        if (self.crawled and factorable) or (
            narrow and (size <= 200 or tall or (size <= 700 and p <= 1000))
        ):
            whole = len(columns) == p
            return GramQuadratic(
                likelihood if whole else likelihood_for(rows.select(columns), family)
            )
        return ColumnQuadratic(rows, family, self.store.columns(columns), may_give_up=factorable)

    def gradient(self, coef: Array, scores: Array, penalty: Penalty, known: Array) -> Array:
        rows, family = self.likelihood.rows, self.likelihood.family
        design = rows.design
        self.checks += 1
        wide = design.n_columns > 1000 and is_large(design, family) and known.mean() < 0.25
        if not (wide and self.checks > 6 and isinstance(design, DenseDesign)):
            return full_gradient(self.likelihood, scores)
        self.coarse = self.coarse or CoarseCopy(design)
        residuals = rows.weighted(family.losses(scores, rows.y)[1])
        gradient, error = self.coarse.rmatvec(residuals)
        unsure = np.flatnonzero(~(np.abs(gradient) + error <= penalty.l1).all(axis=0) & ~known)
        if len(unsure):
            gradient[:, unsure] = self.store.columns(unsure).rmatvec(residuals)
        return gradient
