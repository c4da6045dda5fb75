"""Binary loss, gradient and Hessian diagonal of a dense array, in one read of it."""

import math
from typing import cast

import numpy as np

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.likelihood.plain import Chunk, RowLikelihood
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.jit import fetch, frozen, kernel, less

NO_WEIGHTS = frozen(np.empty(0))


@kernel
def link(
    scores: Array, y: Array, event: int, weights: Array, slope: Array, curvature: Array
) -> float:
    """The loss of up to 1,000 rows. Writes their weighted residuals and curvatures."""
    loss, product = 0.0, 1.0
    for i in range(len(scores)):
        sign = 1.0 - 2.0 * (y[i] == event)
        wrong = sign * scores[i]
        small = math.exp(-abs(wrong))
        share = 1 / (1 + small)
        weight = weights[i] if len(weights) else 1.0
        slope[i] = weight * sign * share * (1.0 if wrong > 0 else small)
        curvature[i] = weight * small * share * share
        loss += weight * (wrong + abs(wrong)) / 2
        if len(weights):
            loss += weight * math.log1p(small)
        else:
            product *= 1 + small  # at most 2^1000, and one logarithm serves all the rows
    return loss + math.log(product)


@kernel
def _four(first: int, last: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return np.uint64(first), np.uint64(second), np.uint64(third), np.uint64(fourth)


@kernel
def _by_rows(
    X: Array, start: int, shift: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, sums: Array,
) -> float:  # fmt: skip
    """C order: a few rows at a time, four abreast, used again while they are in cache."""
    n, p = len(scores), len(shift)
    height = 4 * min(16, max(1, 600 // p))
    gradient, diagonal = sums[0, 1:], sums[1, 1:]
    slope, curvature, found = np.zeros(height), np.zeros(height), np.zeros(height)
    last, stride = start + n - 1, X.strides[0]
    loss = 0.0
    for top in range(0, n, height):
        count = min(height, n - top)
        for r in range(0, count, 4):
            a, b, c, d = _four(start + top + r, last)
            sa = sb = sc = sd = 0.0
            for j in range(p):
                sa += less(X[a, j], shift[j]) * coef[j]
                sb += less(X[b, j], shift[j]) * coef[j]
                sc += less(X[c, j], shift[j]) * coef[j]
                sd += less(X[d, j], shift[j]) * coef[j]
            found[r], found[r + 1], found[r + 2], found[r + 3] = sa, sb, sc, sd
        for r in range(count):
            scores[top + r] += found[r]
        for r in range(count, height):  # these repeat the last row, and must add nothing
            slope[r] = curvature[r] = 0.0
        rows = slice(top, top + count)
        loss += link(scores[rows], y[rows], event, weights[rows], slope, curvature)
        for r in range(0, count, 4):
            fetch(X, (start + top + height + r) * stride, 4 * stride)
            a, b, c, d = _four(start + top + r, last)
            ra, rb, rc, rd = slope[r], slope[r + 1], slope[r + 2], slope[r + 3]
            ha, hb, hc, hd = curvature[r], curvature[r + 1], curvature[r + 2], curvature[r + 3]
            sums[0, 0] += ra + rb + rc + rd
            sums[1, 0] += ha + hb + hc + hd
            for j in range(p):
                xa, xb = less(X[a, j], shift[j]), less(X[b, j], shift[j])
                xc, xd = less(X[c, j], shift[j]), less(X[d, j], shift[j])
                gradient[j] += ra * xa + rb * xb + rc * xc + rd * xd
                diagonal[j] += ha * xa * xa + hb * xb * xb + hc * xc * xc + hd * xd * xd
    return loss


@kernel
def _by_columns(
    X: Array, start: int, shift: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, sums: Array,
) -> float:  # fmt: skip
    """Fortran order, given as its transpose: a block of rows at a time, four columns abreast."""
    n, p = len(scores), len(shift)
    height = min(1000, max(64, 25_600 // p))
    slope, curvature = np.empty(height), np.empty(height)
    loss = 0.0
    for top in range(0, n, height):
        count = min(height, n - top)
        rows, stored = slice(top, top + count), slice(start + top, start + top + count)
        block = scores[rows]
        for j in range(0, p - 3, 4):
            a, b, c, d = X[j, stored], X[j + 1, stored], X[j + 2, stored], X[j + 3, stored]
            ma, mb, mc, md = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
            wa, wb, wc, wd = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
            for i in range(count):
                near = less(a[i], ma) * wa + less(b[i], mb) * wb
                block[i] += near + less(c[i], mc) * wc + less(d[i], md) * wd
        for j in range(p - p % 4, p):
            a, ma, wa = X[j, stored], shift[j], coef[j]
            for i in range(count):
                block[i] += less(a[i], ma) * wa
        loss += link(block, y[rows], event, weights[rows], slope, curvature)
        for i in range(count):
            sums[0, 0] += slope[i]
            sums[1, 0] += curvature[i]
        for j in range(p):
            fetch(X, j * X.strides[0] + (start + top + height) * X.itemsize, height * X.itemsize)
            a, ma = X[j, stored], shift[j]
            gradient = diagonal = 0.0
            for i in range(count):
                x = less(a[i], ma)
                gradient += slope[i] * x
                diagonal += curvature[i] * x * x
            sums[0, j + 1] += gradient
            sums[1, j + 1] += diagonal
    return loss


class FusedDense(RowLikelihood):
    """For one logit and a DenseDesign whose array is contiguous in either order."""

    def _sums(self, coef: Array, chunk: Chunk, scores: Array) -> tuple[float, Array]:
        span, rows = chunk
        design = cast(DenseDesign, self.rows.design)
        by_rows = design.values.flags.c_contiguous
        out = scores[0, span]
        out[:] = coef[0, 0] if design.intercept else 0
        if rows.offset is not None:
            out += rows.offset[0]
        sums = np.zeros((2, len(design.shift) + 1))
        loss = (_by_rows if by_rows else _by_columns)(
            frozen(design.values if by_rows else design.values.T),
            span.start,
            frozen(design.shift),
            frozen(coef[0, design.first :]),
            frozen(rows.y),
            self.family.modelled[0],
            NO_WEIGHTS if rows.weights is None else frozen(rows.weights),
            out,
            sums,
        )
        return loss, sums[:, None, 1 - design.first :]
