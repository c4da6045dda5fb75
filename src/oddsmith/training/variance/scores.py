"""The gradient of each independent unit's loss: a row's, or the sum over a cluster's rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from oddsmith.engine.design import Design
from oddsmith.engine.design.combining import combined
from oddsmith.engine.families import Family
from oddsmith.engine.fitting.storage import centred
from oddsmith.engine.likelihood import Rows
from oddsmith.runtime.arrays import Array

BLOCK_CELLS = 2_000_000  # of gradients, held at once


def centred_root(root: Array, n_logits: int, design: Design) -> Array:
    """(size, size): the root of the covariance of the coefficients of the centred columns."""
    by_logit = root.reshape(n_logits, -1, root.shape[1]).swapaxes(1, 2)
    return centred(by_logit, design).swapaxes(1, 2).reshape(root.shape)


def unit_scores(
    family: Family, coef: Array, root: Array, rows: Rows, keys: Array | None, scale: Array
) -> Iterator[tuple[Array, Array]]:
    """Blocks of units: the first row of each, and (units, size) its gradient times `root`.

    `coef` and `root` (size, size) are on the user's scale. Rows with the same key are one unit,
    and each counts `scale` (n,) times. Multiplying by the root before any square is formed keeps
    the digits of nearly collinear columns.
    """
    design, n, k = rows.design, len(rows.y), family.n_logits
    coef, root = centred(coef, design), centred_root(root, k, design)
    order = np.arange(n) if keys is None else np.argsort(keys, kind="stable")
    starts = np.arange(n + 1)
    if keys is not None:
        starts = np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0, True])
    marks = np.arange(0, n, max(64, BLOCK_CELLS // coef.size))
    edges = np.unique(np.r_[np.searchsorted(starts, marks), len(starts) - 1])
    for first, last in pairwise(edges):
        own = order[starts[first] : starts[last]]
        few, bounds = rows.take(own), starts[first : last + 1] - starts[first]
        residuals = family.residuals(few, coef) * scale[own]
        sums = [
            combined(sp.csr_array((r, np.arange(len(own)), bounds)), few.design).toarray()
            for r in residuals[:k]
        ]
        of_extras = np.add.reduceat(residuals[k:], bounds[:-1], axis=1).T
        yield own[bounds[:-1]], np.hstack([*sums, of_extras]) @ root
