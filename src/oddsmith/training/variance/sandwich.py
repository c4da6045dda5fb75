"""Sandwich covariances (White 1980; Liang and Zeger 1986)."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag, rq

from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import Fit
from oddsmith.engine.fitting.storage import centred
from oddsmith.engine.likelihood import Rows
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array, blocks


def whitened(rows: Rows, root: Array, order: Array) -> Iterator[tuple[Rows, Array]]:
    """Blocks of rows, each with A (k, kp, n) such that A[a].T @ A[b] is the covariance of scores.

    `root` is (kp, kp), on the user's scale.
    """
    p = rows.design.n_columns
    sides = centred(root.reshape(-1, p, root.shape[1]).swapaxes(1, 2), rows.design)
    for span in blocks(len(order), max(64, 2_000_000 // (sides.size // p))):
        few = rows.take(order[span])
        yield few, few.design.matvec(sides.reshape(-1, p)).reshape(*sides.shape[:2], -1)


def pulls(fit: Fit, rows: Rows, family: Logits, order: Array) -> Iterator[tuple[Rows, Array]]:
    """Blocks of rows with their gradients (n, kp), in coordinates where the information is 1."""
    assert fit.root is not None
    coef = centred(fit.coef, rows.design)
    for few, sides in whitened(rows, block_diag(*fit.root), order):
        yield few, np.einsum("an,amn->nm", family.losses(few.scores(coef), few.y)[1], sides)


def meat_of(fit: Fit, rows: Rows, family: Logits, clusters: Array | None) -> Array:
    """A row of weight w counts as w rows, all in its cluster."""
    order = np.arange(len(rows.y)) if clusters is None else np.argsort(clusters, kind="stable")
    meat, done = np.zeros((fit.coef.size, fit.coef.size)), 0
    unfinished, last = np.zeros(fit.coef.size), -1
    for few, part in pulls(fit, rows, family, order):
        if clusters is None:
            meat += few.weighted(part.T) @ part
            continue
        # The last cluster of a block may go on into the next.
        names = np.r_[last, clusters[order[done : done + len(part)]]]
        starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
        sums = np.add.reduceat(np.vstack([unfinished, few.weighted(part.T).T]), starts)
        meat += sums[:-1].T @ sums[:-1]
        unfinished, last, done = sums[-1], names[-1], done + len(part)
    return meat + np.outer(unfinished, unfinished)


def sandwich(fit: Fit, family: Logits, kind: str | None, meat: Array, count: float) -> Array:
    """As Fit.root. `count` is of the clusters, or else of the rows.

    `kind` is the option `cov`. With none, each row is a sampling unit, as in a survey.
    """
    assert fit.root is not None
    per_equation = len(fit.kept) * family.n_logits // len(fit.root)
    spent = {"HC0": 0, "HC1": per_equation, "cluster": 1, None: 1}[kind]
    if count <= spent:
        what = "at least two clusters" if kind == "cluster" else "more rows than coefficients"
        raise DataError(f"Robust standard errors need {what}.")
    size, stack = fit.root.shape[1], []
    for b, block in enumerate(fit.root):
        own = slice(b * size, (b + 1) * size)
        values, vectors = np.linalg.eigh(meat[own, own] * count / (count - spent))
        stack.append(rq(block @ (vectors * np.sqrt(np.maximum(values, 0))), mode="r"))
    return np.stack(stack)
