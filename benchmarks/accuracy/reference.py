"""An independent solver: projected Newton in float64, within the orthant of the coefficients' signs.

It starts from oddsmith's answer and only descends. So any gap that it finds is real.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

MOST_FACTORED = 1200  # coefficients; with more, steps are by conjugate gradients
MOST_HESSIAN_COST = 1e9  # multiplications
MOST_CONJUGATE_STEPS = 250
JITTERS = 1e-15, 1e-12, 1e-9, 1e-6, 1e-3, 1.0


@dataclass
class Reference:
    """The loss, plus l1 |b| + l2 b^2 / 2, between `low` and `high`. Equal limits hold a coefficient."""

    loss: Any
    l1: np.ndarray
    l2: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, b: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective, and its shortest subgradient."""
        value, gradient = self.loss.at(b)
        gradient = gradient + self.l2 * b
        shrunk = gradient - np.clip(gradient, -self.l1, self.l1)
        slope = np.where(b == 0, shrunk, gradient + self.l1 * np.sign(b))
        slope[np.where(slope > 0, b <= self.low, b >= self.high)] = 0
        return value + self.l1 @ np.abs(b) + self.l2 @ b**2 / 2, slope

    def _step(self, b: np.ndarray, slope: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Newton's. A coefficient that it would push straight past its limit is held, and it is redone."""
        is_free = (slope != 0) | ((limits[0] < b) & (b < limits[1]))
        if (size := int(is_free.sum())) == 0:
            return np.zeros_like(b)
        if size > MOST_FACTORED or self.loss.hessian_cost(size) > MOST_HESSIAN_COST:
            return self._by_conjugate_gradients(slope, is_free)
        places = np.flatnonzero(is_free)
        hessian = self.loss.hessian(is_free) + np.diag(self.l2[places])
        for _ in range(5):
            step = np.zeros_like(b)
            step[places] = -_solved(hessian, slope[places])
            can_move = np.where(step > 0, b < limits[1], b > limits[0])[places]
            if can_move.all():
                break
            places, hessian = places[can_move], hessian[np.ix_(can_move, can_move)]
        return step

    def _by_conjugate_gradients(self, slope: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        scale = is_free / np.maximum(self.loss.diagonal() + self.l2, 1e-200)
        step, residual = np.zeros_like(slope), -slope
        direction = scale * residual
        size = first = residual @ direction
        for _ in range(MOST_CONJUGATE_STEPS):
            product = self.loss.times(direction) + self.l2 * direction
            if not (curvature := direction @ product) > 0 or size < 1e-8 * first:
                break
            step += size / curvature * direction
            residual = residual - size / curvature * product
            before, size = size, residual @ (scale * residual)
            direction = scale * residual + size / before * direction
        return step

    def descend(self, b: np.ndarray, most_steps: int = 40) -> np.ndarray:
        """Until three steps in a row gain nothing. A wild row can hold back the gain of one or two."""
        value, slope = self.at(b)
        idle = 0
        for _ in range(most_steps):
            side = np.where(b == 0, -np.sign(slope), np.sign(b))
            limits = np.array([self.low, self.high])
            limits[0, (self.l1 > 0) & (side >= 0)] = np.maximum(self.low, 0)[
                (self.l1 > 0) & (side >= 0)
            ]
            limits[1, (self.l1 > 0) & (side <= 0)] = np.minimum(self.high, 0)[
                (self.l1 > 0) & (side <= 0)
            ]
            step = self._step(b, slope, limits)
            new = self._searched(b, step, limits, value, -slope @ step)
            before, (value, slope) = value, self.at(new)
            idle = idle + 1 if before - value < min(1e-10 * abs(value), 1e-6) else 0
            if new is b or idle == 3:
                return new
            b = new
        return b

    def _searched(
        self, b: np.ndarray, step: np.ndarray, limits: np.ndarray, value: float, gain: float
    ) -> np.ndarray:
        """The step is cut until the objective falls, or stretched for as long as it does."""
        best = b
        for factor in (4.0, 0.25):
            for power in range(0 if factor > 1 else 1, 15):
                if factor < 1 and factor**power * gain < 1e-15 * abs(value):
                    break
                new = np.clip(b + factor**power * step, *limits)
                if (reached := self.at(new)[0]) < value:
                    best, value = new, reached
                elif factor > 1 or best is not b:
                    break
            if best is not b:
                break
        return best

    def distance(self, b: np.ndarray, best: np.ndarray) -> float:
        """In standard errors, along the combination of coefficients that is furthest off."""
        self.at(best)
        apart = b - best
        return float(np.sqrt(max(apart @ (self.loss.times(apart) + self.l2 * apart), 0)))


def _solved(hessian: np.ndarray, slope: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.maximum(hessian.diagonal(), 1e-200))
    unit = hessian / scale / scale[:, None]
    for jitter in JITTERS:
        try:
            factor = linalg.cho_factor(unit + jitter * np.eye(len(unit)))
        except linalg.LinAlgError:
            continue
        return linalg.cho_solve(factor, slope / scale) / scale
    return slope / scale**2
