"""The minimum of a mixed model's loss, free or under constraints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from oddsmith.engine.likelihood import Factor
from oddsmith.engine.mixed.likelihood import Marginal
from oddsmith.engine.solvers.base import State
from oddsmith.engine.solvers.constrained import Refit, Slice, Surface
from oddsmith.runtime.arrays import FloatArray

# The gradient is zero wherever a column of U is, even if that is a maximum. So a search never starts
# from a diagonal below the first of these, but from the second.
STUCK, LIFTED = 1e-3, 0.1

# Of differences of the gradient: the steps in standard errors, and the nanoseconds up to which
# they are taken to both sides.
ONE_SIDED, TWO_SIDED, TWO_SIDED_WORK = 1e-4, 1e-3, 3e7

Enough = Callable[[State], float]


@dataclass(frozen=True, slots=True, eq=False)
class MixedObjective:
    """The loss plus sum(ridge * coef^2) / 2."""

    likelihood: Marginal
    ridge: FloatArray | float = 0.0

    def at(self, coef: FloatArray) -> State:
        point, pull = self.likelihood.at(coef), self.ridge * coef
        value = point.loss + float(np.vdot(pull, coef)) / 2
        return State(coef, value, point.gradient + pull, cast(Any, point))

    def rough_factor(self, state: State) -> Factor:
        hessian = self.likelihood.rough_hessian(cast(Any, state.point).coef)
        return Factor.cholesky((hessian + self.ridge * np.eye(len(hessian)))[None])

    def curvature(self, state: State, axes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Directions F, and the exact Hessian along them, F' H F, which is then diagonal.

        It comes from differences of the exact gradient, along `axes` of about a standard error.
        """
        both_sides = self.likelihood.integral.work * len(axes) < TWO_SIDED_WORK
        step = TWO_SIDED if both_sides else ONE_SIDED
        changes = []
        for axis in axes.T:
            back = self.at(state.coef - step * axis) if both_sides else state
            changes.append(self.at(state.coef + step * axis).gradient[0] - back.gradient[0])
        hessian = np.array(changes) @ axes / (step * (1 + both_sides))
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return axes @ vectors, values

    def lifted(self, coef: FloatArray) -> FloatArray:
        root = self.likelihood.root_of(coef)
        if not (stuck := np.flatnonzero(np.abs(root.diagonal()) < STUCK)).size:
            return coef
        root[stuck, stuck] = LIFTED
        return self.likelihood.with_root(coef, root)


def descend(
    at: Callable[[FloatArray], State],
    factor_at: Callable[[State], Factor],
    state: State,
    factor: Factor,
    decrement: float,
) -> State | None:
    """L-BFGS from `state`, whose rough Hessian has that `factor`. None if it fails."""
    nothing = np.empty((0, state.coef.size))
    surface = Surface(at, factor_at, state, factor)
    found = surface.settle(state, nothing, Slice(factor, nothing), lambda _: decrement)
    return found and found[0]


@dataclass(frozen=True, slots=True, eq=False)
class MixedSurface(Surface):
    """Each refit has modes of its own, so its result does not depend on what ran before it."""

    objective: MixedObjective

    @classmethod
    def about(cls, likelihood: Marginal, coef: FloatArray, root: FloatArray) -> "MixedSurface":
        """From the minimum, and the triangular root of the covariance there."""
        objective = MixedObjective(likelihood)
        factor = Factor.from_root(np.linalg.inv(root)[None])
        return cls(objective.at, objective.rough_factor, objective.at(coef), factor, objective)

    def _own(self) -> "MixedSurface":
        own = MixedObjective(self.objective.likelihood.branch())
        return MixedSurface(own.at, own.rough_factor, self.best, self.factor, own)

    def refit(self, normals: FloatArray, start: FloatArray | None = None) -> Refit:
        return Surface.refit(self._own(), normals, start)

    def limit(self, normal: FloatArray, z: float, start: FloatArray | None = None) -> FloatArray:
        return Surface.limit(self._own(), normal, z, start)

    def settle(
        self, state: State, normals: FloatArray, plane: Slice, enough: Enough
    ) -> tuple[State, Slice, FloatArray] | None:
        if (lifted := self.objective.lifted(state.coef)) is not state.coef:
            state = self.at(lifted)
        return Surface.settle(self, state, normals, plane, enough)
