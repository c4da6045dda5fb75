"""Binary loss, gradient and Hessian diagonal of a dense array, in one read of it."""

import math
from typing import cast

import numpy as np

from oddsmith.arrays import Array
from oddsmith.design import DenseDesign
from oddsmith.jit import frozen, kernel, less
from oddsmith.likelihood.plain import Chunk, RowLikelihood

_NONE = frozen(np.empty(0))


@kernel
def link(scores: Array, y: Array, event: int, weights: Array, slope: Array, bend: Array) -> float:
    """The loss of up to 1,000 rows. Writes their weighted residuals and curvatures."""
    loss, product = 0.0, 1.0
    for i in range(len(scores)):
        sign = 1.0 - 2.0 * (y[i] == event)
        wrong = sign * scores[i]
        small = math.exp(-abs(wrong))
        share = 1 / (1 + small)
        weight = weights[i] if len(weights) else 1.0
        slope[i] = weight * sign * share * (1.0 if wrong > 0 else small)
        bend[i] = weight * small * share * share
        loss += weight * (wrong + abs(wrong)) / 2
        if len(weights):
            loss += weight * math.log1p(small)
        else:
            product *= 1 + small  # at most 2^1000, and one logarithm serves all the rows
    return loss + math.log(product)


@kernel
def _by_rows(
    X: Array, start: int, shift: Array, coef: Array, y: Array, event: int, weights: Array,
    scores: Array, sums: Array,
) -> float:  # fmt: skip
    """C order: a few rows at a time, used again for the gradient while they are in cache."""
    n, p = len(scores), len(shift)
    gradient, diagonal = sums[0, 1:], sums[1, 1:]
    slope, bend = np.zeros(4), np.zeros(4)
    loss = 0.0
    for i in range(0, n, 4):
        count = min(4, n - i)
        a, b = X[start + i], X[start + min(i + 1, n - 1)]
        c, d = X[start + min(i + 2, n - 1)], X[start + min(i + 3, n - 1)]
        sa = sb = sc = sd = 0.0
        for j in range(p):
            sa += less(a[j], shift[j]) * coef[j]
            sb += less(b[j], shift[j]) * coef[j]
            sc += less(c[j], shift[j]) * coef[j]
            sd += less(d[j], shift[j]) * coef[j]
        found = (sa, sb, sc, sd)
        for r in range(4):
            if r < count:
                scores[i + r] += found[r]
            else:
                slope[r] = bend[r] = 0.0
        rows = slice(i, i + count)
        loss += link(scores[rows], y[rows], event, weights[rows], slope, bend)
        ra, rb, rc, rd = slope[0], slope[1], slope[2], slope[3]
        ha, hb, hc, hd = bend[0], bend[1], bend[2], bend[3]
        sums[0, 0] += ra + rb + rc + rd
        sums[1, 0] += ha + hb + hc + hd
        for j in range(p):
            xa, xb = less(a[j], shift[j]), less(b[j], shift[j])
            xc, xd = less(c[j], shift[j]), less(d[j], shift[j])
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
    height = min(1000, max(200, 80_000 // p))
    slope, bend = np.empty(height), np.empty(height)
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
        loss += link(block, y[rows], event, weights[rows], slope, bend)
        for i in range(count):
            sums[0, 0] += slope[i]
            sums[1, 0] += bend[i]
        for j in range(p):
            a, ma = X[j, stored], shift[j]
            gradient = diagonal = 0.0
            for i in range(count):
                x = less(a[i], ma)
                gradient += slope[i] * x
                diagonal += bend[i] * x * x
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
            _NONE if rows.weights is None else frozen(rows.weights),
            out,
            sums,
        )
        return loss, sums[:, None, 1 - design.first :]
