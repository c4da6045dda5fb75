"""Prove separation from sums over partitions or on a device, where no linear program can see the rows.

A runaway fit's last step nearly points along a direction of separation. The constraints that it
leaves almost unchanged must stay exactly so, which a projection arranges. The result is then checked
on every row.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.storage import InMemoryLikelihood, uncentred
from oddsmith.engine.identification import Separated
from oddsmith.engine.likelihood import RowLikelihood, Rows
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, Solution, State, Stop
from oddsmith.engine.solvers.convergence import MOST_MOVE, allowed_decrement
from oddsmith.engine.solvers.newton import newton
from oddsmith.engine.sources.likelihood import PartitionedLikelihood
from oddsmith.runtime.arrays import Array, FloatArray

STILL = 1e-3  # a margin, as a share of the step, that is not clearly widened


class Margins(Protocol):
    """Sums over the constraints of the whole model or, in one-vs-rest, of one `logit`."""

    def still(self, logit: int | None, step: FloatArray) -> FloatArray:
        """The Gram matrix of those that the step does not clearly widen."""

    def extremes(self, logit: int | None, direction: FloatArray) -> FloatArray:
        """The greatest gain, and the greatest harm."""


@dataclass(frozen=True, slots=True, eq=False)
class PartitionedMargins:
    likelihood: PartitionedLikelihood

    def still(self, logit: int | None, step: FloatArray) -> FloatArray:
        return self.likelihood.total(partial(_still, logit, self.likelihood.scale, step))

    def extremes(self, logit: int | None, direction: FloatArray) -> FloatArray:
        work = partial(_extremes, logit, self.likelihood.scale, direction)
        return self.likelihood.total(work, np.maximum)


def _margins(
    logit: int | None, size: FloatArray, direction: FloatArray, part: InMemoryLikelihood
) -> tuple[Rows, Logits, FloatArray, FloatArray]:
    """The rows and logits whose separation is in question, their margins (K, n) and lengths (n,).

    A margin is how far a row's own class gains on another, over the row's length.
    """
    family = Logits.against(0, 2)
    if not isinstance(part, RowLikelihood):
        rows, _ = part.family.inequalities(part.rows, direction)
    elif logit is None:
        rows, family = part.rows, part.family
    else:
        rows = part.rows.one_against_rest(logit)
    lengths = np.sqrt(np.maximum(rows.design.row_squares(size), 1e-300))
    scores = family.class_scores(rows.design.matvec(direction))
    return rows, family, (scores[rows.y, np.arange(len(rows.y))] - scores) / lengths, lengths


def _still(logit: int | None, size: Array, step: Array, part: InMemoryLikelihood) -> Array:
    rows, family, margins, lengths = _margins(logit, size, step, part)
    still, pairs = margins < STILL * np.abs(step * size).max(), ClassPairs(family)
    a, b = pairs.first, pairs.second
    held = ((rows.y == a[:, None]) & still[b]) | ((rows.y == b[:, None]) & still[a])
    grams = np.stack([rows.design.gram(chosen / lengths**2) for chosen in held])
    return pairs.assemble(grams / np.outer(size, size))


def _extremes(logit: int | None, size: Array, direction: Array, part: InMemoryLikelihood) -> Array:
    _, _, margins, _ = _margins(logit, size, direction, part)
    return np.array([margins.max(), -margins.min()])


def separated_columns(likelihood: Any, margins: Margins, solution: Solution) -> tuple[int, ...]:
    """The parameters that move along a proven direction of separation; none if there is no proof."""
    size, noise = likelihood.scale, 10 * likelihood.epsilon
    for logit in range(len(solution.coef)) if likelihood.family.one_vs_rest else [None]:
        own = slice(None) if logit is None else slice(logit, logit + 1)
        candidates = [solution.coef[own]]
        if solution.step is not None:
            step = solution.step[own]
            values, vectors = np.linalg.eigh(margins.still(logit, step))
            free = vectors[:, values <= max(1e-13, noise) * values[-1]]
            candidates.append((free @ (free.T @ (step * size).ravel())).reshape(step.shape) / size)
        for direction in filter(np.any, reversed(candidates)):
            reach = np.abs(direction * size).max(axis=0)
            most, (gain, harm) = reach.max(), margins.extremes(logit, direction)
            if gain > max(1e-5, 1e3 * noise) * most and harm <= max(1e-10, noise) * most:
                if likelihood.intercept:  # back to the user's origin
                    reach[0] = np.abs(uncentred(direction, likelihood.design)[:, 0]).max()
                return tuple(np.flatnonzero(reach > max(1e-6, 100 * noise) * most).tolist())
    return ()


def newton_or_separation(
    likelihood: Any, margins: Margins, start: FloatArray | None, max_steps: int, tolerance: float
) -> tuple[Solution, Separated | None]:
    """A few Newton steps at a time, so that a runaway fit is examined before rounding sets in."""
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    state = objective.start(start)
    history = [state.value]
    while True:
        solution = newton(objective, state, max_steps=5, tolerance=tolerance).after(history)
        state, history = solution.state, solution.history
        sound = solution.converged and solution.well_conditioned and likelihood.epsilon < 1e-10
        suspect = not sound and state.point.largest_score > thresholds.RUNAWAY_SCORE
        if suspect and (moving := separated_columns(likelihood, margins, solution)):
            return solution, Separated(moving, rows=np.empty(0, dtype=bool), complete=False)
        if likelihood.epsilon > 1e-10 and (last := _within_rounding(objective, state)):
            return replace(solution, coef=last.coef, state=last, stop=Stop.CONVERGED), None
        if solution.stop is not Stop.ITERATION_LIMIT or len(history) > max_steps:
            return solution, None


def _within_rounding(objective: Objective, state: State) -> State | None:
    """In single precision steps never vanish, and a line search cannot see the last of them. So take
    a few in full, and return the first point that meets the rule of convergence, which proves overlap.
    """
    for _ in range(3):
        step = objective.factor(state.point).solve(state.gradient)
        if not np.vdot(state.gradient, step) <= allowed_decrement(state.value):
            return None
        before, state = state, objective.at(state.coef - step)
        if state.point.movement(before.point) <= MOST_MOVE:
            return before
    return None
