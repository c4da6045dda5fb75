"""The L-BFGS correction of an approximate Hessian (Nocedal and Wright, algorithm 7.4)."""

from collections import deque
from collections.abc import Callable

import numpy as np

from oddsmith.engine.solvers.base import State
from oddsmith.runtime.arrays import FloatArray

Solve = Callable[[FloatArray], FloatArray]


class Memory:
    """The latest steps, with the change of gradient that each made."""

    def __init__(self, size: int) -> None:
        self.pairs: deque[tuple[FloatArray, FloatArray, float]] = deque(maxlen=size)

    def record(self, before: State, after: State) -> None:
        """Keep s and y, the step and the change of gradient, if the curvature s'y is positive."""
        step, change = after.coef - before.coef, after.gradient - before.gradient
        curvature = float(np.vdot(step, change))
        if curvature > 0:
            self.pairs.append((step, change, curvature))

    def step(self, gradient: FloatArray, solve: Solve, *, rescale: bool = False) -> FloatArray:
        """-H^-1 g, where `solve` applies the inverse of the starting matrix.

        `rescale` first sizes that matrix to the latest step, for one that is only roughly right.
        """
        result = -gradient
        amounts = []
        for step, change, curvature in reversed(self.pairs):
            amounts.append(np.vdot(step, result) / curvature)
            result -= amounts[-1] * change
        result = solve(result)
        if rescale and self.pairs:
            _, change, curvature = self.pairs[-1]
            result *= curvature / np.vdot(change, solve(change))
        for (step, change, curvature), amount in zip(self.pairs, reversed(amounts), strict=True):
            result += (amount - np.vdot(change, result) / curvature) * step
        return result
