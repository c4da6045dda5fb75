"""The L-BFGS correction of an approximate Hessian (Nocedal and Wright, algorithm 7.4)."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas

from oddsmith.engine.solvers.base import State
from oddsmith.runtime.arrays import FloatArray

Solve = Callable[[FloatArray], FloatArray]


class Memory:
    """The latest steps, with the change of gradient that each made. They are kept flat."""

    def __init__(self, size: int, *, single: bool = False) -> None:
        self.dtype: Any = np.float32 if single else np.float64
        self.dot, self.add = (blas.sdot, blas.saxpy) if single else (blas.ddot, blas.daxpy)
        self.pairs: deque[tuple[FloatArray, FloatArray, float]] = deque(maxlen=size)

    def record(self, before: State, after: State) -> None:
        """Keep s and y, the step and the change of gradient, if the curvature s'y is positive."""
        step = (after.coef - before.coef).ravel().astype(self.dtype, copy=False)
        change = (after.gradient - before.gradient).ravel().astype(self.dtype, copy=False)
        if (curvature := self.dot(step, change)) > 0:
            self.pairs.append((step, change, curvature))

    def step(self, gradient: FloatArray, solve: Solve, *, rescale: bool = False) -> FloatArray:
        """-H^-1 g, where `solve` applies the inverse of the starting matrix.

        `rescale` first sizes that matrix to the latest step, for one that is only roughly right.
        """
        dot, add, shape, size = self.dot, self.add, gradient.shape, gradient.size
        result = np.negative(gradient, dtype=self.dtype).ravel()
        amounts = []
        for step, change, curvature in reversed(self.pairs):
            amounts.append(dot(step, result) / curvature)
            add(change, result, size, -amounts[-1])  # in place
        result = solve(result.reshape(shape)).ravel().astype(self.dtype, copy=False)
        if rescale and self.pairs:
            _, change, curvature = self.pairs[-1]
            result *= curvature / max(dot(change, solve(change.reshape(shape)).ravel()), 1e-300)
        for step, change, curvature in self.pairs:
            add(step, result, size, amounts.pop() - dot(change, result) / curvature)
        return result.reshape(shape).astype(np.float64, copy=False)
