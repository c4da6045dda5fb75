"""Prove separation from sums over partitions, where no linear program can see the rows.

A runaway fit's last step nearly points along a direction of separation. The constraints that it
leaves almost unchanged must stay exactly so, which a projection arranges. The result is then checked
on every row.
"""

from typing import cast

import numpy as np

from oddsmith.engine.design import Design
from oddsmith.engine.families import Family, Logits
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.likelihood.one_score import OneScore
from oddsmith.engine.solvers.base import Solution
from oddsmith.engine.sources.likelihood import PartitionedLikelihood
from oddsmith.runtime.arrays import Array


def _margins(
    family: Logits, design: Design, y: Array, direction: Array, size: Array
) -> tuple[Array, Array]:
    """(K, n): how far each row's own class gains on each class, over the row's length; and that."""
    lengths = np.sqrt(np.maximum(design.row_squares(size), 1e-300))
    scores = family.class_scores(design.matvec(direction))
    return (scores[y, np.arange(len(y))] - scores) / lengths, lengths


def _as_logits(
    family: Family, rows: Rows, logit: int | None, coef: Array
) -> tuple[Logits, Design, Array]:
    """The logits, columns and classes whose separation is in question."""
    if not isinstance(family, Logits):
        rows, _ = cast(OneScore, family).inequalities(rows, coef)
    elif logit is None:
        return family, rows.design, rows.y
    else:
        rows = rows.one_against_rest(logit)
    return Logits.against(0, 2), rows.design, rows.y


def _still(
    family: Family, columns: Array, logit: int | None, step: Array, size: Array, rows: Rows
) -> Array:
    """The Gram matrix of the constraints that the step does not clearly widen."""
    family, design, y = _as_logits(family, rows.select(columns), logit, step)
    margins, lengths = _margins(family, design, y, step, size)
    still, sides = (
        margins < 1e-3 * np.abs(step * size).max(),
        np.eye(family.n_classes)[:, family.modelled],
    )
    gram = np.zeros((step.size, step.size))
    for a in range(family.n_classes):
        for b in range(a):
            weights = (((y == a) & still[b]) | ((y == b) & still[a])) / lengths**2
            gram += np.kron(
                np.outer(*[sides[a] - sides[b]] * 2), design.gram(weights) / np.outer(size, size)
            )
    return gram


def _extremes(
    family: Family, columns: Array, logit: int | None, direction: Array, size: Array, rows: Rows
) -> Array:
    logits, design, y = _as_logits(family, rows.select(columns), logit, direction)
    margins, _ = _margins(logits, design, y, direction, size)
    return np.array([margins.max(), -margins.min()])


def separated_columns(likelihood: PartitionedLikelihood, solution: Solution) -> Array:
    """The parameters that move along a proven direction of separation; none if there is no proof."""
    size = likelihood.scale
    for logit in range(len(solution.coef)) if likelihood.family.one_vs_rest else [None]:
        own = slice(None) if logit is None else slice(logit, logit + 1)
        candidates = [solution.coef[own]]
        if solution.step is not None:
            values, vectors = np.linalg.eigh(
                likelihood.total(_still, logit, solution.step[own], size, merge=np.add)
            )
            free, scaled = (
                vectors[:, values <= 1e-13 * values[-1]],
                (solution.step[own] * size).ravel(),
            )
            candidates.append((free @ (free.T @ scaled)).reshape(-1, len(size)) / size)
        for direction in filter(np.any, reversed(candidates)):
            reach = np.abs(direction * size)
            gain, harm = likelihood.total(_extremes, logit, direction, size, merge=np.maximum)
            if gain > 1e-5 * reach.max() and harm <= 1e-10 * reach.max():
                return np.flatnonzero(reach.max(axis=0) > 1e-6 * reach.max())
    return np.empty(0, dtype=np.intp)
