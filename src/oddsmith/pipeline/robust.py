"""Sandwich covariances (White 1980; Liang and Zeger 1986)."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag, rq

from oddsmith.arrays import Array, blocks
from oddsmith.errors import DataError
from oddsmith.families import Family
from oddsmith.fitting import Fit
from oddsmith.fitting.storage import centred
from oddsmith.likelihood import Rows


def whitened(rows: Rows, root: Array, order: Array) -> Iterator[tuple[Rows, Array]]:
    """Blocks of rows, each with A (k, kp, n) such that A[a].T @ A[b] is the covariance of scores.

    `root` is (kp, kp), on the user's scale.
    """
    p = rows.design.n_columns
    sides = centred(root.reshape(-1, p, root.shape[1]).swapaxes(1, 2), rows.design)
    for span in blocks(len(order), max(64, 2_000_000 // (sides.size // p))):
        few = rows.take(order[span])
        yield few, few.design.matvec(sides.reshape(-1, p)).reshape(*sides.shape[:2], -1)


def robust_root(fit: Fit, rows: Rows, family: Family, kind: str, clusters: Array | None) -> Array:
    """As Fit.root. A row of weight w counts as w rows, all in its cluster."""
    assert fit.root is not None
    root, coef = block_diag(*fit.root), centred(fit.coef, rows.design)
    order = np.arange(len(rows.y)) if clusters is None else np.argsort(clusters, kind="stable")
    meat, done = np.zeros(root.shape), 0
    unfinished, last = np.zeros(len(root)), -1
    for few, sides in whitened(rows, root, order):
        pulls = np.einsum("an,amn->nm", family.losses(few.scores(coef), few.y)[1], sides)
        if clusters is None:
            meat += few.weighted(pulls.T) @ pulls
            continue
        # The last cluster of a block may go on into the next.
        names = np.r_[last, clusters[order[done : done + len(pulls)]]]
        starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
        sums = np.add.reduceat(np.vstack([unfinished, few.weighted(pulls.T).T]), starts)
        meat += sums[:-1].T @ sums[:-1]
        unfinished, last, done = sums[-1], names[-1], done + len(pulls)
    meat += np.outer(unfinished, unfinished)

    count = rows.total_weight if clusters is None else len(np.unique(clusters))
    spent = {"HC0": 0, "HC1": len(fit.kept) * family.n_logits // len(fit.root), "cluster": 1}[kind]
    if count <= spent:
        what = "more rows than coefficients" if clusters is None else "at least two clusters"
        raise DataError(f"cov={kind!r} needs {what}.")
    size, stack = fit.root.shape[1], []
    for b, block in enumerate(fit.root):
        own = slice(b * size, (b + 1) * size)
        values, vectors = np.linalg.eigh(meat[own, own] * count / (count - spent))
        stack.append(rq(block @ (vectors * np.sqrt(np.maximum(values, 0))), mode="r"))
    return np.stack(stack)
