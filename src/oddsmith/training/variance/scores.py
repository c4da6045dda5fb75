"""The gradient of each independent unit's loss: a row's, or the sum over a cluster's rows."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.linalg import block_diag, orth, rq, solve_triangular

from oddsmith.engine.design import Design
from oddsmith.engine.design.combining import combined
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit
from oddsmith.engine.fitting.storage import centred
from oddsmith.engine.identification import Separated
from oddsmith.engine.likelihood import Point, Rows
from oddsmith.runtime.arrays import Array, RowIndex, blocks

BLOCK_CELLS = 2_000_000  # of gradients, held at once
COLLINEAR = 1e4  # the condition of a root past which a Hessian has too few digits to whiten
UNITS = "cluster", "matched", "sampled"  # the first of these roles that rows have is the unit
Blocks = Iterator[tuple[Array, Array]]


def centred_root(root: Array, n_logits: int, design: Design) -> Array:
    """(size, size): the root of the covariance of the coefficients of the centred columns."""
    by_logit = root.reshape(n_logits, -1, root.shape[1]).swapaxes(1, 2)
    return centred(by_logit, design).swapaxes(1, 2).reshape(root.shape)


def information_share(root: Array) -> Callable[[Point], Array]:
    """Make the function that gives F'HF, for the Hessian H of some rows and the centred root F."""
    kept = root[root.any(axis=1)][:, root.any(axis=0)]
    sizes = np.linalg.svd(kept / np.linalg.norm(kept, axis=1, keepdims=True), compute_uv=False)
    is_collinear = len(sizes) and sizes[0] > COLLINEAR * sizes[-1]

    def share_at(point: Point) -> Array:
        if not is_collinear:
            return root.T @ block_diag(*point.hessian()) @ root
        sides = block_diag(*point.hessian_root()) @ root
        return sides.T @ sides

    return share_at


def unit_scores(
    family: Family, coef: Array, root: Array, rows: Rows, keys: Array | None, scale: Array
) -> Blocks:
    """Blocks of units: the first row of each, and (units, size) its gradient times `root`.

    `coef` and `root` (size, size) are on the user's scale. Rows with the same key are one unit,
    and each counts `scale` (n,) times. Multiplying by the root before any square is formed keeps
    the digits of nearly collinear columns.
    """
    design, n, k = rows.design, len(rows.y), family.n_logits
    coef, root = centred(coef, design), centred_root(root, k, design)
    codes = np.arange(n) if keys is None else pd.factorize(keys, sort=True)[0]
    count, step = int(codes.max()) + 1, max(64, BLOCK_CELLS // coef.size)
    first = np.empty(count, np.intp)
    first[codes[::-1]] = np.arange(n)[::-1]
    for span in blocks(count, step):
        own: RowIndex = span if keys is None else slice(0, n)
        if keys is not None and count > step:
            own = np.flatnonzero((codes >= span.start) & (codes < span.stop))
        few, places = rows.take(own), codes[own] - span.start
        residuals = family.residuals(few, coef) * scale[own]
        shape, ends = (span.stop - span.start, len(places)), np.arange(len(places) + 1)
        sums: list[Array] = [
            combined(sp.csc_array((r, places, ends), shape), few.design).toarray()
            for r in residuals[:k]
        ]
        sums += [np.bincount(places, r)[:, None] for r in residuals[k:]]
        yield first[span], np.hstack(sums) @ root


def fit_scores(fit: Fit, family: Family, rows: Rows, scale: Array) -> Blocks:
    """`unit_scores` at a fit, of the rows' own units."""
    assert fit.root is not None
    keys = next((rows.units[role] for role in UNITS if role in rows.units), None)
    return unit_scores(family, fit.coef, block_diag(*fit.root), rows, keys, scale)


def separated_directions(fit: Fit, separated: Separated) -> Array:
    """Return (any, size) orthonormal rows: the directions in which the scores vanish.

    Variance that is added along them changes only the estimates that maximum likelihood would send
    to infinity.
    """
    assert fit.root is not None
    block, size = separated.logit or 0, fit.root.shape[1]
    kept = np.flatnonzero(fit.root[block].diagonal())
    directions = separated.directions.reshape(-1, size)[:, kept]
    basis = orth(solve_triangular(fit.root[block][np.ix_(kept, kept)], directions.T))
    rows = np.zeros((basis.shape[1], fit.coef.size))
    rows[:, block * size + kept] = basis.T
    return rows


def by_cluster(found: Blocks, rows: Rows) -> pd.DataFrame:
    """A row for each, by its key, for where a cluster may go on in another partition."""
    return pd.concat(pd.DataFrame(sums, rows.units["cluster"][first]) for first, sums in found)


def added(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    return a.add(b, fill_value=0)


def sandwiched(root: Array, meat: Array) -> Array:
    """The triangular root of F M F', for each block F of `root` and its block M of `meat`."""
    size, stack = root.shape[1], []
    for b, block in enumerate(root):
        own = slice(b * size, (b + 1) * size)
        values, vectors = np.linalg.eigh(meat[own, own])
        stack.append(rq(block @ (vectors * np.sqrt(np.maximum(values, 0))), mode="r"))
    return np.stack(stack)
