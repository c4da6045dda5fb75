"""Laplace's approximation at the exact modes, and its exact gradient (Skaug and Fournier 2006)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from oddsmith.engine.likelihood import Factor
from oddsmith.engine.mixed import kernels
from oddsmith.engine.mixed.structure import Structure
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import FloatArray

EXACT = 1e-12  # the longest step that may be left, in standard deviations of the effects
ROUNDING = 1e-8  # below this, steps that have stopped shrinking are rounding error
SLOW = 0.05  # a step that is this much of the one before calls for a fresh Hessian
MAX_STEPS = 200
LARGE_MATRIX = 100  # from this size, a symmetric inverse is quicker than NumPy's stacked one


class Inverse:
    """Of the effects' Hessian, in the pieces that kernels.py names."""

    def __init__(self, structure: Structure, loadings: FloatArray, curvatures: FloatArray) -> None:
        self.structure, self.loadings = structure, loadings
        s = structure
        self.flat = np.zeros(sum(count * size**2 for count, size in s.stacks))
        self.flat[s.row_starts + np.arange(len(s.row_starts))] = 1
        self._indices = s.starts, s.met_starts, s.met, s.slots, s.row_starts
        self.log_determinant, self.first, self.solved = kernels.eliminate(
            loadings, curvatures, *self._indices, self.flat
        )
        self.stacks, start = [], 0
        for count, size in s.stacks:
            stack = self.flat[start : start + count * size**2].reshape(count, size, size)
            self.log_determinant += _invert(stack)
            self.stacks.append(stack)
            start += stack.size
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
        start = 0
        for stack in self.stacks:
            own = slice(start, start := start + stack.shape[0] * stack.shape[1])
            others[own] = (stack @ others[own].reshape(len(stack), -1, m)).reshape(-1, m)
        for a, cross in enumerate(self.cross):
            first[:, a] -= cross @ others
        return np.vstack([first.reshape(-1, m), others])

    def selected(self) -> tuple[FloatArray, FloatArray]:
        """As kernels.selected_inverse."""
        pieces = self.first, self.solved, self.flat
        return kernels.selected_inverse(self.loadings, *self._indices, *pieces)

    def blocks(self) -> list[FloatArray]:
        """(levels, width, width) for each grouping."""
        s = self.structure
        others = (places - s.n_first for places in s.by_grouping[1:])
        found = (self.flat[s.row_starts[own][:, :, None] + own[:, None]] for own in others)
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
        loadings, s = self.inverse.loadings, self.inverse.structure
        ends = np.arange(0, loadings.size + 1, loadings.shape[1])
        return sp.csr_array(
            (loadings.ravel(), s.places.ravel(), ends), (len(loadings), s.n_effects)
        )

    def marginal(self) -> tuple[float, FloatArray, FloatArray]:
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


def find_modes(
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
