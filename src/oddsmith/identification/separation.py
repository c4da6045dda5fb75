"""Separation: a direction in which no row's fit gets worse and some row's gets better.

There is one constraint for each row and each class that the row is not: its own score must not
fall against that class's (Albert and Anderson 1984; Konis 2007). The linear program holds only
some of them, and takes in more for as long as its answer breaks any.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from oddsmith.arrays import Array
from oddsmith.design import SplitDesign
from oddsmith.families import Family
from oddsmith.identification import rank
from oddsmith.likelihood import Factor, Rows

_BROKEN = 1e-9  # margins are cosines, more or less: constraints have unit length
_STRICT = 1e-7


@dataclass(frozen=True, slots=True, eq=False)
class Separation:
    columns: Array  # those that move along some direction of separation; empty if not worked out
    rows: Array  # (n,) True where the row's probability of some class goes to zero
    complete: bool  # every row can be predicted perfectly


class _Cone:
    """The constraints, in coordinates where the columns are comparable and not collinear."""

    def __init__(self, rows: Rows, family: Family) -> None:
        self.rows, self.family = replace(rows, offset=None), family
        self.design = design = rows.design
        size = design.typical_size()
        self.lengths = np.sqrt(np.maximum(design.row_squares(size), 1e-300))
        weights = self.lengths**-2 / design.n_rows * design.n_columns
        factor = Factor.cholesky(rank.gram(design, weights)[None])
        if isinstance(design, SplitDesign) and factor.floor > 1e-8:
            self.basis = sp.diags_array(1 / size).tocsr()  # keeps the program sparse
        else:
            if factor.floor < 1e-8:
                factor = Factor.from_root(rank.root(design, weights)[None])
            self.basis = factor.inverse_root()[0]
        self.own = rows.y, np.arange(design.n_rows)
        self.real = np.ones((family.n_classes, design.n_rows), dtype=bool)
        self.real[self.own] = False

    def margins(self, direction: Array) -> Array:
        """(K, n), for a direction in the coefficients. Zero at each row's own class."""
        scores = self.family.class_scores(self.design.matvec(direction))
        return (scores[self.own] - scores) / self.lengths

    def total(self, chosen: Array) -> Array:
        """The sum of the chosen constraints."""
        pulls = -chosen.astype(np.float64)
        pulls[self.own] = chosen.sum(axis=0)
        sums = self.design.rmatvec(pulls[list(self.family.modelled)] / self.lengths)
        return (sums @ self.basis).ravel()

    def constraints(self, chosen: Array) -> sp.csr_array:
        """The matrix of the constraints at these flat indices."""
        rivals, rows = np.divmod(chosen, self.design.n_rows)
        values = sp.csr_array(self.design.take(rows).toarray() @ self.basis)
        sides = [
            ((self.rows.y[rows] == c) * 1.0 - (rivals == c)) / self.lengths[rows]
            for c in self.family.modelled
        ]
        return sp.hstack([sp.diags_array(side) @ values for side in sides], format="csr")

    def coefficients(self, solution: Array) -> Array:
        return solution.reshape(self.family.n_logits, -1) @ self.basis.T


def find_separation(
    rows: Rows, family: Family, hints: Sequence[Array], *, describe: bool = True
) -> Separation | None:
    """`hints` are directions worth trying first: a runaway fit's coefficients and last step.

    Unless `describe`, stop at the first proof, and name no columns.
    """
    cone = _Cone(rows, family)
    strict = np.zeros_like(cone.real)
    for hint in hints:
        margins = cone.margins(hint)
        reach = np.abs(hint * rows.design.typical_size()).max()
        if margins.min() >= -1e-3 * _BROKEN * margins.max() and margins.max() > 1e-4 * reach:
            strict |= margins > _STRICT * margins.max()
    rng = np.random.default_rng(0)
    batch = max(500, 4 * hints[0].size)
    # The rows that the fit gets most wrong are the likeliest to show overlap.
    doubt = np.where(cone.real, cone.margins(hints[0]), np.inf).ravel()
    worst = np.argpartition(doubt, min(batch // 2, doubt.size - 1))[: batch // 2]
    held = np.union1d(worst[np.isfinite(doubt[worst])], _some(cone.real, batch, rng))
    while (cone.real & ~strict).any() and (describe or not strict.any()):
        margins = _push(cone, cone.real & ~strict, held)
        broken = margins < -_BROKEN
        broken.flat[held] = False
        if broken.any():
            held = np.union1d(held, _some(broken, batch, rng))
        elif ((margins > _STRICT) & ~strict).any():
            strict |= margins > _STRICT
        else:
            break
    if not strict.any():
        return None
    complete = not (cone.real & ~strict).any()
    columns = _moving(cone, cone.real & ~strict) if describe else np.empty(0, dtype=np.intp)
    return Separation(columns, strict.max(axis=0), complete)


def _some(mask: Array, count: int, rng: np.random.Generator) -> Array:
    found = np.flatnonzero(mask)
    return found if len(found) <= count else rng.choice(found, count, replace=False)


def _push(cone: _Cone, wanted: Array, held: Array) -> Array:
    """The margins along the direction that most widens those `wanted`, and breaks none `held`."""
    from scipy.optimize import linprog

    goal, matrix = cone.total(wanted), cone.constraints(held)
    goal /= max(np.abs(goal).max(), 1e-300)
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    for options in (tight, {"presolve": False}):
        result = linprog(-goal, -matrix, np.zeros(len(held)), bounds=(-1, 1), options=options)
        if result.status == 0:
            break
    # A true direction can be scaled up until it meets the bounds. A short one is rounding.
    if result.status != 0 or np.abs(result.x).max() < 0.5:
        return np.zeros(wanted.shape)
    return cone.margins(cone.coefficients(result.x))


def _moving(cone: _Cone, overlapping: Array) -> Array:
    """The directions of separation span the null space of the constraints that stay at zero."""
    design = cone.design
    k, p = cone.family.n_logits, design.n_columns
    chosen = np.flatnonzero(overlapping)
    gram = np.zeros((k * p, k * p))
    for start in range(0, len(chosen), 8192):
        piece = cone.constraints(chosen[start : start + 8192])
        piece = piece if sp.issparse(cone.basis) else piece.toarray()
        gram += piece.T @ piece
    values, vectors = np.linalg.eigh(gram)
    free = max(1, int(np.sum(values <= 1e-13 * max(values[-1], 1))))
    size = design.typical_size()
    moves = np.zeros(p, dtype=bool)
    for vector in vectors.T[:free]:
        direction = cone.coefficients(vector)
        reach = np.abs(direction * size).max()
        direction[np.abs(direction * size) < 1e-7 * reach] = 0
        if design.intercept:  # back to the user's origin
            shift = direction @ design.centre
            moved = np.abs(direction[:, 0] - shift) > 1e-7 * np.maximum(reach, np.abs(shift))
            direction[:, 0] = moved
        moves |= (direction != 0).any(axis=0)
    return np.flatnonzero(moves)
