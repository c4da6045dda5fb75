"""Firth's objective: minus (log-likelihood + log det(information) / 2) (Firth 1993)."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine import thresholds
from oddsmith.engine.design import DenseDesign, SplitDesign
from oddsmith.engine.likelihood import Factor, RowLikelihood, RowPoint, Rows, hessians
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, State
from oddsmith.runtime.arrays import FloatArray, blocks

REACH = 3.0  # in log-odds; twice this took twice the steps where a class is rare
MAX_COPY = 30_000_000  # cells in the orthogonal copy of a collinear design


class FirthObjective:
    """For a binary or baseline-softmax likelihood whose design has full rank.

    A collinear design Z would need a QR at every point. It gets one, Z = Q R, and the sums then run
    over Q, in `inner`. Coefficients for Q are coef @ R'.
    """

    def __init__(self, likelihood: RowLikelihood) -> None:
        self.likelihood = self.inner = likelihood
        self.pairs = ClassPairs(likelihood.family)
        self.upper: FloatArray | None = None  # R
        rows, design = likelihood.rows, likelihood.rows.design
        weights = rows.weighted(np.ones(design.n_rows))
        collinear = Factor.cholesky(design.gram(weights)[None]).floor < thresholds.COLLINEAR
        if collinear and design.n_rows * design.n_columns <= MAX_COPY:
            matrix = design.toarray()
            self.upper = np.asarray(np.linalg.qr(matrix * np.sqrt(weights)[:, None], mode="r"))
            columns = solve_triangular(self.upper, matrix.T, trans="T", check_finite=False)
            orthogonal = DenseDesign.centred(columns.T, intercept=False)
            self.inner = RowLikelihood(replace(rows, design=orthogonal), likelihood.family)
        # For one logit, BLAS or a kernel is quicker on the rows than on their products.
        own = self.inner.rows.design
        self.by_forms = likelihood.shape[0] == 1 and isinstance(own, SplitDesign) and own.by_kernels
        pays = likelihood.shape[0] > 1 or (self._sparse and not self.by_forms)
        self.products = self.inner.products if pays else None

    @property
    def work(self) -> float:
        """Of one evaluation, in nanoseconds on a typical core."""
        n, k, size = self.inner.n_rows, self.inner.shape[0], math.prod(self.inner.shape)
        n_pairs = len(self.pairs.first)
        if self.by_forms:
            sums = self.inner.cells * (8 + self.inner.cells / n)
        elif self.products is None:
            per_value = size if self._sparse else size / 12
            sums = self.inner.cells * k * (4 + per_value)
        else:
            sums = n_pairs * self.products.cost / 2
        return 300_000 + size**3 / 8 + 100 * n * n_pairs + sums

    @property
    def _sparse(self) -> bool:
        return isinstance(self.inner.rows.design, SplitDesign)

    def inward(self, coef: FloatArray) -> FloatArray:
        """(..., k, p): the same model's coefficients for `inner`."""
        return coef if self.upper is None else coef @ self.upper.T

    def outward(self, coef: FloatArray) -> FloatArray:
        """The inverse of `inward`."""
        return coef if self.upper is None else np.linalg.solve(self.upper, coef.mT).mT

    def at(self, coef: FloatArray, *, careful: bool = True) -> State:
        """Unless `careful`, an ill-conditioned information is not factored again by QR."""
        state = self._inner_at(self.inward(coef), careful)
        if self.upper is None or state.factor is None:
            return replace(state, coef=coef)
        change = np.kron(np.eye(len(coef)), self.upper)
        factor = Factor.from_root(((state.factor.upper[0] * state.factor.scale) @ change)[None])
        value = state.point.loss - factor.log_determinant() / 2
        return State(coef, value, state.gradient @ self.upper, state.point, factor)

    def _inner_at(self, coef: FloatArray, careful: bool) -> State:
        source, point, by_products = self.inner, self.inner.at(coef), False
        if (products := self.products) is not None:
            information = hessians.from_products(source.rows, source.family, point.scores, products)
            factor = Factor.cholesky(information)
            by_products = factor.floor > thresholds.WELL_CONDITIONED or not careful
        if not by_products:
            factor = Objective(source, Penalty.none(coef.shape[1]), careful).factor(point)
        if not factor.floor > 1e-30:
            return State(coef, np.inf, point.gradient, point)
        root = factor.inverse_root()[0]
        if by_products:
            gradient = self._gradient_by_products(point, root)
        elif self.by_forms and (factor.floor > thresholds.WELL_CONDITIONED or not careful):
            gradient = source.total(partial(self._gradient_by_forms, point, root @ root.T))
        else:
            gradient = source.total(partial(slopes_by_root, point, root))
        value = point.loss - factor.log_determinant() / 2
        return State(coef, value, point.gradient - gradient / 2, point, factor)

    def _gradient_by_products(self, point: RowPoint, root: FloatArray) -> FloatArray:
        """Of log det(information), where root @ root.T is the covariance."""
        assert self.products is not None
        rows, pairs = self.inner.rows, self.pairs
        probabilities = self.inner.family.probabilities(point.scores)
        variances = self.products.forms(pairs.contrasts(root @ root.T))
        leverages = rows.weighted(pairs.products(probabilities)) * variances
        return rows.design.rmatvec(pairs.log_determinant_slopes(leverages, probabilities))

    def _gradient_by_forms(
        self, point: RowPoint, covariance: FloatArray, span: slice, rows: Rows
    ) -> FloatArray:
        """The same over one chunk of sparse rows, for one logit."""
        return _binary_slopes(point, span, rows, cast(SplitDesign, rows.design).forms(covariance))

    def excess(self, state: State, step: FloatArray) -> float:
        scores = cast(RowPoint, state.point).scores
        return excess_of(self.inner.rows.design.matvec(self.inward(step)), scores)


def excess_of(moves: FloatArray, scores: FloatArray) -> float:
    """The largest move of a score, in units of REACH plus its own size."""
    return float((np.abs(moves) / (REACH + np.abs(scores))).max())


def slopes_by_root(point: RowPoint, root: FloatArray, span: slice, rows: Rows) -> FloatArray:
    """The gradient of log det(information) over one chunk, with no covariance formed.

    With V the covariance of a row's scores and W = diag(p) - pp', the derivative of
    trace(V W) in score a is p_a (u_a - p'u), where u = diag(V) - 2 V p.
    """
    family, (k, p), scores = point.likelihood.family, point.likelihood.shape, point.scores[:, span]
    probabilities = family.probabilities(scores)[list(family.modelled)]
    u = np.empty(scores.shape)
    stacked = root.reshape(k, p, -1).transpose(0, 2, 1).reshape(-1, p)
    for part in blocks(len(rows.y), max(256, 100_000 // len(stacked))):
        sides = rows.design.take(part).matvec(stacked).reshape(k, k * p, -1)
        u[:, part] = np.einsum("amn,amn->an", sides, sides)
        if k > 1:
            mean = np.einsum("amn,an->mn", sides, probabilities[:, part])
            u[:, part] -= 2 * np.einsum("amn,mn->an", sides, mean)
    if k == 1:
        return _binary_slopes(point, span, rows, u)
    centred = u - (probabilities * u).sum(axis=0)
    return rows.design.rmatvec(rows.weighted(probabilities * centred))


def _binary_slopes(point: RowPoint, span: slice, rows: Rows, variances: FloatArray) -> FloatArray:
    """From the variance of each row's score, in a form that keeps its digits where p is near 1."""
    leverages = point.curvature(span) * variances
    return rows.design.rmatvec(leverages * -np.tanh(point.scores[:, span] / 2))
