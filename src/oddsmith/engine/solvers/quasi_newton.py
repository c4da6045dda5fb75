"""L-BFGS from a sampled Hessian: few passes over the rows, whatever the scale of the columns."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.likelihood import Factor, Point
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers import preconditioners
from oddsmith.engine.solvers.base import Objective, Solution, State, Stop, line_search
from oddsmith.engine.solvers.memory import Memory
from oddsmith.engine.solvers.preconditioners import Shape
from oddsmith.runtime.arrays import Array


@dataclass(frozen=True, slots=True)
class Plan:
    shape: Shape
    sample: int  # rows behind the first Hessian
    single: bool  # whether single precision may be tried for it
    max_passes: int
    strictness: float = 1.0  # multiplies the distance allowed


def allowed_decrement(value: float, n_coefficients: int, strictness: float) -> float:
    """The largest g' H^-1 g at which to stop: twice the gap, and the squared distance in
    standard errors. Among thousands of coefficients, no one bears all of that distance.
    """
    distance = thresholds.STANDARD_ERRORS**2 * max(1, n_coefficients / 500)
    return max(strictness**2 * min(distance, 2 * thresholds.RELATIVE_GAP * value), 1e-22 * value)


def quasi_newton(objective: Objective, state: State, plan: Plan, *, warm: bool) -> Solution:
    """The gradient, the diagonal and so the decision to stop all come from every row."""
    likelihood, penalty = objective.likelihood, objective.penalty
    history, memory = [state.value], Memory(10 if plan.shape is Shape.DIAGONAL else 30)
    size, built, due = plan.sample, 0, 6 if warm else 2
    guide = preconditioners.build(objective, state.point, plan.shape, size, plan.single)
    stop, step = Stop.ITERATION_LIMIT, None
    for done in range(plan.max_passes + 1):
        step = memory.step(state.gradient, guide.solve, rescale=guide.rescale)
        decrement = -float(np.vdot(state.gradient, step))
        allowed = allowed_decrement(state.value, step.size, plan.strictness)
        near = decrement * guide.safety <= allowed and done > built
        if guide.rescale:  # slow progress shows that the decrement understates what is left
            lately = history[-1 - done // 8] - state.value
            near = near and max(lately, decrement * done / 3) <= max(allowed, 1e-14 * state.value)
        if near and not guide.singular and not drifted(state.point, penalty, guide.diagonal):
            return Solution(state.coef + step, Stop.CONVERGED, state, history, step=step)
        if done == plan.max_passes:
            break
        if near or guide.singular or done >= due:
            if guide.singular and size >= likelihood.n_rows:
                stop = Stop.STALLED
                break
            size = _next_size(objective, size, done - built, guide.singular)
            guide = preconditioners.build(objective, state.point, plan.shape, size, plan.single)
            built, due = done, 2 * done + 2
            if not guide.rescale or near:  # the new matrix knows more than the old steps
                memory.pairs.clear()
            step = memory.step(state.gradient, guide.solve, rescale=guide.rescale)
        trial = line_search(objective.at, state, step)
        if trial is None:
            at_rounding = abs(np.vdot(state.gradient, step)) <= 1e-15 * state.value
            stop = Stop.CONVERGED if at_rounding and not guide.singular else Stop.STALLED
            break
        memory.record(state, trial)
        state = trial
        history.append(state.value)
    return Solution(state.coef, stop, state, history, step=step)


def drifted(point: Point, penalty: Penalty, then: Array) -> bool:
    """Whether some column's curvature has halved, so that the Hessian in use overstates it."""
    return bool(np.any(point.diagonal() + penalty.l2 < then / 2))


def _next_size(objective: Objective, size: int, passes: int, singular: bool) -> int:
    """Spend on the next Hessian about a third of what the passes since the last one cost."""
    likelihood = objective.likelihood
    k, n = likelihood.shape[0], likelihood.n_rows
    affordable = int(12 * passes * n / (likelihood.cells / n * k**0.5))
    return min(n, max(4 * size if singular else size, affordable))


def pilot(objective: Objective, size: int) -> Array:
    """A start from a few Newton steps on a sample. A light ridge guards against its separation."""
    likelihood = objective.likelihood
    sample = likelihood.sample(size)
    coef = likelihood.null_coef()
    ridge = sample.at(coef).diagonal().mean(axis=0) / size
    ridge[0] *= not likelihood.intercept
    small = Objective(sample, Penalty(objective.penalty.l1, objective.penalty.l2 + ridge))
    state = small.at(coef)
    noise = coef.size * state.value / size  # about the squared error that sampling leaves anyway
    for _ in range(10):
        if not state.finite:
            break
        hessian = state.point.sampled_hessian(30 * coef.size, whole=True, single=False)
        step = -Factor.cholesky(small.penalised(hessian)).solve(state.gradient)
        if -float(np.vdot(state.gradient, step)) < noise:
            return state.coef + step
        state = line_search(small.at, state, step, longest=2) or state
    return state.coef
