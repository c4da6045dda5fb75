"""Cheap stand-ins for the Hessian. They change how soon a fit ends, never where."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from oddsmith.engine.likelihood import Factor, Point
from oddsmith.engine.solvers.base import Objective
from oddsmith.engine.solvers.memory import Solve
from oddsmith.runtime.arrays import Array


class Shape(Enum):
    """How much of the Hessian is kept."""

    WHOLE = auto()
    BLOCKS = auto()  # each logit's own
    DIAGONAL = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Preconditioner:
    solve: Solve
    diagonal: Array  # the exact one, where this was built
    safety: float  # the factor by which g' solve(g) may understate g' H^-1 g
    rescale: bool  # whether its overall size is only a guess
    singular: bool = False


def build(
    objective: Objective, point: Point, shape: Shape, size: int, single: bool
) -> Preconditioner:
    likelihood = objective.likelihood
    diagonal = point.diagonal() + objective.penalty.l2
    singular = False
    if shape is Shape.DIAGONAL:
        solve = _centred_diagonal(point, diagonal, likelihood.intercept)
    else:
        factor = _sampled(objective, point, shape, size, single)
        if single and factor.floor < 1e-5:  # too fine for single precision
            factor = _sampled(objective, point, shape, size, single=False)
        solve, singular = factor.solve, factor.floor < 1e-13
    partial = shape is Shape.DIAGONAL or (shape is Shape.BLOCKS and likelihood.family.coupled)
    if partial and likelihood.family.symmetric:
        solve = _across_classes(solve)
    # A sample's own curvature is part of the whole, so scaling it up by n / size can overstate
    # the Hessian by that factor and no more.
    safety = 8.0 if partial else max(2.0, likelihood.n_rows / size)
    return Preconditioner(solve, diagonal, safety, partial, singular)


def _sampled(objective: Objective, point: Point, shape: Shape, size: int, single: bool) -> Factor:
    return Factor.cholesky(objective.penalised(corrected_sample(point, shape, size, single)))


def corrected_sample(point: Point, shape: Shape, size: int, single: bool) -> Array:
    """A sample misses rare columns and outliers, or overcounts them. The diagonal shows which."""
    hessian = point.sampled_hessian(size, whole=shape is Shape.WHOLE, single=single)
    seen = np.einsum("bii->bi", hessian)
    exact = point.diagonal().reshape(seen.shape)
    # Columns that are about right stay as they are: a nudge would spoil their correlations.
    shrink = np.where(seen > 1.5 * exact, np.sqrt(exact / seen), 1.0)
    if (shrink < 1).any():
        hessian *= shrink[:, :, None]
        hessian *= shrink[:, None, :]
    np.copyto(seen, exact, where=exact > 1.5 * seen)
    return hessian


def _centred_diagonal(point: Point, diagonal: Array, intercept: bool) -> Solve:
    """The diagonal after centring each column on its curvature-weighted mean.

    The centring is applied to coefficients, so that sparse rows stay sparse.
    """
    diagonal = np.maximum(diagonal, 1e-300)
    if not intercept:
        return lambda gradient: gradient / diagonal
    means = point.intercept_row() / diagonal[:, :1]
    means[:, 0] = 0
    inverse = 1 / np.maximum(diagonal - diagonal[:, :1] * means**2, 1e-12 * diagonal)

    def solve(gradient: Array) -> Array:
        result = (gradient - gradient[:, :1] * means) * inverse
        result[:, 0] -= np.einsum("kp,kp->k", result, means)
        return result

    return solve


def _across_classes(solve: Solve) -> Solve:
    """Keep steps summing to zero over the classes, as the symmetric optimum does."""

    def centred(gradient: Array) -> Array:
        result = solve(gradient - gradient.mean(axis=0))
        return result - result.mean(axis=0)

    return centred
