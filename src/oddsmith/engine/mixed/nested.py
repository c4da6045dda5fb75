"""The exact integral where the groupings are nested: one quadrature inside another.

Each random column is one dimension, and a grouping with a slope is nested in itself. Given the outer
effects, the inner levels are independent. What is left when they are integrated out is still
log-concave (Prékopa 1973), so the rule of quadrature.py serves at every depth.
"""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from oddsmith.engine.mixed.integral import Integral, Integrated
from oddsmith.engine.mixed.plane import integrate_planes
from oddsmith.engine.mixed.quadrature import MOST_NODES, NEGLIGIBLE, integrate, node_spacing
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import BoolArray, FloatArray, IndexArray

NEAR = 0.5  # to an outer mode, in standard deviations
MAX_STEPS = 100
# For the estimate of work: an outer effect's nodes, and nanoseconds for a pass, a level and a row.
TYPICAL_NODES, PASS_WORK, LEVEL_WORK, ROW_WORK = 25, 60_000, 600, 80

# Each level's loss and its slope in the effect; and the rows' gradients, as `_inside` gives them.
Given = tuple[FloatArray, FloatArray, FloatArray]


class Nested(Integral):
    _modes: tuple[FloatArray, ...] = ()  # for each dimension

    @cached_property
    def _levels(self) -> list[IndexArray]:
        """Each row's level in each dimension, from the innermost outwards."""
        return [np.unique(own, return_inverse=True)[1] for own in self.structure.places.T]

    @cached_property
    def _parents(self) -> list[IndexArray] | None:
        """For each dimension but the last, the level that holds each of its own. None if crossed."""
        found = []
        for inner, outer in pairwise(self._levels):
            parents = np.empty(inner.max() + 1, dtype=np.intp)
            parents[inner] = outer
            if (parents[inner] != outer).any():
                return None
            found.append(parents)
        return found

    @property
    def work(self) -> float:
        n, depth = self.structure.places.shape
        if depth > 1 and self._parents is None:
            return math.inf
        one_pass = PASS_WORK + LEVEL_WORK * len(self.structure.starts) + ROW_WORK * n
        return one_pass * float(TYPICAL_NODES) ** (depth - 1)

    def at(self, scores: FloatArray, loadings: FloatArray) -> Integrated:
        counts = [len(own) for own in self.structure.by_grouping for _ in own.T]
        modes = [own.copy() for own in self._modes] or [np.zeros(count) for count in counts]
        if [own.shape[1] for own in self.structure.by_grouping] == [2]:
            # One kernel does both, so a level that needs many nodes does not hold up the rest.
            rows, both = (
                (scores, loadings.T.copy(), self.signs, self.weights),
                np.column_stack(modes),
            )
            loss, gradients = integrate_planes(rows, self.fineness, both, self.structure.starts)
            modes = list(both.T)
        else:
            everywhere = np.ones(counts[-1], dtype=bool)
            losses, gradients = self._inside(scores, loadings.T.copy(), modes, everywhere)
            loss = float(losses.sum())
        if not math.isfinite(loss):
            raise np.linalg.LinAlgError
        self._modes = tuple(modes)
        return loss, gradients[0], gradients[1:].T

    def _inside(
        self, scores: FloatArray, loadings: FloatArray, modes: list[FloatArray], wanted: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Integrate over the d dimensions of `loadings` (d, n), for the wanted levels of the last.

        It gives their losses, and the gradients (1 + d, n) in the scores and then the loadings.
        """
        last = len(loadings) - 1
        if last == 0:
            rows = scores, loadings[0], self.signs, self.weights
            return integrate(self.structure.starts, *rows, self.fineness, modes[0], wanted)
        assert self._parents is not None
        levels, parents, loading = self._levels[last], self._parents[last - 1], loadings[last]

        def given(effects: FloatArray, active: BoolArray) -> Given:
            progress.tick()
            shifted = scores + loading * effects[levels]
            inner, gradients = self._inside(shifted, loadings[:last], modes, active[parents])
            slopes = np.bincount(levels, loading * gradients[0]) + effects
            return np.bincount(parents, inner) + effects**2 / 2, slopes, gradients

        centres, curvatures, (least, _, at_centres) = _near_modes(given, modes[last], wanted)
        steepest = np.zeros(len(centres))
        np.maximum.at(steepest, levels, np.abs(loading))
        spacing = node_spacing(curvatures, steepest) / self.fineness
        mass = np.ones(len(centres))
        sums = np.vstack([at_centres, at_centres[0] * centres[levels]])
        inner_modes = [own.copy() for own in modes[:last]]
        for side in (1, -1):
            active = wanted
            for k in range(1, MOST_NODES):
                effects = centres + side * k * spacing
                losses, _, gradients = given(effects, active)
                shares = np.exp(np.where(active, least - losses, -np.inf))
                mass += shares
                gradients *= shares[levels]
                sums[:-1] += gradients
                sums[-1] += gradients[0] * effects[levels]
                if not (active := shares > NEGLIGIBLE).any():
                    break
            modes[:last] = [own.copy() for own in inner_modes]
        modes[last] = centres
        losses = least - np.log(mass * spacing / math.sqrt(2 * math.pi))
        return losses * wanted, sums / mass[levels]


def _near_modes(
    given: Callable[[FloatArray, BoolArray], Given], effects: FloatArray, wanted: BoolArray
) -> tuple[FloatArray, FloatArray, Given]:
    """Effects near the modes, the curvatures there, and what is `given` there.

    It is Newton's method in a bracket, with the curvature from a difference of slopes.
    """
    probe = 1e-3
    low, high = np.full((2, len(effects)), [[-np.inf], [np.inf]])
    for _ in range(MAX_STEPS):
        found = given(effects, wanted)
        slopes = found[1] * wanted
        curvatures = np.maximum((given(effects + probe, wanted)[1] - found[1]) / probe, 1)
        if not (far := slopes**2 > NEAR**2 * curvatures).any():
            return effects, curvatures, found
        # The curvature is at least 1, so the mode is within the slope of here.
        low = np.maximum(low, np.minimum(effects, effects - slopes))
        high = np.minimum(high, np.maximum(effects, effects - slopes))
        steps = -slopes / curvatures
        moved = np.where(np.abs(steps) < 0.7 * (high - low), effects + steps, (low + high) / 2)
        effects = np.where(far, moved, effects)
    raise np.linalg.LinAlgError
