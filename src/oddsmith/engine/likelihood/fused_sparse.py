"""Binary loss and gradient of sparse rows, in one read of them. Dense columns may sit beside."""

from typing import cast

import numpy as np

from oddsmith.engine.design import SplitDesign
from oddsmith.engine.likelihood.fused_dense import NO_WEIGHTS, link
from oddsmith.engine.likelihood.plain import Chunk, RowLikelihood, RowPoint
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.jit import fetch, frozen, kernel, unsigned


@kernel
def _sums(
    data: Array, indices: Array, indptr: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, residuals: Array, gradient: Array,
) -> float:  # fmt: skip
    n = len(scores)
    height = min(500, max(4, 1500 * n // max(len(data), 1)))
    curvature = np.empty(height)
    loss = 0.0
    for top in range(0, n, height):
        end = min(top + height, n)
        for i in range(top, end):
            score = 0.0
            for at in range(indptr[i], indptr[i + 1]):
                score += data[at] * coef[indices[at]]
            scores[i] += score
        rows = slice(top, end)
        loss += link(scores[rows], y[rows], event, weights[rows], residuals[rows], curvature)
        ahead = np.intp(indptr[end]) - np.intp(indptr[top])
        for i in range(top, end):
            first, count = np.intp(indptr[i]) + ahead, np.intp(indptr[i + 1]) - np.intp(indptr[i])
            fetch(data, first * data.itemsize, count * data.itemsize)
            fetch(indices, first * indices.itemsize, count * indices.itemsize)
            residual = residuals[i]
            for at in range(indptr[i], indptr[i + 1]):
                gradient[indices[at]] += residual * data[at]
    return loss


@kernel
def _moments(data: Array, indices: Array, indptr: Array, curvature: Array, out: Array) -> None:
    for i in range(len(curvature)):
        for at in range(indptr[i], indptr[i + 1]):
            weighted = curvature[i] * data[at]
            out[indices[at], 0] += weighted * data[at]
            out[indices[at], 1] += weighted


def _stored(design: SplitDesign) -> tuple[Array, Array, Array]:
    matrix = design.sparse.matrix
    return frozen(matrix.data), unsigned(matrix.indices), unsigned(matrix.indptr)


class FusedSparse(RowLikelihood):
    """For one logit and a SplitDesign."""

    def _sums(self, coef: Array, chunk: Chunk, scores: Array) -> tuple[float, Array]:
        span, rows = chunk
        design = cast(SplitDesign, rows.design)
        dense_coef, sparse_coef = design.split(coef)
        out = scores[0, span]
        out[:] = design.dense.matvec(dense_coef)[0]
        if rows.offset is not None:
            out += rows.offset[0]
        residuals, gradient = np.empty((1, len(out))), np.zeros(sparse_coef.shape)
        loss = _sums(
            *_stored(design),
            frozen(np.ascontiguousarray(sparse_coef[0])),
            frozen(rows.y),
            self.family.modelled[0],
            NO_WEIGHTS if rows.weights is None else frozen(rows.weights),
            out,
            residuals[0],
            gradient[0],
        )
        return loss, design.merge(design.dense.rmatvec(residuals), gradient)[None]

    def diagonals(self, point: RowPoint) -> tuple[Array, Array]:
        def part(span: slice, rows: Rows) -> Array:
            design, curvature = cast(SplitDesign, rows.design), point.curvature(span)
            sparse = np.zeros((design.sparse.n_columns, 2))
            _moments(*_stored(design), curvature[0], sparse)
            dense = [design.dense.gram_diagonal(curvature), design.dense.rmatvec(curvature)]
            return design.merge(np.vstack(dense), sparse.T)

        both = self.total(part)
        return both[:1], both[1:]
