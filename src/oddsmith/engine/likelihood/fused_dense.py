"""Binary loss, gradient and Hessian diagonal of a dense array, in one read of it.

Both kernels write the rows' scores, which come in holding any offset, and add to `sums`: (1, p) for
the gradient, or (3, p) with the Hessian's diagonal and its intercept row. `coef` and `sums` start
with the intercept, if there is one.
"""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import DenseDesign
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood.links import NO_WEIGHTS, binary
from oddsmith.engine.likelihood.plain import Chunk, RowLikelihood
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.jit import FAR_CELLS, fetch, frozen, in_order, kernel, less
from oddsmith.runtime.lanes import LANES, add_to, load, load_first, total, widened, zeros_for


@in_order
def _by_rows(
    X: Array, start: int, shift: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, sums: Array,
) -> float:  # fmt: skip
    """C order: a few rows at a time, four abreast, used again while they are in cache."""
    n, p = len(scores), X.shape[1]
    first, width = len(coef) - p, p + -p % LANES
    # Whole lanes of the shift, the slopes and the three sums, starting on a cache line.
    work = np.zeros(5 * width + LANES)
    centres = np.intp(-work.ctypes.data % 64 // 8)
    slopes, gradient, diagonal, cross = (
        centres + width,
        centres + 2 * width,
        centres + 3 * width,
        centres + 4 * width,
    )
    for j in range(p):
        work[centres + j], work[slopes + j] = shift[j], coef[first + j]
    height = 4 * min(64, max(1, 800 // p))
    slope, curvature, found = np.zeros(height), np.zeros(height), np.zeros(height)
    last, is_far, constant = (start + n - 1) * p, X.size > FAR_CELLS, coef[0] * first
    loss = sum_slopes = sum_curvatures = 0.0
    for top in range(0, n, height):
        count = min(height, n - top)
        for r in range(0, count, 4):
            a = (start + top + r) * p
            b, c, d = min(a + p, last), min(a + 2 * p, last), min(a + 3 * p, last)
            sa = sb = sc = sd = zeros_for(work)
            for j in range(0, p, LANES):
                centre, own, left = load(work, centres + j), load(work, slopes + j), p - j
                sa = sa + (widened(load_first(X, a + j, left)) - centre) * own
                sb = sb + (widened(load_first(X, b + j, left)) - centre) * own
                sc = sc + (widened(load_first(X, c + j, left)) - centre) * own
                sd = sd + (widened(load_first(X, d + j, left)) - centre) * own
            found[r], found[r + 1], found[r + 2], found[r + 3] = (
                total(sa),
                total(sb),
                total(sc),
                total(sd),
            )
        rows = slice(top, top + count)
        block = scores[rows]
        for r in range(count):
            block[r] += found[r] + constant
        for r in range(count, height):  # these repeat the last row, and must add nothing
            slope[r] = curvature[r] = 0.0
        loss += binary(block, y[rows], event, weights[rows], slope, curvature)
        for r in range(0, count, 4):
            a = (start + top + r) * p
            b, c, d = min(a + p, last), min(a + 2 * p, last), min(a + 3 * p, last)
            ra, rb, rc, rd = slope[r], slope[r + 1], slope[r + 2], slope[r + 3]
            ha, hb, hc, hd = curvature[r], curvature[r + 1], curvature[r + 2], curvature[r + 3]
            sum_slopes += (ra + rb) + (rc + rd)
            sum_curvatures += (ha + hb) + (hc + hd)
            for j in range(0, p, LANES):
                if is_far:  # the next block, at the pace at which this one is used
                    fetch(X, (a + height * p + 4 * j) * X.itemsize, 4 * LANES * X.itemsize)
                centre, left = load(work, centres + j), p - j
                xa = widened(load_first(X, a + j, left)) - centre
                xb = widened(load_first(X, b + j, left)) - centre
                xc = widened(load_first(X, c + j, left)) - centre
                xd = widened(load_first(X, d + j, left)) - centre
                add_to(work, gradient + j, (xa * ra + xb * rb) + (xc * rc + xd * rd))
                if len(sums) > 1:
                    wa, wb, wc, wd = xa * ha, xb * hb, xc * hc, xd * hd
                    add_to(work, diagonal + j, (wa * xa + wb * xb) + (wc * xc + wd * xd))
                    add_to(work, cross + j, (wa + wb) + (wc + wd))
    for row in range(len(sums)):
        sums[row, 0] = sum_curvatures if row else sum_slopes
        for j in range(p):
            sums[row, first + j] = work[gradient + row * width + j]
    return loss


@kernel
def _by_columns(
    X: Array, start: int, shift: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, sums: Array,
) -> float:  # fmt: skip
    """Fortran order, given as its transpose: a block of rows at a time, four columns abreast."""
    n, p = len(scores), len(X)
    first, height = len(coef) - p, min(1024, max(64, 25_600 // p // 32 * 32))
    slope, curvature = np.empty(height), np.empty(height)
    loss, is_far = 0.0, X.size > FAR_CELLS
    for top in range(0, n, height):
        count = min(height, n - top)
        rows, stored = slice(top, top + count), slice(start + top, start + top + count)
        block = scores[rows]
        for i in range(count * first):
            block[i] += coef[0]
        for j in range(0, p - 3, 4):
            a, b, c, d = X[j, stored], X[j + 1, stored], X[j + 2, stored], X[j + 3, stored]
            ma, mb, mc, md = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
            wa, wb, wc, wd = (
                coef[first + j],
                coef[first + j + 1],
                coef[first + j + 2],
                coef[first + j + 3],
            )
            for i in range(count):
                near = less(a[i], ma) * wa + less(b[i], mb) * wb
                block[i] += near + less(c[i], mc) * wc + less(d[i], md) * wd
        for j in range(p - p % 4, p):
            a, ma, wa = X[j, stored], shift[j], coef[first + j]
            for i in range(count):
                block[i] += less(a[i], ma) * wa
        loss += binary(block, y[rows], event, weights[rows], slope, curvature)
        for row in range(len(sums) * first):
            values, own = curvature if row else slope, 0.0
            for i in range(count):
                own += values[i]
            sums[row, 0] += own
        for j in range(p):
            if is_far:
                fetch(
                    X, j * X.strides[0] + (start + top + height) * X.itemsize, height * X.itemsize
                )
            a, ma = X[j, stored], shift[j]
            gradient = diagonal = cross = 0.0
            for i in range(count):
                x = less(a[i], ma)
                gradient += slope[i] * x
                diagonal += curvature[i] * x * x
                cross += curvature[i] * x
            sums[0, first + j] += gradient
            if len(sums) > 1:
                sums[1, first + j] += diagonal
                sums[2, first + j] += cross
    return loss


class FusedDense(RowLikelihood):
    """For one logit and a DenseDesign whose array is contiguous in either order."""

    gives_curvature = True

    def __init__(self, rows: Rows, family: Logits) -> None:
        super().__init__(rows, family)
        self.design = design = cast(DenseDesign, rows.design)
        by_rows = design.values.flags.c_contiguous
        self.kernel = _by_rows if by_rows else _by_columns
        self.values = frozen(design.values if by_rows else design.values.T)
        self.shift, self.y = frozen(design.shift), frozen(rows.y)
        self.weights = NO_WEIGHTS if rows.weights is None else frozen(rows.weights)

    @cached_property
    def rough(self) -> "FusedDense":
        """Wide rows take many passes, each bound by memory, so a copy of half the size pays."""
        design = self.design
        wide = design.n_columns > thresholds.WIDE_COLUMNS and design.values.dtype == np.float64
        if not (wide and FAR_CELLS < design.cells <= thresholds.COPIED_BYTES / 4):
            return self
        values = np.subtract(
            design.values, design.shift, out=np.empty_like(design.values, np.float32)
        )
        single = DenseDesign(
            values, 0 * design.shift, intercept=design.intercept, far=False, compiled=True
        )
        rough = FusedDense(replace(self.rows, design=single), self.family)
        rough.epsilon = single.epsilon
        return rough

    def _sums(self, coef: Array, chunk: Chunk, scores: Array, curved: bool) -> tuple[float, Array]:
        span, rows = chunk
        out, sums = scores[0, span], np.zeros((3 if curved else 1, coef.size))
        out[:] = 0 if rows.offset is None else rows.offset[0]
        own = self.y[span], self.family.modelled[0], self.weights[span]
        return self.kernel(
            self.values, span.start, self.shift, coef.ravel(), *own, out, sums
        ), sums[:, None]
