"""Firth's estimate: the maximum of log-likelihood + log det(information) / 2 (Firth 1993)."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from oddsmith import threads
from oddsmith.arrays import Array, blocks
from oddsmith.likelihood import Factor, RowLikelihood, RowPoint
from oddsmith.likelihood.plain import Chunk
from oddsmith.penalties import Penalty
from oddsmith.solvers.base import Objective, Solution, State, Stop, line_search
from oddsmith.solvers.memory import Memory


@dataclass(frozen=True, slots=True, eq=False)
class FirthObjective:
    """For a binary or baseline-softmax likelihood whose design has full rank."""

    likelihood: RowLikelihood

    def at(self, coef: Array) -> State:
        point = self.likelihood.at(coef)
        factor = Objective(self.likelihood, Penalty.none(coef.shape[1])).factor(point)
        if not factor.floor > 1e-30:
            return State(coef, np.inf, point.gradient, point)
        root = factor.inverse_root()[0].reshape(*coef.shape, coef.size)
        pull = threads.total(lambda chunk: self._pull(point, root, chunk), self.likelihood.chunks)
        value = point.loss - factor.log_determinant() / 2
        return State(coef, value, point.gradient - pull / 2, point, factor)

    def _pull(self, point: RowPoint, root: Array, chunk: Chunk) -> Array:
        """The gradient of log det(information).

        With V the covariance of a row's scores and W = diag(p) - pp', the derivative of
        trace(V W) in score a is p_a (u_a - p'u), where u = diag(V) - 2 V p.
        """
        span, rows = chunk
        family, (k, _, width) = self.likelihood.family, root.shape
        chance = family.probabilities(point.scores[:, span])[list(family.modelled)]
        u = np.empty_like(chance)
        stacked = root.transpose(0, 2, 1).reshape(k * width, -1)
        for part in blocks(len(rows.y), max(256, 100_000 // len(stacked))):
            sides = rows.design.take(part).matvec(stacked).reshape(k, width, -1)
            u[:, part] = np.einsum("amn,amn->an", sides, sides)
            if k > 1:
                mean = np.einsum("amn,an->mn", sides, chance[:, part])
                u[:, part] -= 2 * np.einsum("amn,mn->an", sides, mean)
        if k == 1:  # the same, in a form that keeps its digits where p is near 1
            scores = point.scores[:, span]
            return rows.design.rmatvec(point.curvature(span) * u * -np.tanh(scores / 2))
        return rows.design.rmatvec(rows.weighted(chance * (u - (chance * u).sum(axis=0))))


def firth(likelihood: RowLikelihood, max_steps: int = 1000) -> Solution:
    """Fisher scoring with an L-BFGS correction for the curvature of the penalty.

    The objective can have several minima. The start is always the model with intercepts alone.
    """
    objective = FirthObjective(likelihood)
    state = objective.at(likelihood.null_coef())
    history, memory, stop = [state.value], Memory(8), Stop.STALLED
    best, idle = np.inf, 0  # steps that gain nothing, near the end, have met rounding error
    while state.finite:
        solve = cast(Factor, state.factor).solve
        decrement = float(np.vdot(state.gradient, solve(state.gradient)))
        # Rounding in the gradient grows with the condition number.
        rounding = min(1e-6, 1e-24 / cast(Factor, state.factor).floor)
        near = decrement < max(1e-12, 1e-18 * abs(state.value), rounding)
        best, idle = (decrement, 0) if decrement < best else (best, idle + near)
        trial = None
        if decrement > 1e-20 and idle < 10 and len(history) <= max_steps:
            step = memory.step(state.gradient, solve)
            trial = line_search(objective.at, state, step)
        if trial is None and memory.pairs and not near:
            memory.pairs.clear()
            continue
        # Far from the optimum the information changes faster than old steps can describe.
        moved = np.inf if trial is None else trial.point.movement(state.point)
        if trial is None or moved < 1e-11:
            stop = Stop.CONVERGED if near else Stop.STALLED
            break
        if moved > 1:
            memory.pairs.clear()
        else:
            memory.record(state, trial)
        state = trial
        history.append(state.value)
    return Solution(state.coef, stop, state, history, state.factor)
