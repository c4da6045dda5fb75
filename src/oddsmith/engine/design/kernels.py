"""Compiled work on sparse rows."""

import numpy as np
import scipy.sparse as sp

from oddsmith.runtime.arrays import Array, FloatArray
from oddsmith.runtime.jit import frozen, in_order, unsigned


def stored(matrix: sp.csr_array) -> tuple[Array, Array, Array]:
    """Its data, indices and indptr, as kernels take them."""
    return frozen(matrix.data), unsigned(matrix.indices), unsigned(matrix.indptr)


@in_order
def _half_gram(
    dense: Array, data: Array, indices: Array, indptr: Array, weights: Array, out: Array
) -> None:
    first = np.uint64(len(dense))
    for i in range(len(weights)):
        start = np.uint64(indptr[i])
        for a in range(start, np.uint64(indptr[i + 1])):
            row, scaled = first + indices[a], weights[i] * data[a]
            for j in range(first):
                out[row, j] += scaled * dense[j, i]
            for b in range(start, a + np.uint64(1)):
                out[row, first + indices[b]] += scaled * data[b]


def sparse_gram(matrix: sp.csr_array, weights: FloatArray, dense: FloatArray) -> FloatArray:
    """The Gram matrix of the columns (d, n) `dense`, then those of `matrix`; without dense by dense.

    Each row adds to the cells named by pairs of its indices: for categories, its codes.
    """
    size = len(dense) + matrix.shape[1]
    out = np.zeros((size, size))
    _half_gram(frozen(dense), *stored(matrix), frozen(np.ascontiguousarray(weights)), out)
    whole = out + out.T
    np.fill_diagonal(whole, out.diagonal())
    return whole


@in_order
def _repeats(indices: Array, indptr: Array, n_columns: int) -> bool:
    last_row, found = np.full(n_columns, -1, np.int32), False
    for i in range(len(indptr) - 1):
        for at in range(indptr[i], indptr[i + 1]):
            found |= last_row[indices[at]] == i
            last_row[indices[at]] = i
    return found


def has_duplicates(matrix: sp.csr_array) -> bool:
    """Whether some row names a column twice. SciPy can tell only once the rows are sorted."""
    return bool(_repeats(*stored(matrix)[1:], matrix.shape[1]))
