"""Binary loss and gradient of sparse rows, in one read of them. Dense columns may sit beside."""

from typing import cast

import numpy as np

from oddsmith.engine.design import SplitDesign
from oddsmith.engine.design.kernels import stored
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood.links import NO_WEIGHTS, binary
from oddsmith.engine.likelihood.plain import Chunk, RowLikelihood
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.jit import FAR_CELLS, fetch, frozen, in_order


@in_order
def _sums(
    data: Array, indices: Array, indptr: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, by_row: Array, sums: Array,
) -> float:  # fmt: skip
    """`by_row` gets the residuals and curvatures. `sums` is (p, 1), or (p, 3) for the Hessian too."""
    n = len(scores)
    height = min(500, 8 + int(3000.0 * n / (indptr[n] - indptr[0] + 1)))
    residuals, curvature, flat = by_row[0], by_row[1], sums.ravel()
    loss, one = 0.0, np.uint64(1)
    for top in range(0, n, height):
        end = min(top + height, n)
        for i in range(top, end):
            at, stop, even, odd = np.uint64(indptr[i]), np.uint64(indptr[i + 1]), 0.0, 0.0
            while at + one < stop:
                even += data[at] * coef[indices[at]]
                odd += data[at + one] * coef[indices[at + one]]
                at += one + one
            scores[i] += even + odd + (data[at] * coef[indices[at]] if at < stop else 0.0)
        rows = slice(top, end)
        loss += binary(
            scores[rows], y[rows], event, weights[rows], residuals[rows], curvature[rows]
        )
        ahead = np.intp(indptr[end]) - np.intp(indptr[top])
        for i in range(top, end):
            if len(data) > FAR_CELLS:
                first, count = (
                    np.intp(indptr[i]) + ahead,
                    np.intp(indptr[i + 1]) - np.intp(indptr[i]),
                )
                fetch(data, first * data.itemsize, count * data.itemsize)
                fetch(indices, first * indices.itemsize, count * indices.itemsize)
            residual, own = residuals[i], curvature[i]
            if sums.shape[1] == 1:
                for cell in range(indptr[i], indptr[i + 1]):
                    flat[indices[cell]] += residual * data[cell]
            else:
                for cell in range(indptr[i], indptr[i + 1]):
                    j, value = indices[cell], data[cell]
                    sums[j, 0] += residual * value
                    sums[j, 1] += own * value * value
                    sums[j, 2] += own * value
    return loss


class FusedSparse(RowLikelihood):
    """For one logit and a SplitDesign."""

    gives_curvature = True

    def __init__(self, rows: Rows, family: Logits) -> None:
        super().__init__(rows, family)
        self.stored = stored(cast(SplitDesign, rows.design).sparse.matrix)
        self.y = frozen(rows.y)
        self.weights = NO_WEIGHTS if rows.weights is None else frozen(rows.weights)

    def _sums(self, coef: Array, chunk: Chunk, scores: Array, curved: bool) -> tuple[float, Array]:
        (span, rows), (data, indices, indptr) = chunk, self.stored
        design = cast(SplitDesign, rows.design)
        dense_coef, sparse_coef = design.split(coef)
        out = scores[0, span]
        out[:] = design.dense.matvec(dense_coef)
        if rows.offset is not None:
            out += rows.offset[0]
        by_row, sums = np.empty((2, len(out))), np.zeros((sparse_coef.size, 3 if curved else 1))
        own = self.y[span], self.family.modelled[0], self.weights[span]
        ends = indptr[span.start : span.stop + 1]
        loss = _sums(data, indices, ends, sparse_coef.ravel(), *own, out, by_row, sums)
        dense = design.dense.rmatvec(by_row[: 1 + curved])
        if curved:
            dense = np.concatenate([dense[:1], design.dense.gram_diagonal(by_row[1:]), dense[1:]])
        return loss, design.merge(dense, sums.T)[:, None]
