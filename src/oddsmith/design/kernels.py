"""Compiled products for the storages."""

import numpy as np
import scipy.sparse as sp

from oddsmith.arrays import Array, blocks
from oddsmith.design.dense import DenseDesign
from oddsmith.jit import frozen, kernel, less, unsigned


@kernel
def _upper_gram(data: Array, indices: Array, indptr: Array, weights: Array, out: Array) -> None:
    for i in range(len(weights)):
        stop = indptr[i + 1]
        for a in range(indptr[i], stop):
            row = out[indices[a]]
            scaled = weights[i] * data[a]
            for b in range(a, stop):
                row[indices[b]] += scaled * data[b]


def sparse_gram(matrix: sp.csr_array, weights: Array) -> Array:
    """Each row adds to the cells named by pairs of its indices: for categories, its codes."""
    out = np.zeros((matrix.shape[1], matrix.shape[1]))
    stored = frozen(matrix.data), unsigned(matrix.indices), unsigned(matrix.indptr)
    _upper_gram(*stored, frozen(np.ascontiguousarray(weights)), out)
    out += np.triu(out, 1).T
    return out


@kernel
def _gather(values: Array, shift: Array, rows: Array, roots: Array, out: Array) -> None:
    first = out.shape[1] - len(shift)
    for i in range(len(rows)):
        source, target = values[rows[i]], out[i, first:]
        out[i, 0] = roots[i]
        for j in range(len(shift)):
            target[j] = less(source[j], shift[j]) * roots[i]


def rough_gram(design: DenseDesign, rows: Array, weights: Array) -> Array:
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
