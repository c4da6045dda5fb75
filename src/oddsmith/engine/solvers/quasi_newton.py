"""L-BFGS from a sampled Hessian: few passes over the rows, whatever the scale of the columns.

It starts from the richest preconditioner that a few passes would pay for, and moves to a richer one
when the passes that seem to remain would pay for that.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.likelihood import Point
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, Solution, State, Stop, line_search
from oddsmith.engine.solvers.costs import Costs, Shape
from oddsmith.engine.solvers.memory import Memory
from oddsmith.engine.solvers.preconditioners import Preconditioner, Preconditioners
from oddsmith.runtime.arrays import Array

FIRST_BUDGET = 4.0  # passes, for the first preconditioner
SHARE = 0.5  # of the passes that seem to remain, for a later one


@dataclass(frozen=True, slots=True)
class Plan:
    shapes: tuple[Shape, ...]  # that may be used, from the least
    max_passes: int
    strictness: float = 1.0  # multiplies the distance allowed
    most_rows: int | None = None  # behind the first Hessian, where only so many are at hand
    # A diagonal cannot see nearly collinear columns. Unless it is trusted, a fit that uses one ends
    # only on the bound that the ridge gives.
    trusts_diagonal: bool = True
    gives_up: bool = False  # as soon as it foresees more than `max_passes`


def allowed_decrement(value: float, n_coefficients: int, strictness: float) -> float:
    """The largest g' H^-1 g at which to stop: twice the gap, and the squared distance in
    standard errors. Among thousands of coefficients, no one bears all of that distance.
    """
    distance = thresholds.STANDARD_ERRORS**2 * max(1, n_coefficients / 500)
    return max(strictness**2 * min(distance, 2 * thresholds.RELATIVE_GAP * value), 1e-22 * value)


def quasi_newton(
    objective: Objective, state: State, plan: Plan, guides: Preconditioners, *, warm: bool
) -> Solution:
    """The gradient, the diagonal and so the decision to stop all come from every row."""
    likelihood, penalty, costs = (
        objective.likelihood,
        objective.penalty,
        Costs(objective.likelihood),
    )
    # Where the coefficients outnumber the stored values, each remembered step costs like a pass.
    depth = 5 if 100 * state.coef.size > costs.one_pass else 20
    history, memory = [state.value], Memory(depth, single=likelihood.epsilon > 1e-10)
    shape, size = _affordable(plan, costs, FIRST_BUDGET)
    size = min(size, plan.most_rows or size)
    guide = guides.reused(objective, state.point) or guides.build(
        objective, state.point, shape, size
    )
    built, due, before = 0, 6 if warm else 2, math.inf
    stop, step = Stop.ITERATION_LIMIT, None
    for done in range(plan.max_passes + 1):
        rescale = guide.partial or not (built or warm)
        step = memory.step(state.gradient, guide.solve, rescale=rescale)
        decrement = -float(np.vdot(state.gradient, step))
        allowed = allowed_decrement(state.value, step.size, plan.strictness)
        if done == built and _lost_in_rounding(objective, guide, allowed):
            stop = Stop.STALLED
            break
        near = decrement * guide.safety <= allowed and done > built
        if guide.partial:  # slow progress shows that the decrement understates what is left
            lately = history[-1 - done // 8] - state.value
            near = near and max(lately, decrement * done / 3) <= max(allowed, 1e-14 * state.value)
            near = near and (plan.trusts_diagonal or guide.shape is not Shape.DIAGONAL)
        proved = (
            guide.partial
            and decrement <= allowed
            and _ridge_bound(objective, state, guide) <= allowed
        )
        if proved or (
            near and not guide.singular and not drifted(state.point, penalty, guide.diagonal)
        ):
            return Solution(state.coef + step, Stop.CONVERGED, state, history, step=step)
        if done == plan.max_passes:
            break
        if near or guide.singular or done >= due:
            left = _passes_left(history, decrement * guide.safety / allowed)
            if (guide.singular and size >= likelihood.n_rows) or (
                plan.gives_up and left > plan.max_passes
            ):
                stop = Stop.STALLED
                break
            shape, rows = _affordable(plan, costs, SHARE * min(left, 4 * done + 6))
            if near or guide.singular or shape >= guide.shape or guide.shape <= Shape.SHARED:
                if shape < guide.shape:
                    shape, rows = guide.shape, size
                size = min(likelihood.n_rows, max(rows, 4 * size * guide.singular))
                guide, built = guides.build(objective, state.point, shape, size), done
                if not guide.partial or near:  # the new matrix knows more than the old steps
                    memory.pairs.clear()
                step = memory.step(state.gradient, guide.solve, rescale=guide.partial)
            due = 2 * done + 2
        may_end = not guide.partial and decrement**2 / before * guide.safety <= 10 * allowed
        evaluate = partial(objective.at, curved=done + 1 >= due or may_end)
        trial = line_search(evaluate, state, step, epsilon=likelihood.epsilon)
        if trial is None:
            at_rounding = abs(np.vdot(state.gradient, step)) <= 1e-15 * state.value
            stop = Stop.CONVERGED if at_rounding and not guide.singular else Stop.STALLED
            break
        memory.record(state, trial)
        state, before = trial, decrement or math.inf
        history.append(state.value)
    return Solution(state.coef, stop, state, history, step=step)


def _affordable(plan: Plan, costs: Costs, budget: float) -> tuple[Shape, int]:
    """The richest shape that so many passes pay for, or else the least; and its sample's rows."""
    for shape in reversed(plan.shapes):
        rows = costs.rows(shape, budget / 3)
        if costs.passes(shape, rows) <= budget:
            break
    return shape, rows


def _passes_left(history: list[float], excess: float) -> float:
    """To shrink the decrement by the factor `excess`, at the rate of the later steps so far."""
    steps = (len(history) - 1) // 2
    if steps == 0 or not excess > 1:
        return 1.0
    earlier, latest = history[-2 - steps] - history[-1 - steps], history[-2] - history[-1]
    rate = math.log(earlier / latest) / steps if earlier > latest > 0 else 0.0
    return math.log(excess) / max(rate, 1 / len(history))


def _ridge_bound(objective: Objective, state: State, guide: Preconditioner) -> float:
    """At least g' H^-1 g, since every slope has at least the ridge's curvature."""
    gradient, least = state.gradient, objective.penalty.l2
    if objective.likelihood.intercept:
        if guide.means is None:
            return math.inf
        of_intercepts = float((gradient[:, 0] ** 2 / guide.diagonal[:, 0]).sum())
        centred = (gradient - gradient[:, :1] * guide.means)[:, 1:]
        return guide.safety * of_intercepts + float(np.vdot(centred / least[1:], centred))
    return float(np.vdot(gradient / least, gradient))


def _lost_in_rounding(objective: Objective, guide: Preconditioner, allowed: float) -> bool:
    """Whether single precision could hide the distance that is left.

    It blurs each gradient by a few epsilon times the root of its diagonal.
    """
    likelihood, slopes = objective.likelihood, slice(int(objective.likelihood.intercept), None)
    if likelihood.epsilon < 1e-10:
        return False
    by_ridge = (guide.diagonal.sum(axis=0)[slopes] / objective.penalty.l2[slopes]).sum()
    by_floor = guide.diagonal.size / guide.floor if guide.floor else math.inf
    return not (5 * likelihood.epsilon) ** 2 * np.fmin(by_ridge, by_floor) <= allowed / 20


def drifted(point: Point, penalty: Penalty, then: Array) -> bool:
    """Whether some column's curvature has halved, so that the Hessian in use overstates it."""
    return bool((point.diagonal() + penalty.l2 < then / 2).any())
