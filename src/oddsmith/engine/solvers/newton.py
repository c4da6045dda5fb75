"""Newton's method on the exact Hessian."""

from dataclasses import replace

import numpy as np

from oddsmith.engine.solvers.base import Objective, Solution, State, Stop, line_search
from oddsmith.runtime.arrays import FloatArray


def newton(
    objective: Objective, state: State, max_steps: int = 200, tolerance: float = 1e-7
) -> Solution:
    """Step by -H^-1 g, with a line search, until no row's score moves by more than `tolerance`.

    A rule on the fall of the objective stops too soon: one extreme row can hold all the curvature
    of a column, and hide the distance that is left.
    """
    history = [state.value]
    stop, moved, step, factor = Stop.ITERATION_LIMIT, np.inf, None, None
    for _ in range(max_steps):
        factor = objective.factor(state.point)
        step = -factor.solve(state.gradient)
        trial = line_search(objective.at, state, step, 4, objective.likelihood.epsilon)
        shortened = trial is None or not np.array_equal(trial.coef, state.coef + step)
        full = objective.at(state.coef + step) if shortened and _tiny(state, step) else None
        if (reached := full or trial) is not None:
            before, moved = moved, reached.point.movement(state.point)
            # Steps that have stopped shrinking are rounding error.
            settled = moved <= tolerance or before / 2 < moved < 1e-4
            if settled and (full is not None or not shortened):
                state, stop = reached, Stop.CONVERGED
                history.append(state.value)
                break
        if trial is None:
            stop = Stop.STALLED
            break
        state = trial
        history.append(state.value)
    return Solution(state.coef, stop, state, history, factor, step)


def _tiny(state: State, step: FloatArray) -> bool:
    """Whether the step promises less than the objective can show."""
    return abs(float(np.vdot(state.gradient, step))) <= 1e-10 * abs(state.value)


def with_final_factor(objective: Objective, solution: Solution) -> Solution:
    """With the Hessian's factor taken at the estimate itself, and not one step before it."""
    if not solution.converged:
        return solution
    return replace(solution, factor=objective.factor(solution.state.point))
