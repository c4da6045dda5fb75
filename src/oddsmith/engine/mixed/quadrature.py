"""The likelihood of one random intercept, by adaptive quadrature.

Each group's nodes are evenly spaced about its mode, and are added on either side until the integrand
vanishes. For a smooth integrand that rule's error falls exponentially with the spacing (Trefethen
and Weideman 2014), and unlike Gauss-Hermite's it does so for a large variance too.
"""

import math

import numpy as np

from oddsmith.runtime import threads
from oddsmith.runtime.arrays import Array, FloatArray, IndexArray
from oddsmith.runtime.jit import kernel

# The spacing stays below both of these.
IN_DEVIATIONS = 0.85  # of the effect, given the group's outcomes
IN_LOG_ODDS = 0.55
NEGLIGIBLE = 27.0  # a fall in the log of the integrand
LARGEST = 300.0  # log-odds, of which two exponentials can be multiplied
PIECE_ROWS = 25_000  # worth a thread's while


@kernel
def _mode(
    odds: Array, signs: Array, weights: Array, sigma: float, effect: float
) -> tuple[float, float]:
    """To a hundredth of a standard deviation, and the curvature there: Newton's, in a bracket."""
    low, high, curvature = -np.inf, np.inf, 1.0
    for _ in range(200):
        up = math.exp(min(max(sigma * effect, -LARGEST), LARGEST))
        down, residual, curvature = 1 / up, 0.0, 0.0
        for i in range(len(odds)):
            own = odds[i] * (up if signs[i] > 0 else down)
            hit = 1 / (1 + own)
            residual += weights[i] * signs[i] * (1 - hit)
            curvature += weights[i] * hit * (1 - hit)
        slope, curvature = effect + sigma * residual, 1 + sigma * sigma * curvature
        if slope * slope < 1e-4 * curvature:
            break
        if slope > 0:  # the curvature is at least 1, so the mode is within `slope` of here
            low, high = max(low, effect - slope), effect
        else:
            low, high = effect, min(high, effect - slope)
        step = -slope / curvature
        effect = effect + step if abs(step) < 0.7 * (high - low) else (low + high) / 2
    return effect, curvature


@kernel
def _loss(odds: Array, signs: Array, weights: Array, up: float, down: float) -> float:
    """A running product spares nearly all the logarithms."""
    total, product = 0.0, 1.0
    for i in range(len(odds)):
        own = 1 + odds[i] * (up if signs[i] > 0 else down)
        if weights[i] != 1:
            total += weights[i] * math.log(own)
            continue
        product *= own
        if product > 1e40:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def _integrate(
    starts: Array,
    all_odds: Array,
    all_signs: Array,
    all_weights: Array,
    sigma: float,
    fineness: float,
    centres: Array,
    in_scores: Array,
) -> Array:
    """The loss and its derivative in sigma. `centres` are moved, and `in_scores` filled."""
    result = np.zeros(2)
    for g in range(len(centres)):
        rows = slice(starts[g], starts[g + 1])
        odds, signs, weights = all_odds[rows], all_signs[rows], all_weights[rows]
        residuals = in_scores[rows]
        centres[g], curvature = _mode(odds, signs, weights, sigma, centres[g])
        spacing = (curvature / IN_DEVIATIONS**2 + (sigma / IN_LOG_ODDS) ** 2) ** -0.5 / fineness
        least = mass = in_sigma = 0.0
        for side in (1, -1):
            for k in range(side < 0, 100_000):
                effect = centres[g] + side * k * spacing
                up = math.exp(min(max(sigma * effect, -LARGEST), LARGEST))
                down = 1 / up
                loss = _loss(odds, signs, weights, up, down) + effect * effect / 2
                least = loss if k == 0 else least
                if not loss - least < NEGLIGIBLE:
                    break
                share, total = math.exp(least - loss), 0.0
                for i in range(len(odds)):
                    own = odds[i] * (up if signs[i] > 0 else down)
                    residual = share * weights[i] * signs[i] * own / (1 + own)
                    residuals[i] += residual
                    total += residual
                mass += share
                in_sigma += effect * total
        for i in range(len(odds)):
            residuals[i] /= mass
        result[0] += least - math.log(mass * spacing / math.sqrt(2 * math.pi))
        result[1] += in_sigma / mass
    return result


def integrate(
    starts: IndexArray,
    scores: FloatArray,
    signs: FloatArray,
    weights: FloatArray,
    sigma: float,
    fineness: float,
    centres: FloatArray,
) -> tuple[float, FloatArray, float]:
    """The loss, and its derivatives in the scores and in sigma. `fineness` divides the spacing.

    `centres` (G,) are guesses at the modes, and are improved in place.
    """
    wrong, in_scores = signs * scores, np.zeros(len(scores))
    odds = np.exp(wrong.clip(-LARGEST, LARGEST))
    cuts = np.unique(np.r_[starts[:-1].searchsorted(np.r_[: len(odds) : PIECE_ROWS]), len(centres)])

    def piece(i: int) -> FloatArray:
        a, b = cuts[i : i + 2]
        own = starts[a : b + 1]
        return _integrate(own, odds, signs, weights, sigma, fineness, centres[a:b], in_scores)

    loss, in_sigma = threads.total(piece, range(len(cuts) - 1))
    if wrong.max() > LARGEST:
        loss += weights @ np.maximum(wrong - LARGEST, 0)
    return float(loss), in_scores, float(in_sigma)
