"""The integral over one normal effect for each level, by adaptive quadrature.

Each level's nodes are evenly spaced about its mode, and are added on either side until the integrand
vanishes. For a smooth integrand that rule's error falls exponentially with the spacing (Trefethen
and Weideman 2014), and unlike Gauss-Hermite's it does so for a large variance too.

A row's log-odds at the effect u are score + loading * u. Its `sign` is -1 for an event and otherwise
1, and its `miss` is the probability of the outcome that it did not have.
"""

import math

import numpy as np

from oddsmith.runtime import threads
from oddsmith.runtime.arrays import Array, BoolArray, FloatArray, IndexArray
from oddsmith.runtime.jit import kernel

# The spacing stays below both of these.
IN_DEVIATIONS = 0.85  # of the effect, given the level's outcomes
IN_LOG_ODDS = 0.55
NEGLIGIBLE = 2e-12  # of the integrand, beside its value at the mode
LARGEST = 300.0  # log-odds, of which two exponentials can be multiplied
FIRST_NODES = 32  # for which there is room, until a level needs more
MOST_NODES = 100_000
PIECE_ROWS = 25_000  # worth a thread's while


@kernel
def node_spacing(curvature: Array, loading: Array) -> Array:
    """For an integrand whose logarithm has that curvature, and rows with at most that loading."""
    return 1 / np.sqrt(curvature / IN_DEVIATIONS**2 + (loading / IN_LOG_ODDS) ** 2)


@kernel
def _mode(
    scores: Array, loadings: Array, signs: Array, weights: Array, effect: float, odds: Array
) -> tuple[float, float]:
    """The mode, to a tenth of a standard deviation, and the curvature there.

    It is found by Newton's method in a bracket. `odds` get each row's odds of a miss there.
    """
    low, high, curvature = -np.inf, np.inf, 1.0
    for _ in range(200):
        slope, curvature = effect, 1.0
        for i in range(len(scores)):
            odds[i] = math.exp(min(signs[i] * (scores[i] + loadings[i] * effect), LARGEST))
        for i in range(len(scores)):
            hit = 1 / (1 + odds[i])
            pull = weights[i] * loadings[i] * odds[i] * hit
            slope += signs[i] * pull
            curvature += loadings[i] * pull * hit
        if slope * slope < 1e-2 * curvature:
            break
        if slope > 0:  # the curvature is at least 1, so the mode is within `slope` of here
            low, high = max(low, effect - slope), effect
        else:
            low, high = effect, min(high, effect - slope)
        step = -slope / curvature
        effect = effect + step if abs(step) < 0.7 * (high - low) else (low + high) / 2
    return effect, curvature


@kernel
def _loss(odds: Array, weights: Array) -> tuple[float, float]:
    """The rows' loss as a + log(b). The running product b spares nearly all the logarithms."""
    total, product = 0.0, 1.0
    for i in range(len(odds)):
        if weights[i] != 1:
            total += weights[i] * math.log(1 + odds[i])
            continue
        product *= 1 + odds[i]
        if product > 1e40:
            total += math.log(product)
            product = 1.0
    return total, product


@kernel
def room_for(starts: Array) -> tuple[Array, Array]:
    """The working arrays of `level_rule`, for any of these levels."""
    return np.empty((3, np.diff(starts).max())), np.empty(FIRST_NODES)


@kernel
def level_rule(
    scores: Array,
    loadings: Array,
    signs: Array,
    weights: Array,
    fineness: float,
    guess: float,
    scratch: Array,
    room: Array,
) -> tuple[float, Array, Array]:
    """One level's loss; a table with a line for each node; and `room`, which holds that table.

    A line has the node, its share of the integral, and each row's miss. The first is the mode's.
    """
    n = len(scores)
    width = n + 2
    at_mode, odds, ratios = scratch[0, :n], scratch[1, :n], scratch[2, :n]
    mode, curvature = _mode(scores, loadings, signs, weights, guess, at_mode)
    steepest = excess = 0.0
    for i in range(n):
        steepest = max(steepest, abs(loadings[i]))
        excess += weights[i] * max(signs[i] * (scores[i] + loadings[i] * mode) - LARGEST, 0.0)
    spacing = node_spacing(curvature, steepest) / fineness
    up = down = 1.0
    for i in range(n):
        if i == 0 or loadings[i] != loadings[i - 1]:
            up = math.exp(loadings[i] * spacing)
            down = 1 / up
        ratios[i] = up if signs[i] > 0 else down
    first_total, first_product = _loss(at_mode, weights)
    count, mass, narrowing = 0, 0.0, math.exp(-spacing * spacing)
    for side in (1, -1):
        # The normal density falls by a factor that itself falls by `narrowing` at each node.
        density, fall = 1.0, math.exp(-spacing * (side * mode + spacing / 2))
        for i in range(n):
            odds[i] = at_mode[i]
            ratios[i] = ratios[i] if side > 0 else 1 / ratios[i]
        for k in range(side < 0, MOST_NODES):
            share = 1.0
            if k > 0:
                for i in range(n):
                    odds[i] *= ratios[i]
                total, product = _loss(odds, weights)
                density *= fall
                fall *= narrowing
                share = density * first_product / product
                if total != first_total:
                    share *= math.exp(first_total - total)
                if not share > NEGLIGIBLE:
                    break
            line = count * width
            if line + width > len(room):
                room = np.concatenate((room, np.empty(line + FIRST_NODES * width)))
            room[line], room[line + 1] = mode + side * k * spacing, share
            misses = room[line + 2 : line + width]
            for i in range(n):
                misses[i] = odds[i] / (1 + odds[i])
            mass += share
            count += 1
    for k in range(count):
        room[k * width + 1] /= mass
    height = first_total + excess + mode * mode / 2
    loss = height + math.log(first_product * math.sqrt(2 * math.pi) / (mass * spacing))
    return loss, room[: count * width].reshape(count, width), room


@kernel
def _integrate(
    starts: Array,
    scores: Array,
    loadings: Array,
    signs: Array,
    weights: Array,
    fineness: float,
    wanted: Array,
    modes: Array,
    losses: Array,
    gradients: Array,
) -> None:
    scratch, room = room_for(starts)
    for g in range(len(modes)):
        if not wanted[g]:
            continue
        a, b = starts[g], starts[g + 1]
        losses[g], table, room = level_rule(
            scores[a:b], loadings[a:b], signs[a:b], weights[a:b], fineness, modes[g], scratch, room
        )
        modes[g] = table[0, 0]
        in_scores, in_loadings = gradients[0, a:b], gradients[1, a:b]
        for k in range(len(table)):
            effect, share = table[k, 0], table[k, 1]
            for i in range(b - a):
                in_scores[i] += share * table[k, 2 + i]
                in_loadings[i] += share * effect * table[k, 2 + i]
        for i in range(b - a):
            in_scores[i] *= weights[a + i] * signs[a + i]
            in_loadings[i] *= weights[a + i] * signs[a + i]


def integrate(
    starts: IndexArray,
    scores: FloatArray,
    loadings: FloatArray,
    signs: FloatArray,
    weights: FloatArray,
    fineness: float,
    modes: FloatArray,
    wanted: BoolArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Each level's loss (G,), and its derivatives (2, n) in the rows' scores and loadings.

    `fineness` divides the spacing. `modes` (G,) are guesses, and are improved in place. Levels that
    are not `wanted` get zeros.
    """
    chosen = np.ones(len(modes), dtype=bool) if wanted is None else wanted
    losses, gradients = np.zeros(len(modes)), np.zeros((2, len(scores)))
    cuts = [0, len(modes)]
    if len(scores) > PIECE_ROWS:
        firsts = starts[:-1].searchsorted(np.arange(0, len(scores), PIECE_ROWS))
        cuts = np.unique(np.r_[firsts, len(modes)]).tolist()

    def piece(i: int) -> float:
        a, b = cuts[i : i + 2]
        levels = chosen[a:b], modes[a:b], losses[a:b]
        _integrate(
            starts[a : b + 1], scores, loadings, signs, weights, fineness, *levels, gradients
        )
        return 0.0

    threads.total(piece, range(len(cuts) - 1))
    return losses, gradients
