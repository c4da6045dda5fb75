"""Two ways to minimise the l1-penalised quadratic model of the loss on a working set of columns."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.linalg import block_diag

from oddsmith.engine.design.columns import Columns
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import Factor, Likelihood, Rows
from oddsmith.engine.likelihood.plain import score_movement
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers import coordinate
from oddsmith.engine.solvers.costs import Shape
from oddsmith.engine.solvers.preconditioners import corrected_sample
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array


@dataclass(frozen=True, slots=True, eq=False)
class Local:
    """The loss at some coefficients."""

    loss: float
    gradient: Array
    scores: Any  # None where the rows are in partitions
    point: Any = None

    def movement(self, other: "Local") -> float:
        return (
            score_movement(self.scores, other.scores)
            if self.point is None
            else self.point.movement(other.point)
        )


class CrawlingError(Exception):
    """Sweeps over these columns gain too slowly. Factoring their Hessian will do better."""


class Quadratic(Protocol):
    safety: float  # the factor by which the model may understate the gain that is left
    diagonal: Array  # (k, m), of the Hessian in use

    def at(self, coef: Array) -> Local: ...

    def minimum(
        self, coef: Array, local: Local, penalty: Penalty, slow: bool, enough: float
    ) -> Array:
        """`slow`: the last step disappointed. Gains below `enough` do not matter."""


class GramQuadratic:
    """Forms the Hessian, perhaps from a sample, and keeps it while it serves.

    Sweeps then cost nothing per row, and Cholesky on the support finishes what they leave.
    """

    def __init__(self, likelihood: Likelihood, *, every_step: bool = False) -> None:
        """`every_step`: the exact Hessian each time, for where a pass costs more than it does."""
        self.likelihood, self.every_step = likelihood, every_step
        k, m = likelihood.shape
        self.size = max(likelihood.n_rows // (1 if every_step else 8), 50 * k * m, 20_000)
        self.hessian: Array | None = None
        self.safety, self.diagonal = 2.0, np.ones(likelihood.shape)

    def at(self, coef: Array) -> Local:
        point = self.likelihood.at(coef)
        return Local(point.loss, point.gradient, getattr(point, "scores", None), point)

    def _form(self, local: Local, penalty: Penalty) -> Array:
        likelihood, (k, m) = self.likelihood, self.likelihood.shape
        self.safety = max(2.0, likelihood.n_rows / self.size)
        if self.size < likelihood.n_rows:
            stack = corrected_sample(local.point, Shape.WHOLE, self.size, False, likelihood.n_rows)
            self.size += self.size // 2
        else:
            stack = local.point.hessian()
        hessian = stack[0] if len(stack) == 1 else block_diag(*stack)
        hessian[np.diag_indices(k * m)] += np.tile(penalty.l2, k)
        self.diagonal = hessian.diagonal().reshape(k, m).copy()
        if likelihood.family.symmetric and likelihood.intercept:  # pin the intercepts' sum
            hessian[::m, ::m] += self.diagonal[:, 0].mean() / k
        return hessian

    def minimum(
        self, coef: Array, local: Local, penalty: Penalty, slow: bool, enough: float
    ) -> Array:
        if self.hessian is None or slow or self.every_step:
            self.hessian = self._form(local, penalty)
        hessian, l1 = self.hessian, np.tile(penalty.l1, len(coef))
        new, slope = coef.flatten(), (local.gradient + penalty.l2 * coef).ravel()
        total = 0.0
        for _ in range(200):
            total += coordinate.gram_sweeps(hessian, l1, new, slope, 0.0, 1)
            coordinate.gram_sweeps(hessian, l1, new, slope, 1e-7 * total, 30)
            if self.likelihood.family.symmetric:
                shift = np.tile(penalty.best_shift(new.reshape(coef.shape)), len(coef))
                new -= shift
                slope -= shift * np.tile(penalty.l2, len(coef))
            # Sweeps crawl along collinear columns, so a small gain proves nothing there.
            gained, arrived = _solve_support(hessian, l1, new, slope)
            last = coordinate.gram_sweeps(hessian, l1, new, slope, 0.0, 1)
            total += gained
            if arrived and last <= max(1e-9 * total, 1e-6 * enough):
                break
            if not arrived and gained + last < 1e-5 * enough:
                break
            # Far from the optimum, an inexact step will do.
            if total > 30 * enough and gained + last < 1e-2 * total:
                break
        return new.reshape(coef.shape)


def _solve_support(hessian: Array, l1: Array, coef: Array, slope: Array) -> tuple[float, bool]:
    """Newton steps for the coefficients that are not zero, dropping each that reaches zero.

    Returns the gain, and whether the last step was whole.
    """
    gained = 0.0
    for _ in range(max(4, 2000 // len(coef))):
        progress.tick()
        if not len(free := np.flatnonzero((coef != 0) | (l1 == 0))):
            return gained, True
        gradient = slope[free] + l1[free] * np.sign(coef[free])
        block = hessian[np.ix_(free, free)]
        # The loss is flat along duplicate columns, and along a shift of all classes.
        block[np.diag_indices(len(free))] *= 1 + 1e-14
        step = -Factor.cholesky(block[None]).solve(gradient)
        if not np.isfinite(step).all():
            break
        reach = np.where((step * coef[free] < 0) & (l1[free] > 0), -coef[free] / step, np.inf)
        length = min(1.0, reach.min())
        coef[free] = np.where(reach <= length, 0, coef[free] + length * step)
        slope += length * step @ hessian[free]
        gained -= length * float(gradient @ step)
        if length == 1:
            return gained, True
    return gained, False


class ColumnQuadratic:
    """Sweeps the columns themselves, with Anderson extrapolation (Bertrand and Massias 2021)."""

    safety = 4.0
    _DEPTH = 5

    def __init__(self, rows: Rows, family: Logits, columns: Columns, *, may_give_up: bool) -> None:
        self.may_give_up = may_give_up
        self.rows, self.family, self.columns = rows, family, columns
        self.stored = columns.single, columns.indices, columns.spans
        self.squares: Array | None = None
        self.cycles = 1
        self.diagonal = np.ones((family.n_logits, len(columns.spans)))

    def at(self, coef: Array) -> Local:
        rows, scores = self.rows, self.columns.matvec(coef)
        if rows.offset is not None:
            scores += rows.offset
        losses, residuals = self.family.losses(scores, rows.y)
        gradient = self.columns.rmatvec(rows.weighted(residuals))
        return Local(float(rows.weighted(losses).sum()), gradient, scores)

    def minimum(
        self, coef: Array, local: Local, penalty: Penalty, slow: bool, enough: float
    ) -> Array:
        own, p = self.rows.weighted(self.family.curvature(local.scores)), None
        if self.squares is None or slow:  # these only size the sweeps' moves
            self.squares = self.columns.rmatvec(own, squared=True)
        self.diagonal, number = self.squares + penalty.l2, self.columns.single.dtype
        if self.family.coupled:
            p = self.family.probabilities(local.scores)
            own, p = self.rows.weighted(p), p.astype(number)
        own = np.maximum(own, 1e-30).astype(number)
        fixed = penalty.l1, penalty.l2, local.gradient, self.squares, own, p

        def value(new: Array, products: Array, mean: Array) -> float:
            curvature = np.vdot(products.astype(np.float64) / own - mean, products)
            return float(np.vdot(local.gradient, new - coef) + curvature / 2 + penalty.value(new))

        state = [coef.copy(), np.zeros_like(own), np.zeros_like(own[0])]
        # Column by column, so that one column serves all the classes while it is in cache.
        everything = np.arange(coef.size).reshape(coef.shape).T.ravel()
        total = 0.0
        for cycle in range(300):
            progress.tick()
            gained = coordinate.column_sweep(*self.stored, everything, *fixed, *state)
            total += gained
            # The more cycles a problem has needed, the less one sweep says of the gain that is left.
            self.cycles = max(self.cycles, cycle)
            self.safety = max(4.0, self.cycles - 16.0) if cycle < 299 else 1e6
            if cycle == 60 and self.may_give_up:
                raise CrawlingError
            if gained <= max(1e-3 * total / max(cycle, 1), 1e-2 * enough / self.cycles**2):
                break
            active = everything[(state[0] != 0).ravel()[everything]]
            trail = [[part.copy() for part in state]]
            for _ in range(self._DEPTH):
                total += coordinate.column_sweep(*self.stored, active, *fixed, *state)
                trail.append([part.copy() for part in state])
            guess = _extrapolated(trail, self.diagonal)
            if value(*guess) < value(*state):
                state = guess
        return state[0] - penalty.best_shift(state[0]) if self.family.symmetric else state[0]


def _extrapolated(trail: list[list[Array]], diagonal: Array) -> list[Array]:
    """The mix of the latest iterates whose changes come nearest to cancelling."""
    changes = np.diff([(state[0] * np.sqrt(diagonal)).ravel() for state in trail], axis=0)
    gram = changes @ changes.T
    if not 0 < gram.trace() < np.inf:
        return trail[-1]
    mix = np.linalg.solve(gram / gram.trace() + 1e-12 * np.eye(len(gram)), np.ones(len(gram)))
    mix /= mix.sum()
    return [
        (mix @ np.reshape(parts, (len(mix), -1))).reshape(parts[0].shape).astype(parts[0].dtype)
        for parts in zip(*trail[1:], strict=True)
    ]
