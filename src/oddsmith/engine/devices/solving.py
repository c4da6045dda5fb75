"""Unpenalised fits on a device: its rank, its separation and Firth's estimate, all from sums."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.engine.devices.likelihood import DeviceLikelihood, DevicePoint
from oddsmith.engine.devices.rows import Block, DeviceRows
from oddsmith.engine.families import of_own_class
from oddsmith.engine.identification import rank
from oddsmith.engine.likelihood import Likelihood
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.engine.solvers.base import NotFiniteError, State
from oddsmith.engine.solvers.firth_objective import REACH
from oddsmith.engine.sources.firth import BySums
from oddsmith.engine.sources.separation import STILL
from oddsmith.runtime.arrays import FloatArray, IndexArray


def independent_columns(rows: DeviceRows) -> IndexArray:
    """As rank.independent_columns."""
    rows, xp = replace(rows, weights=None), rows.on.xp
    design: Any = rows
    if not np.isfinite(gram := rows.gram()).all():
        raise NotFiniteError
    blur = np.sqrt(float(xp.finfo(rows.on.double).eps))  # what a Gram matrix loses
    if rank.clearly_independent(design, gram, rows.n_rows, 10 * blur):
        return np.arange(rows.n_columns)
    size = rows.on.put(rows.typical_size())

    def tamed(block: Block) -> Iterator[Any]:
        squares = xp.sum((block.matrix / size) ** 2, axis=1, keepdims=True)
        yield block.matrix / xp.sqrt(xp.clip(squares / (rank.TAME * rows.n_columns), min=1.0))

    return rank.independent_in(design, rows.root(tamed, rows.n_columns), rows.n_rows)


@dataclass(frozen=True, slots=True, eq=False)
class DeviceMargins:
    """The Margins of one joint model."""

    likelihood: DeviceLikelihood

    def _of(self, block: Block, direction: FloatArray) -> tuple[Any, Any]:
        """Its margins (K, m), and its rows at unit length."""
        on, xp = self.likelihood.on, self.likelihood.xp
        scaled = block.matrix / on.put(self.likelihood.scale)
        lengths = xp.sqrt(xp.clip(xp.sum(scaled**2, axis=1), min=1e-30))
        scores = self.likelihood.family.class_scores(block.matvec(on.put(direction)))
        return (of_own_class(scores, block.y) - scores) / lengths, scaled / lengths[:, None]

    def still(self, logit: int | None, step: FloatArray) -> FloatArray:
        source, pairs = self.likelihood, ClassPairs(self.likelihood.family)
        xp, a, b = source.xp, source.on.put(pairs.first), source.on.put(pairs.second)

        def grams(block: Block) -> Any:
            margins, unit = self._of(block, step)
            still = margins < float(STILL * np.abs(step * source.scale).max())
            held = (block.y == a[:, None]) & xp.take(still, b, axis=0)
            held = held | ((block.y == b[:, None]) & xp.take(still, a, axis=0))
            return (xp.astype(held, unit.dtype)[:, None, :] * unit.mT) @ unit

        return pairs.assemble(source.rows.total(grams, len(pairs.first) * source.shape[1]))

    def extremes(self, logit: int | None, direction: FloatArray) -> FloatArray:
        xp = self.likelihood.xp

        def ends(block: Block) -> Any:
            margins, _ = self._of(block, direction)
            return xp.stack([xp.max(margins), -xp.min(margins)])

        return self.likelihood.rows.total(ends, 3 * self.likelihood.family.n_classes, xp.maximum)


@dataclass(frozen=True, slots=True, eq=False)
class DeviceFirth(BySums):
    likelihood: Likelihood

    def slopes(self, coef: FloatArray, root: FloatArray) -> FloatArray:
        """As slopes_by_root."""
        source = self.likelihood
        assert isinstance(source, DeviceLikelihood)
        family, xp, (k, p) = source.family, source.xp, source.shape
        own, stacked = source.on.put(coef), source.on.put(root.reshape(k, p, -1).transpose(0, 2, 1))

        def part(block: Block) -> Any:
            scores, sides = block.scores(own), stacked @ block.matrix.mT
            u = xp.sum(sides * sides, axis=1)
            if k == 1:
                slopes = family.curvature(scores) * u * -xp.tanh(scores / 2)
            else:
                shares = family.of_logits(family.probabilities(scores))
                u = u - 2 * xp.sum(sides * xp.sum(sides * shares[:, None, :], axis=0), axis=1)
                slopes = shares * (u - xp.sum(shares * u, axis=0))
            return block.rmatvec(block.weighted(slopes))

        return source.rows.total(part, 2 * k * k * p)

    def excess(self, state: State, step: FloatArray) -> float:
        assert isinstance(state.point, DevicePoint)
        return state.point.largest_move(step, REACH)
