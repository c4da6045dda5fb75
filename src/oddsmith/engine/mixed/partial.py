"""Quadrature for the grouping with the most levels, and Laplace's approximation for the others.

Given the other effects v, the first grouping's levels are independent, and their loss Q(v) is found
exactly. The whole loss is Q + v'v / 2 + log det(S) / 2 at the mode of v, where S = I + Q''. So it is
exact where the other variances are zero, and nearly so where those groups are large.

Within one level let r, w and t be a row's first three derivatives at a node, and s = A'r the node's
gradient in the other effects that the level meets. With means over the nodes, Q' = E s and
Q'' = A' diag(E w) A - Var s (Louis 1982). The arrays of indices are those of a Structure.
"""

import math

import numpy as np

from oddsmith.engine.mixed.integral import Integral, Integrated
from oddsmith.engine.mixed.laplace import MAX_STEPS, Schur
from oddsmith.engine.mixed.plane import integrate_planes, plane_rule
from oddsmith.engine.mixed.quadrature import room_for
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array, FloatArray
from oddsmith.runtime.jit import kernel

SETTLED = 1e-8  # the longest step that may be left, in standard deviations of the effects
SLOW = 0.05  # a step that is this much of the one before calls for a fresh Hessian
TIMES_LAPLACE = {1: 10, 2: 200}  # the work of an evaluation, by the first grouping's random columns


@kernel
def _deviations(table: Array, pulls: Array, others: Array, slots: Array, count: int) -> Array:
    """(nodes, count): s - E s, from a level's table and its rows' weights times their signs."""
    found, mean = np.zeros((len(table), count)), np.zeros(count)
    for k in range(len(table)):
        for i in range(len(pulls)):
            for b in range(slots.shape[1]):
                found[k, slots[i, b]] += pulls[i] * table[k, 2 + i] * others[i, b]
        for m in range(count):
            mean[m] += table[k, 1] * found[k, m]
    return found - mean


@kernel
def _add_hessian(
    rows: tuple[Array, ...], fineness: float, modes: Array, indices: tuple[Array, ...], schur: Array
) -> None:
    """Add Q'' to the flat `schur`."""
    signs, weights, others = rows[2], rows[3], rows[4]
    starts, met_starts, met, slots, row_starts = indices
    scratch, room = room_for(starts)
    for g in range(len(modes)):
        a, b = starts[g], starts[g + 1]
        _, table, _, room = plane_rule(rows, a, b, fineness, modes[g], scratch, room)
        own, places = met[met_starts[g] : met_starts[g + 1]], slots[a:b] - met_starts[g]
        deviations = _deviations(table, weights[a:b] * signs[a:b], others[a:b], places, len(own))
        hessian = np.zeros((len(own), len(own)))
        for k in range(len(table)):
            for m in range(len(own)):
                weighted = table[k, 1] * deviations[k, m]
                for j in range(len(own)):
                    hessian[m, j] -= weighted * deviations[k, j]
        for i in range(b - a):
            curvature = 0.0
            for k in range(len(table)):
                curvature += weights[a + i] * table[k, 1] * table[k, 2 + i] * (1 - table[k, 2 + i])
            for m in range(places.shape[1]):
                for j in range(places.shape[1]):
                    product = others[a + i, m] * others[a + i, j]
                    hessian[places[i, m], places[i, j]] += curvature * product
        for m in range(len(own)):
            for j in range(len(own)):
                schur[row_starts[own[m]] + own[j]] += hessian[m, j]


@kernel
def _gradients(
    rows: tuple[Array, ...],
    fineness: float,
    modes: Array,
    indices: tuple[Array, ...],
    inverse: Array,
    response: Array,
) -> tuple[Array, Array]:
    """The gradient of Q + tr(V Q'') / 2 - response'Q' in the scores (n,) and the loadings (n, D).

    V is the flat `inverse` of S, and is held, as are the scores where the other loadings change.
    The last two terms are a mean over the nodes of some c, so their derivative in a row's score is
    E c' - Cov(r, c).
    """
    scores, first, signs, weights, others = rows
    starts, met_starts, met, slots, row_starts = indices
    d, width = len(first), others.shape[1]
    in_scores, in_loadings = np.zeros(len(scores)), np.zeros((len(scores), d + width))
    scratch, room = room_for(starts)
    for g in range(len(modes)):
        a, b = starts[g], starts[g + 1]
        _, table, seconds, room = plane_rule(rows, a, b, fineness, modes[g], scratch, room)
        own, places = met[met_starts[g] : met_starts[g + 1]], slots[a:b] - met_starts[g]
        deviations = _deviations(table, weights[a:b] * signs[a:b], others[a:b], places, len(own))
        block = np.empty((len(own), len(own)))  # of V
        for m in range(len(own)):
            for j in range(len(own)):
                block[m, j] = inverse[row_starts[own[m]] + own[j]]
        products, variances = np.zeros((b - a, width)), np.zeros(b - a)  # V a, and a'V a
        for i in range(b - a):
            for m in range(width):
                for j in range(width):
                    products[i, m] += block[places[i, m], places[i, j]] * others[a + i, j]
                variances[i] += products[i, m] * others[a + i, m]
        moves, terms = np.empty_like(deviations), np.zeros(len(table))  # minus dc/ds, and c
        mean_term = 0.0
        for k in range(len(table)):
            for m in range(len(own)):
                total = 0.0
                for j in range(len(own)):
                    total += block[m, j] * deviations[k, j]
                moves[k, m] = total + response[own[m]]
                terms[k] -= (total / 2 + response[own[m]]) * deviations[k, m]
            for i in range(b - a):
                miss = table[k, 2 + i]
                terms[k] += weights[a + i] * miss * (1 - miss) * variances[i] / 2
            mean_term += table[k, 1] * terms[k]
        for k in range(len(table)):
            for i in range(b - a):
                miss, weight = table[k, 2 + i], table[k, 1] * weights[a + i]
                residual, curvature = weight * signs[a + i] * miss, weight * miss * (1 - miss)
                third = curvature * signs[a + i] * (1 - 2 * miss)
                slope = residual * (1 + mean_term - terms[k]) + third * variances[i] / 2
                for m in range(width):
                    move = moves[k, places[i, m]]
                    slope -= curvature * others[a + i, m] * move
                    in_loadings[a + i, d + m] += curvature * products[i, m] - residual * move
                in_scores[a + i] += slope
                in_loadings[a + i, 0] += slope * table[k, 0]
                if d > 1:
                    in_loadings[a + i, 1] += slope * seconds[k]
    return in_scores, in_loadings


class Partial(Integral):
    _last: tuple[FloatArray, FloatArray, Schur] | None = None  # both sets of modes, and S^-1

    @property
    def work(self) -> float:
        first, *others = self.structure.by_grouping
        factor = TIMES_LAPLACE.get(first.shape[1], math.inf) if others else math.inf
        return factor * self.structure.work

    def at(self, scores: FloatArray, loadings: FloatArray) -> Integrated:
        structure = self.structure
        count, d = structure.by_grouping[0].shape
        first, others = loadings[:, :d].T.copy(), loadings[:, d:].copy()
        places = structure.places[:, d:] - structure.n_first
        matrix = structure.matrix(loadings)[:, structure.n_first :]
        modes: FloatArray = np.zeros((count, d))
        effects: FloatArray = np.zeros(matrix.shape[1])
        schur = None
        if self._last is not None:
            modes, effects, schur = self._last[0].copy(), *self._last[1:]
        self._last = None

        def rows(effects: FloatArray) -> tuple[FloatArray, ...]:
            return scores + matrix @ effects, first, self.signs, self.weights, others

        def given(effects: FloatArray) -> tuple[float, FloatArray]:
            loss, slopes = integrate_planes(rows(effects), self.fineness, modes, structure.starts)
            return float(loss + effects @ effects / 2), slopes[0] @ matrix + effects

        def inverted(effects: FloatArray) -> Schur:
            found = Schur(structure)
            _add_hessian(rows(effects), self.fineness, modes, structure.indices, found.flat)
            found.invert()
            return found

        (loss, gradient), before = given(effects), math.inf
        for _ in range(MAX_STEPS):
            progress.tick()
            fresh = schur is None
            schur = schur or inverted(effects)
            step = schur.times(gradient[:, None])[:, 0]
            if (size := float(np.abs(step).max())) <= SETTLED:
                break
            if not fresh and size > min(SLOW * before, 0.2):
                schur = None
                continue
            while not (trial := given(effects - step))[0] <= loss * (1 + 1e-9):
                if not np.abs(step := step / 2).max() > SETTLED:
                    raise np.linalg.LinAlgError
            effects, before = effects - step, size
            loss, gradient = trial
        else:
            raise np.linalg.LinAlgError
        effects = effects - step
        schur = inverted(effects)
        # The mode moves with the parameters. The loss is flat in it, but the determinant is not.
        fixed = rows(effects), self.fineness, modes, structure.indices, schur.flat
        in_effects = _gradients(*fixed, np.zeros(len(effects)))[0] @ matrix + effects
        in_scores, in_loadings = _gradients(*fixed, schur.times(in_effects[:, None])[:, 0])
        in_loadings[:, d:] += in_scores[:, None] * effects[places]
        self._last = modes, effects, schur
        return loss + schur.log_determinant / 2, in_scores, in_loadings
