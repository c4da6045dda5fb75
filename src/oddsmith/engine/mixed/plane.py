"""The nodes of a level that has one effect or two, such as an intercept and a slope.

For two, each node of the second effect has a line of nodes of the first, from quadrature.py.
"""

import math

import numpy as np

from oddsmith.engine.mixed.quadrature import (
    FIRST_NODES,
    MOST_NODES,
    NEGLIGIBLE,
    level_rule,
    node_spacing,
    room_for,
)
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.jit import kernel

NEAR = 0.5  # to the second effect's mode, in standard deviations
LEAST_SHARE = 1e-13  # of the integral: nodes with less, in the corners, are left out


@kernel
def _derivatives(
    table: Array, loadings: Array, signs: Array, weights: Array
) -> tuple[float, float]:
    """The first two derivatives of a line's loss in an effect with these loadings (Louis 1982)."""
    mean = square = curvature = 0.0
    for k in range(len(table)):
        slope = 0.0
        for i in range(len(loadings)):
            pull = weights[i] * loadings[i] * table[k, 2 + i]
            slope += signs[i] * pull
            curvature += table[k, 1] * loadings[i] * pull * (1 - table[k, 2 + i])
        mean += table[k, 1] * slope
        square += table[k, 1] * slope * slope
    return mean, max(curvature - square + mean * mean, 0.0)


@kernel
def plane_rule(
    rows: tuple[Array, ...],
    a: int,
    b: int,
    fineness: float,
    modes: Array,
    scratch: Array,
    room: Array,
) -> tuple[float, Array, Array, Array]:
    """As `level_rule` for the rows from a to b, with each node's second effect before the room.

    `rows` start with the scores, the (d, n) loadings, the signs and the weights. `modes` (d,) are
    guesses, and are improved in place.
    """
    scores, first, signs, weights = rows[0][a:b], rows[1][0, a:b], rows[2][a:b], rows[3][a:b]
    if len(modes) == 1:
        loss, line, room = level_rule(
            scores, first, signs, weights, fineness, modes[0], scratch, room
        )
        modes[0] = line[0, 0]
        return loss, line, room[:0], room
    second = rows[1][1, a:b]
    low, high, curvature = -np.inf, np.inf, 1.0
    for _ in range(200):  # Newton's method in a bracket, as for the first
        _, line, room = level_rule(
            scores + second * modes[1], first, signs, weights, fineness, modes[0], scratch, room
        )
        slope, curvature = _derivatives(line, second, signs, weights)
        modes[0], slope, curvature = line[0, 0], slope + modes[1], curvature + 1
        if slope * slope < NEAR**2 * curvature:
            break
        low = max(low, min(modes[1], modes[1] - slope))
        high = min(high, max(modes[1], modes[1] - slope))
        step = -slope / curvature
        modes[1] = modes[1] + step if abs(step) < 0.7 * (high - low) else (low + high) / 2
    spacing = node_spacing(curvature, np.abs(second).max()) / fineness
    table, seconds = np.empty((FIRST_NODES**2, 2 + b - a)), np.empty(FIRST_NODES**2)
    count, least, mass = 0, 0.0, 0.0
    for side in (1, -1):
        guess = modes[0]
        for k in range(side < 0, MOST_NODES):
            effect = modes[1] + side * k * spacing
            inner, line, room = level_rule(
                scores + second * effect, first, signs, weights, fineness, guess, scratch, room
            )
            guess = line[0, 0]
            height = inner + effect * effect / 2
            if k == 0:
                least = height
            share = math.exp(least - height)
            if not share > NEGLIGIBLE:
                break
            mass += share
            while count + len(line) > len(table):
                table, seconds = np.concatenate((table, table)), np.concatenate((seconds, seconds))
            for j in range(len(line)):
                if line[j, 1] * share > LEAST_SHARE:
                    for i in range(line.shape[1]):
                        table[count, i] = line[j, i]
                    table[count, 1], seconds[count] = line[j, 1] * share, effect
                    count += 1
    for j in range(count):
        table[j, 1] /= mass
    loss = least - math.log(mass * spacing / math.sqrt(2 * math.pi))
    return loss, table[:count], seconds[:count], room


@kernel
def integrate_planes(
    rows: tuple[Array, ...], fineness: float, modes: Array, starts: Array
) -> tuple[float, Array]:
    """The levels' whole loss, and (1 + d, n) its gradient in the scores and then the loadings."""
    total, means = 0.0, np.zeros((1 + modes.shape[1], starts[-1]))
    scratch, room = room_for(starts)
    for g in range(len(modes)):
        a, b = starts[g], starts[g + 1]
        loss, table, seconds, room = plane_rule(rows, a, b, fineness, modes[g], scratch, room)
        total += loss
        for k in range(len(table)):
            for i in range(b - a):
                miss = table[k, 1] * table[k, 2 + i]
                means[0, a + i] += miss
                means[1, a + i] += miss * table[k, 0]
                if len(seconds):
                    means[2, a + i] += miss * seconds[k]
    return total, means * (rows[2] * rows[3])
