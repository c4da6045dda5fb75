"""The Likelihood of rows on a device. Each of its sums is one pass, and one wait."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith.engine.devices.rows import Block, DeviceRows
from oddsmith.engine.families import Logits, of_own_class
from oddsmith.engine.likelihood.base import Point, null_coef
from oddsmith.engine.likelihood.factor import Factor
from oddsmith.runtime.arrays import FloatArray, scattered

SINGLE_FLOOR = 1e-4  # below which a Hessian in single precision must come from a QR


class DeviceLikelihood:
    def __init__(self, rows: DeviceRows, family: Logits, dtype: Any = None) -> None:
        self.rows, self.family, self.on, self.xp = rows, family, rows.on, rows.on.xp
        self.design, self.dtype = rows.design, dtype or rows.on.double
        self.shape = family.n_logits, rows.n_columns
        self.intercept, self.n_rows, self.cells = rows.intercept, rows.n_rows, rows.cells
        self.epsilon = float(self.xp.finfo(self.dtype).eps)

    @cached_property
    def rough(self) -> "DeviceLikelihood":
        own = self.rows.values.dtype
        return self if own == self.dtype else DeviceLikelihood(self.rows, self.family, own)

    @cached_property
    def class_weights(self) -> FloatArray:
        return self.rows.class_weights(self.family.n_classes)

    @cached_property
    def scale(self) -> FloatArray:
        return self.rows.typical_size()

    def at(self, coef: FloatArray, *, curved: bool = False) -> "DevicePoint":
        xp, own = self.xp, self.on.put(coef, self.dtype)
        losses, largest, sums = [], [], 0
        for block in self.rows.blocks(self.dtype, 4 * self.family.n_classes):
            scores = block.scores(own)
            loss, residuals = self.family.losses(scores, block.y)
            parts = [block.rmatvec(block.weighted(residuals))]
            if curved:
                curvature = block.weighted(self.family.curvature(scores))
                parts += [block.rmatvec(curvature, squared=True), block.rmatvec(curvature)]
            losses.append(xp.sum(block.weighted(loss), dtype=self.on.double))
            largest.append(xp.max(abs(scores)))
            sums = sums + xp.astype(xp.stack(parts), self.on.double)
        each, tops, found = self.on.fetch(xp.stack(losses), xp.stack(largest), sums)
        return DevicePoint(self, coef, float(each.sum()), float(tops.max()), *found)

    def null_coef(self) -> FloatArray:
        return null_coef(self, self.class_weights, self.rows.mean_offset)

    def null_loss(self) -> float:
        return self.family.null_loss(self.class_weights, self.intercept)

    def sample(self, size: int) -> Any:
        """About size / K rows of each class."""
        on, xp, rows, totals = self.on, self.xp, self.rows, self.class_weights
        rates = xp.take(on.put(size / len(totals) / np.maximum(totals, 1e-30)), rows.y)
        rates = xp.clip(rates if rows.weights is None else rates * rows.weights, max=1.0)
        uniform = np.random.default_rng(0).random(self.n_rows, dtype=np.float32)
        (chosen,) = xp.nonzero(on.put(uniform, on.double) < rates)
        few = rows.take(chosen).reweighted(1 / xp.take(rates, chosen))
        return DeviceLikelihood(few, self.family, self.dtype)

    def subset(self, size: int) -> "DeviceLikelihood":
        few = self.rows.take(scattered(self.n_rows, size))
        return DeviceLikelihood(few, self.family, self.dtype)


@dataclass(slots=True, eq=False)
class DevicePoint:
    """It keeps no scores, which for many classes would outweigh the rows."""

    likelihood: DeviceLikelihood
    coef: FloatArray
    loss: float
    largest_score: float
    gradient: FloatArray
    _diagonal: FloatArray | None = None
    _intercept_row: FloatArray | None = None

    def diagonal(self) -> FloatArray:
        if self._diagonal is None:
            again = self.likelihood.at(self.coef, curved=True)
            self._diagonal, self._intercept_row = again.diagonal(), again.intercept_row()
        return self._diagonal

    def intercept_row(self) -> FloatArray:
        self.diagonal()
        assert self._intercept_row is not None
        return self._intercept_row

    def _hessian(self, rows: DeviceRows, dtype: Any, *, whole: bool) -> FloatArray:
        family, xp, (k, p) = self.likelihood.family, self.likelihood.xp, self.coef.shape
        coef, is_joint = rows.on.put(self.coef, dtype), whole and family.coupled
        is_own = rows.on.put(np.eye(k, dtype=bool)[:, None, :, None])

        def part(block: Block) -> Any:
            scores, Z = block.scores(coef), block.matrix
            own = (block.weighted(family.curvature(scores))[:, None, :] * Z.mT) @ Z
            if not is_joint:
                return own
            shares = family.of_logits(family.probabilities(scores))
            wide = xp.reshape(shares[:, None, :] * Z.mT, (k * p, -1))
            between = xp.reshape(-block.weighted(wide) @ wide.mT, (k, p, k, p))
            return xp.reshape(xp.where(is_own, own[:, :, None, :], between), (1, k * p, k * p))

        return rows.total(part, 2 * k * p, dtype=dtype)

    def hessian(self) -> FloatArray:
        source = self.likelihood
        found = self._hessian(source.rows, source.on.double, whole=True)
        is_single = source.on.double == source.xp.float32 and not source.family.symmetric
        if is_single and Factor.cholesky(found.copy()).floor < SINGLE_FLOOR:
            root = self.hessian_root()
            return root.mT @ root
        return found

    def sampled_hessian(self, size: int, *, whole: bool, single: bool) -> FloatArray:
        source, rows = self.likelihood, self.likelihood.rows
        if whole and size >= source.n_rows and not single:
            return self.hessian()
        few = rows if size >= source.n_rows else rows.take(scattered(source.n_rows, size))
        dtype = rows.values.dtype if single else source.on.double
        return self._hessian(few, dtype, whole=whole) * (source.n_rows / few.n_rows)

    def hessian_root(self) -> FloatArray:
        source, (k, p) = self.likelihood, self.coef.shape
        family, xp, coef = source.family, source.xp, source.on.put(self.coef)

        def pieces(logit: int, block: Block) -> Iterator[Any]:
            """As hessians.root_rows."""
            scores, Z = block.scores(coef), block.matrix
            if not family.coupled:
                yield Z * xp.sqrt(block.weighted(family.curvature(scores)[logit, :]))[:, None]
                return
            roots = xp.sqrt(block.weighted(family.probabilities(scores)))
            for c in range(family.n_classes):
                side = family.losses(scores, xp.full_like(block.y, c))[1] * roots[c, :]
                yield xp.reshape(side.mT[:, :, None] * Z[:, None, :], (-1, k * p))

        width = k * p if family.coupled else p
        return np.stack(
            [source.rows.root(partial(pieces, a), width) for a in range(k * p // width)]
        )

    def without_wild_rows(self) -> None:
        return None

    def movement(self, other: Point) -> float:
        assert isinstance(other, DevicePoint)
        return self.largest_move(self.coef - other.coef, 100) * 100

    def largest_move(self, step: FloatArray, slack: float) -> float:
        """Of a row's log-odds along `step`, in units of `slack` plus their size.

        As in `logit_movement`, those of coupled logits are against the row's likeliest class.
        """
        source, family = self.likelihood, self.likelihood.family
        xp, coef, change = source.xp, source.on.put(self.coef), source.on.put(step)

        def largest(block: Block) -> Any:
            scores, moves = block.scores(coef), block.matvec(change)
            if family.coupled:
                scores, moves = family.class_scores(scores), family.class_scores(moves)
                likeliest = xp.argmax(scores, axis=0)
                scores = scores - of_own_class(scores, likeliest)
                moves = moves - of_own_class(moves, likeliest)
            return xp.max(abs(moves) / (slack + abs(scores)))

        return float(source.rows.total(largest, 5 * len(step), xp.maximum))
