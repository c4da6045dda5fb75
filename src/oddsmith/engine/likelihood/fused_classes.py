"""Softmax and one-vs-rest: each block of rows goes through both products while it is in cache."""

import math

import numpy as np

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.likelihood.fused_dense import NO_WEIGHTS, link
from oddsmith.engine.likelihood.plain import Chunk, RowLikelihood
from oddsmith.runtime.arrays import Array, blocks
from oddsmith.runtime.jit import frozen, kernel


@kernel
def _softmax(
    scores: Array, y: Array, modelled: Array, base: float, weights: Array, out: Array
) -> float:
    """As Family.losses. `base` is 1 if there is a baseline class, and otherwise 0."""
    k, n = scores.shape
    loss = 0.0
    for i in range(n):
        top = 0.0 if base else scores[0, i]
        for a in range(k):
            top = max(top, scores[a, i])
        own, own_score = -1, 0.0
        mine, others = math.exp(-top) if base else 0.0, 0.0
        for a in range(k):
            out[a, i] = math.exp(scores[a, i] - top)
            if modelled[a] == y[i]:
                own, own_score = a, scores[a, i]
            else:
                others += out[a, i]
        if own >= 0:
            mine, others = out[own, i], others + mine
            out[own, i] = -others
        weight = weights[i] if len(weights) else 1.0
        loss += weight * (math.log(mine + others) + (top - own_score))
        share = weight / (mine + others)
        for a in range(k):
            out[a, i] *= share
    return loss


@kernel
def _one_vs_rest(scores: Array, y: Array, weights: Array, out: Array) -> float:
    curvature, loss = np.empty(1000), 0.0
    for a in range(len(scores)):
        for top in range(0, len(y), 1000):
            rows = slice(top, top + 1000)
            loss += link(scores[a, rows], y[rows], a, weights[rows], out[a, rows], curvature)
    return loss


class FusedClasses(RowLikelihood):
    """For several logits and any storage."""

    def _link(self, scores: Array, y: Array, weights: Array, out: Array) -> float:
        family = self.family
        if not family.coupled:
            return _one_vs_rest(scores, y, weights, out)
        base = float(not family.symmetric)
        return _softmax(scores, y, np.array(family.modelled), base, weights, out)

    def _sums(self, coef: Array, chunk: Chunk, scores: Array) -> tuple[float, Array]:
        span, rows = chunk
        design, y = rows.design, frozen(rows.y)
        weights = NO_WEIGHTS if rows.weights is None else frozen(rows.weights)
        if not isinstance(design, DenseDesign):
            scores[:, span] = found = rows.scores(coef)
            residuals = np.empty(found.shape)
            return self._link(found, y, weights, residuals), design.rmatvec(residuals)[None]

        # Products this small go to BLAS's kernels that work without repacking their operands.
        k, first = len(coef), design.first
        height = max(32, min(4096, 80_000 // design.n_columns, 900_000 // coef.size))
        slopes = np.ascontiguousarray(coef[:, first:])
        constant = np.zeros((k, 1))
        if design.intercept:
            constant[:, 0] = coef[:, 0] if design.far else coef[:, 0] - slopes @ design.shift
        loss, gradient, sums = 0.0, np.zeros(slopes.shape), np.zeros(k)
        for part in blocks(design.n_rows, height):
            block = design.values[part]
            block = block - design.shift if design.far else block.astype(np.float64, copy=False)
            found = slopes @ block.T
            found += constant if rows.offset is None else constant + rows.offset[:, part]
            scores[:, span][:, part] = found
            residuals = np.empty(found.shape)
            loss += self._link(found, y[part], weights[part], residuals)
            gradient += residuals @ block
            sums += residuals.sum(axis=1)
        if not design.far:
            gradient -= np.outer(sums, design.shift)
        return loss, (np.column_stack([sums, gradient]) if first else gradient)[None]
