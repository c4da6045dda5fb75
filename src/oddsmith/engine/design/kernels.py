"""Compiled products for the storages."""

import numpy as np
import scipy.sparse as sp

from oddsmith.engine.design.dense import DenseDesign
from oddsmith.runtime.arrays import Array, FloatArray, IndexArray, blocks
from oddsmith.runtime.jit import frozen, kernel, less, unsigned


@kernel
def _lower_gram(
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
    stored = frozen(matrix.data), unsigned(matrix.indices), unsigned(matrix.indptr)
    _lower_gram(frozen(dense), *stored, frozen(np.ascontiguousarray(weights)), out)
    out += np.tril(out, -1).T
    return out


@kernel
def _gather(values: Array, shift: Array, rows: Array, roots: Array, out: Array) -> None:
    first = out.shape[1] - len(shift)
    for i in range(len(rows)):
        source, target = values[rows[i]], out[i, first:]
        out[i, 0] = roots[i]
        for j in range(len(shift)):
            target[j] = less(source[j], shift[j]) * roots[i]


def single_gram(design: DenseDesign, rows: IndexArray, weights: FloatArray) -> FloatArray:
    """design.take(rows).gram(weights) in single precision, which is twice as fast."""
    result = np.zeros((design.n_columns, design.n_columns), dtype=np.float32)
    buffer = np.empty((max(1024, 2 * design.n_columns), design.n_columns), dtype=np.float32)
    shift, roots = frozen(design.shift), np.sqrt(weights)
    for span in blocks(len(rows), len(buffer)):
        block = buffer[: span.stop - span.start]
        values, chosen = design.values, rows[span]
        if not values.flags.c_contiguous:
            values, chosen = design.take(chosen).values, np.arange(len(block))
        _gather(frozen(values), shift, chosen, roots[span], block)
        result += block.T @ block
    return result.astype(np.float64)
