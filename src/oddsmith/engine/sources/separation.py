"""Prove separation from sums over partitions, where no linear program can see the rows.

A runaway fit's last step nearly points along a direction of separation. The constraints that it
leaves almost unchanged must stay exactly so, which a projection arranges. The result is then checked
on every row.
"""

from functools import partial

import numpy as np

from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.storage import InMemoryLikelihood
from oddsmith.engine.likelihood import RowLikelihood, Rows
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.engine.solvers.base import Solution
from oddsmith.engine.sources.likelihood import PartitionedLikelihood
from oddsmith.runtime.arrays import Array, FloatArray


def _margins(
    logit: int | None, size: FloatArray, direction: FloatArray, part: InMemoryLikelihood
) -> tuple[Rows, Logits, FloatArray, FloatArray]:
    """The rows and logits whose separation is in question, their margins (K, n) and lengths (n,).

    A margin is how far a row's own class gains on another, over the row's length.
    """
    family = Logits.against(0, 2)
    if not isinstance(part, RowLikelihood):
        rows, _ = part.family.inequalities(part.rows, direction)
    elif logit is None:
        rows, family = part.rows, part.family
    else:
        rows = part.rows.one_against_rest(logit)
    lengths = np.sqrt(np.maximum(rows.design.row_squares(size), 1e-300))
    scores = family.class_scores(rows.design.matvec(direction))
    return rows, family, (scores[rows.y, np.arange(len(rows.y))] - scores) / lengths, lengths


def _still(logit: int | None, size: Array, step: Array, part: InMemoryLikelihood) -> Array:
    """The Gram matrix of the constraints that the step does not clearly widen."""
    rows, family, margins, lengths = _margins(logit, size, step, part)
    still, pairs = margins < 1e-3 * np.abs(step * size).max(), ClassPairs(family)
    a, b = pairs.first, pairs.second
    held = ((rows.y == a[:, None]) & still[b]) | ((rows.y == b[:, None]) & still[a])
    grams = np.stack([rows.design.gram(chosen / lengths**2) for chosen in held])
    return pairs.assemble(grams / np.outer(size, size))


def _extremes(logit: int | None, size: Array, direction: Array, part: InMemoryLikelihood) -> Array:
    """The greatest gain, and the greatest harm."""
    _, _, margins, _ = _margins(logit, size, direction, part)
    return np.array([margins.max(), -margins.min()])


def separated_columns(likelihood: PartitionedLikelihood, solution: Solution) -> tuple[int, ...]:
    """The parameters that move along a proven direction of separation; none if there is no proof."""
    size = likelihood.scale
    for logit in range(len(solution.coef)) if likelihood.family.one_vs_rest else [None]:
        own = slice(None) if logit is None else slice(logit, logit + 1)
        candidates = [solution.coef[own]]
        if solution.step is not None:
            step = solution.step[own]
            values, vectors = np.linalg.eigh(likelihood.total(partial(_still, logit, size, step)))
            free = vectors[:, values <= 1e-13 * values[-1]]
            candidates.append((free @ (free.T @ (step * size).ravel())).reshape(step.shape) / size)
        for direction in filter(np.any, reversed(candidates)):
            reach = np.abs(direction * size)
            gain, harm = likelihood.total(partial(_extremes, logit, size, direction), np.maximum)
            if gain > 1e-5 * reach.max() and harm <= 1e-10 * reach.max():
                return tuple(np.flatnonzero(reach.max(axis=0) > 1e-6 * reach.max()).tolist())
    return ()
