"""Laplace's approximation at the exact modes, and its exact gradient (Skaug and Fournier 2006)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from oddsmith.engine.likelihood import Factor
from oddsmith.engine.mixed import kernels
from oddsmith.engine.mixed.integral import Integral, Integrated
from oddsmith.engine.mixed.structure import Structure
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import FloatArray

EXACT = 1e-12  # the longest step that may be left, in standard deviations of the effects
ROUNDING = 1e-8  # below this, steps that have stopped shrinking are rounding error
SLOW = 0.05  # a step that is this much of the one before calls for a fresh Hessian
MAX_STEPS = 200
LARGE_MATRIX = 100  # from this size, a symmetric inverse is quicker than NumPy's stacked one


class Schur:
    """The Hessian S of the effects outside the first grouping, once that is integrated out.

    It starts as the identity. A kernel adds to `flat`, and then it is inverted in place.
    """

    def __init__(self, structure: Structure) -> None:
        self.flat = np.zeros(sum(count * size**2 for count, size in structure.stacks))
        self.flat[structure.row_starts + np.arange(len(structure.row_starts))] = 1
        self.log_determinant = 0.0
        self.stacks, start = [], 0
        for count, size in structure.stacks:
            self.stacks.append(self.flat[start : start + count * size**2].reshape(-1, size, size))
            start += count * size**2

    def invert(self) -> None:
        self.log_determinant = sum(map(_invert, self.stacks))

    def times(self, values: FloatArray) -> FloatArray:
        """(others, m) from (others, m)."""
        result, start, m = np.empty_like(values), 0, values.shape[1]
        for stack in self.stacks:
            own = slice(start, start := start + stack.shape[0] * stack.shape[1])
            result[own] = (stack @ values[own].reshape(len(stack), -1, m)).reshape(-1, m)
        return result


class Inverse:
    """The inverse of the effects' Hessian, in the pieces that kernels.py names."""

    def __init__(self, structure: Structure, loadings: FloatArray, curvatures: FloatArray) -> None:
        self.structure, self.loadings = structure, loadings
        s = structure
        self.schur = Schur(s)
        self.log_determinant, self.first, self.solved = kernels.eliminate(
            loadings, curvatures, *s.indices, self.schur.flat
        )
        self.schur.invert()
        self.log_determinant += self.schur.log_determinant
        shape = len(self.first), len(s.row_starts)
        self.cross = [
            sp.csr_array((c, s.met, s.met_starts), shape) for c in self.solved.T if len(c)
        ]

    def times(self, values: FloatArray) -> FloatArray:
        """(effects, m) from (effects, m)."""
        n_first, m = self.structure.n_first, values.shape[1]
        given = values[:n_first].reshape(len(self.first), -1, m)
        first, others = np.einsum("gab,gbm->gam", self.first, given), values[n_first:].copy()
        for a, cross in enumerate(self.cross):
            others -= cross.T @ given[:, a]
        others = self.schur.times(others)
        for a, cross in enumerate(self.cross):
            first[:, a] -= cross @ others
        return np.vstack([first.reshape(-1, m), others])

    def selected(self) -> tuple[FloatArray, FloatArray]:
        """As kernels.selected_inverse."""
        pieces = self.first, self.solved, self.schur.flat
        return kernels.selected_inverse(self.loadings, *self.structure.indices, *pieces)

    def blocks(self) -> list[FloatArray]:
        """(levels, width, width) for each grouping."""
        s = self.structure
        others = (places - s.n_first for places in s.by_grouping[1:])
        found = (self.schur.flat[s.row_starts[own][:, :, None] + own[:, None]] for own in others)
        return [self.selected()[0], *found]


def _invert(stack: FloatArray) -> float:
    """In place. Returns the sum of the log-determinants."""
    if stack.shape[1] < LARGE_MATRIX:
        pivots = np.linalg.cholesky(stack).diagonal(0, 1, 2)
        stack[:] = np.linalg.inv(stack)
        return 2 * float(np.log(pivots).sum())
    total = 0.0
    for matrix in stack:
        factor = Factor.cholesky(matrix[None])
        matrix[:] = factor.inverse()
        total += factor.log_determinant()
    return total


@dataclass(frozen=True, slots=True, eq=False)
class Modes:
    """The likeliest effects u, at some parameters."""

    effects: FloatArray
    loss: float  # with their prior
    derivatives: FloatArray  # (3, n), in each row's score
    inverse: Inverse

    @property
    def matrix(self) -> sp.csr_array:
        """A (n, effects): what each effect adds to each row's score."""
        return self.inverse.structure.matrix(self.inverse.loadings)

    def marginal(self) -> Integrated:
        """The loss plus half the log-determinant, and its gradient in the scores and the loadings.

        The modes move with both. The loss is flat in them, but the determinant is not.
        """
        inverse, (residuals, curvatures, third) = self.inverse, self.derivatives
        matrix, places, products = self.matrix, inverse.structure.places, inverse.selected()[1]
        direct = third * np.einsum("ij,ij->i", products, inverse.loadings) / 2
        response = inverse.times((matrix.T @ direct)[:, None])[:, 0]
        in_scores = residuals + direct - curvatures * (matrix @ response)
        products *= curvatures[:, None]
        products += in_scores[:, None] * self.effects.take(places)
        products -= residuals[:, None] * response.take(places)
        return self.loss + inverse.log_determinant / 2, in_scores, products


class Laplace(Integral):
    _modes: Modes | None = None

    @property
    def work(self) -> float:
        return self.structure.work

    def modes(self, scores: FloatArray, loadings: FloatArray) -> Modes:
        near, self._modes = self._modes, None  # a failure leaves nothing to start from
        self._modes = _find_modes(self.structure, scores, loadings, self.signs, self.weights, near)
        return self._modes

    def at(self, scores: FloatArray, loadings: FloatArray) -> Integrated:
        return self.modes(scores, loadings).marginal()


def _find_modes(
    structure: Structure,
    scores: FloatArray,
    loadings: FloatArray,
    signs: FloatArray,
    weights: FloatArray,
    near: Modes | None,
) -> Modes:
    """Newton's method, which keeps an earlier Hessian for as long as its steps shrink fast."""

    def at(effects: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        return kernels.given_effects(scores, loadings, structure.places, effects, signs, weights)

    effects = np.zeros(structure.n_effects) if near is None else near.effects
    inverse, before = near and near.inverse, np.inf
    loss, gradient, derivatives = at(effects)
    for _ in range(MAX_STEPS):
        progress.tick()
        fresh = inverse is None
        inverse = inverse or Inverse(structure, loadings, derivatives[1])
        step = inverse.times(gradient[:, None])[:, 0]
        size = float(np.abs(step).max())
        if size <= EXACT or (fresh and before / 2 < size < ROUNDING):
            inverse = inverse if fresh else Inverse(structure, loadings, derivatives[1])
            return Modes(effects, loss, derivatives, inverse)
        if not fresh and size > min(SLOW * before, 0.2):
            inverse = None
            continue
        while not (trial := at(effects - step))[0] <= loss * (1 + 1e-10):
            if not np.abs(step := step / 2).max() > EXACT:
                raise np.linalg.LinAlgError
        effects, before, (loss, gradient, derivatives) = effects - step, size, trial
    raise np.linalg.LinAlgError
