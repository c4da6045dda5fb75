"""Separation: a direction in which no row's fit gets worse and some row's gets better.

Newton's method nearly always settles it. Where it does not, a linear program does, which holds only
some of the constraints, and takes in more for as long as its answer breaks any.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import SplitDesign
from oddsmith.engine.families import Logits
from oddsmith.engine.identification import runaway
from oddsmith.engine.identification.cone import Cone
from oddsmith.engine.likelihood import Rows
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, slots=True, eq=False)
class Separated:
    """Where an equation has no finite maximum-likelihood estimate."""

    columns: tuple[int, ...]  # that move along some direction of separation; none if not worked out
    rows: BoolArray  # (n,) True where the row's probability of some class goes to zero
    complete: bool  # every row can be predicted perfectly
    logit: int | None = None  # for one-vs-rest; None where the logits are fitted together
    directions: FloatArray = field(
        default_factory=lambda: np.empty((0, 1, 1))
    )  # (d, k, p): a basis


def find_separation(
    rows: Rows, family: Logits, hints: Sequence[FloatArray], *, describe: bool = True
) -> Separated | None:
    """`hints` are directions worth trying first: a runaway fit's coefficients and last step.

    Unless `describe`, stop at the first proof, and name no columns.
    """
    cone = Cone(rows, family)
    strict = np.zeros_like(cone.real)
    for hint in hints:
        margins = cone.margins(hint)
        widest, reach = margins.max(), np.abs(hint * cone.size).max()
        if margins.min() >= -1e-3 * thresholds.BROKEN * widest and widest > 1e-4 * reach:
            strict |= margins > thresholds.STRICT * widest
    settled = not _open(cone, strict, describe)
    if not (settled or runaway.settle(cone, rows, hints[0], strict, describe=describe)):
        _by_linear_program(cone, hints[0], strict, describe)
    if not strict.any():
        return None
    overlapping = cone.real & ~strict
    found = Separated((), rows=strict.max(axis=0), complete=not overlapping.any())
    if not describe:
        return found
    # They span the null space of the constraints that stay at zero.
    span, free = cone.spaces(overlapping, np.eye(family.n_logits * rows.design.n_columns))
    directions = np.stack(list(map(cone.coefficients, free.T if free.size else span.T[:1])))
    return replace(found, columns=tuple(_moving(cone, directions).tolist()), directions=directions)


def has_empty_cell(rows: Rows, n_classes: int) -> bool:
    """The commonest separation, at the cost of one pass: some class is absent wherever a column of
    one sign, such as a level's, is not zero. The columns must be independent.
    """
    design = rows.design
    squares = design.gram_diagonal((rows.y == np.arange(n_classes)[:, None]) * 1.0)
    for column in np.flatnonzero((squares == 0).any(axis=0))[:10]:
        values = design.matvec(np.eye(1, design.n_columns, column))
        if (values.min() < 0) != (values.max() > 0):
            return True
    return False


def empty_levels(rows: Rows, family: Logits) -> FloatArray | None:
    """(k, p): a direction of separation, if some class is absent from a level of a category.

    It is about as long as leaves half a row of that class expected there, as Firth's estimate does.
    """
    design = rows.design
    if not isinstance(design, SplitDesign):
        return None
    classes = rows.weighted((rows.y == np.arange(family.n_classes)[:, None]) * 1.0)
    counts, matrix = design.sparse.rmatvec(classes), design.sparse.matrix
    if not (empty := counts == 0).any():
        return None
    empty[:, matrix.indices[matrix.data != 1]] = False
    if not empty.any():
        return None
    expected = np.outer(classes.sum(axis=1) / rows.total_weight, counts.sum(axis=0))
    falls = np.log1p(2 * expected, where=empty, out=np.zeros_like(expected))
    modelled = list(family.modelled)
    by_logit = np.delete(falls, modelled, axis=0).sum(axis=0) - falls[modelled]
    return design.merge(np.zeros((len(modelled), design.dense.n_columns)), by_logit)


def _open(cone: Cone, strict: BoolArray, describe: bool) -> bool:
    """Whether more strict constraints might be found, and would matter."""
    return bool((cone.real & ~strict).any() and (describe or not strict.any()))


def _by_linear_program(cone: Cone, coef: FloatArray, strict: BoolArray, describe: bool) -> None:
    """Complete `strict`, in place."""
    rng = np.random.default_rng(0)
    batch = max(500, 4 * coef.size)
    # The rows that the fit gets most wrong are the likeliest to show overlap.
    fitted = np.where(cone.real, cone.margins(coef), np.inf).ravel()
    worst = np.argpartition(fitted, min(batch // 2, fitted.size - 1))[: batch // 2]
    held = np.union1d(worst[np.isfinite(fitted[worst])], _some(cone.real, batch, rng))
    while _open(cone, strict, describe):
        progress.tick()
        margins = _push(cone, cone.real & ~strict, held)
        broken = margins < -thresholds.BROKEN
        broken.flat[held] = False
        if broken.any():
            held = np.union1d(held, _some(broken, batch, rng))
        elif ((margins > thresholds.STRICT) & ~strict).any():
            strict |= margins > thresholds.STRICT
        else:
            break


def _some(mask: BoolArray, count: int, rng: np.random.Generator) -> IndexArray:
    found = np.flatnonzero(mask)
    return found if len(found) <= count else rng.choice(found, count, replace=False)


def _push(cone: Cone, wanted: BoolArray, held: IndexArray) -> FloatArray:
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


def _moving(cone: Cone, directions: FloatArray) -> IndexArray:
    """The columns whose coefficients change along any of them."""
    design = cone.design
    moves = np.zeros(design.n_columns, dtype=bool)
    for direction in directions.copy():
        reach = np.abs(direction * cone.size).max()
        direction[np.abs(direction * cone.size) < 1e-7 * reach] = 0
        if design.intercept:  # back to the user's origin
            shift = direction @ design.centre
            moved = np.abs(direction[:, 0] - shift) > 1e-7 * np.maximum(reach, np.abs(shift))
            direction[:, 0] = moved
        moves |= (direction != 0).any(axis=0)
    return np.flatnonzero(moves)
