"""A Likelihood that sums over partitions. Each runs the same kernels as data in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith import fitting
from oddsmith.arrays import Array
from oddsmith.design import triangular_root
from oddsmith.families import Family
from oddsmith.fitting.storage import recentred
from oddsmith.likelihood import Point, RowLikelihood, Rows
from oddsmith.likelihood.plain import null_intercepts, null_loss
from oddsmith.partitioned.engine import Partitions, add

EAGER_HESSIAN = 300  # up to this size a Hessian costs less than another pass would


def _on_rows(
    to_rows: Callable[[Any], Rows | None],
    centre: Array,
    work: Callable[..., Any],
    piece: Any,
    _: Any,
) -> Any:
    rows = to_rows(piece)
    return None if rows is None else work(replace(rows, design=recentred(rows.design, centre)))


def _moments(scale: Array, n_classes: int, rows: Rows) -> list[Any]:
    design, weights = rows.design, rows.weighted(np.ones((1, len(rows.y))))
    offset = np.zeros(1) if rows.offset is None else rows.offset @ weights[0]
    sums = design.rmatvec(weights)[0], design.gram_diagonal(weights)[0]
    return [
        design.row_squares(scale).max(),
        len(rows.y),
        rows.class_weights(n_classes),
        offset,
        *sums,
    ]


class Spread:
    """Rows in partitions, with a sample of them here and their totals. Making one takes a pass."""

    def __init__(
        self,
        partitions: Partitions,
        to_rows: Callable[[Any], Rows | None],
        sample: Rows,
        family: Family,
    ) -> None:
        self.partitions, self.to_rows, self.sample, self.family = (
            partitions,
            to_rows,
            sample,
            family,
        )
        self.scale = sample.design.typical_size()
        longest, self.n_rows, self.class_totals, offset, sums, squares = self.total(
            partial(_moments, self.scale, family.n_classes)
        )
        self.longest, self.total_weight = np.sqrt(longest), float(self.class_totals.sum())
        self.mean_offset, self.means, self.squares = (
            v / self.total_weight for v in (offset, sums, squares)
        )

    def total(self, work: Callable[[Rows], Any], merge: Callable[[Any, Any], Any] = add) -> Any:
        """All partitions are centred as the sample is."""
        return self.partitions.total(
            partial(_on_rows, self.to_rows, self.sample.design.centre, work), merge
        )

    def likelihood(self, columns: Array) -> "PartitionedLikelihood":
        return PartitionedLikelihood(self, columns, self.family)


def _sums(
    family: Family, columns: Array, coef: Array, wanted: tuple[str, ...], rows: Rows
) -> list[Any]:
    point = fitting.likelihood_for(rows.select(columns), family).at(coef)
    return [
        point.largest_score,
        point.loss,
        point.gradient,
        *(getattr(point, name)() for name in wanted),
    ]


def _root(family: Family, columns: Array, coef: Array, rows: Rows) -> Array:
    return RowLikelihood(rows.select(columns), family).at(coef).hessian_root()


def join_roots(a: Array, b: Array) -> Array:
    return np.stack([triangular_root(pair, a.shape[1]) for pair in zip(a, b, strict=True)])


def _movement(family: Family, columns: Array, now: Array, before: Array, rows: Rows) -> float:
    likelihood = RowLikelihood(rows.select(columns), family)
    return likelihood.at(now).movement(likelihood.at(before))


class PartitionedLikelihood:
    def __init__(self, spread: Spread, columns: Array, family: Family) -> None:
        self.spread, self.columns, self.family = spread, columns, family
        design = spread.sample.design
        self.shape, self.intercept = (family.n_logits, len(columns)), design.intercept
        self.n_rows, self.cells = spread.n_rows, design.cells * spread.n_rows // design.n_rows
        self.eager = len(columns) * (family.n_logits if family.coupled else 1) <= EAGER_HESSIAN

    def total(
        self, work: Callable[..., Any], *args: Any, merge: Callable[[Any, Any], Any] = add
    ) -> Any:
        return self.spread.total(partial(work, self.family, self.columns, *args), merge)

    def at(self, coef: Array) -> "PartitionedPoint":
        largest, loss, gradient, *hessian = self.total(_sums, coef, ("hessian",) * self.eager)
        return PartitionedPoint(
            self, coef, float(loss), gradient, float(largest), hessian[0] if hessian else None
        )

    def null_coef(self) -> Array:
        coef = np.zeros(self.shape)
        if self.intercept:
            coef[:, 0] = (
                null_intercepts(self.family, self.spread.class_totals) - self.spread.mean_offset
            )
        return coef - coef.mean(axis=0) if self.family.symmetric else coef

    def null_loss(self) -> float:
        return null_loss(self.family, self.spread.class_totals, self.intercept)

    def sample(self, size: int) -> RowLikelihood:
        """The one sample that there is, whatever `size`, with each class at its true weight."""
        rows = self.spread.sample.select(self.columns)
        boost = self.spread.class_totals / np.maximum(
            rows.class_weights(self.family.n_classes), 1e-300
        )
        return fitting.likelihood_for(
            replace(rows, weights=rows.weighted(boost[rows.y])), self.family
        )


@dataclass(slots=True, eq=False)
class PartitionedPoint:
    likelihood: PartitionedLikelihood
    coef: Array
    loss: float
    gradient: Array
    largest_score: float
    _hessian: Array | None
    _diagonals: list[Array] | None = None

    def hessian(self) -> Array:
        if self._hessian is None:
            return self.likelihood.total(_sums, self.coef, ("hessian",))[3]
        return self._hessian.copy()

    def hessian_root(self) -> Array:
        return self.likelihood.total(_root, self.coef, merge=join_roots)

    def _both(self) -> list[Array]:
        if self._diagonals is None:
            self._diagonals = self.likelihood.total(
                _sums, self.coef, ("diagonal", "intercept_row")
            )[3:]
        return self._diagonals or []

    def diagonal(self) -> Array:
        if self._hessian is None:
            return self._both()[0]
        return np.einsum("bii->bi", self._hessian).reshape(self.coef.shape)

    def intercept_row(self) -> Array:
        return self._both()[1]

    def sampled_hessian(self, size: int, *, whole: bool, rough: bool) -> Array:
        """The pass is the cost here, so every row is used."""
        family = self.likelihood.family
        if whole or not family.coupled:
            return self.hessian()
        return self.likelihood.total(_blocks, self.coef)[1]

    def movement(self, other: Point) -> float:
        """A bound from the longest row, which needs no pass, unless that row is far too long."""
        assert isinstance(other, PartitionedPoint)
        likelihood = self.likelihood
        change = (self.coef - other.coef) * likelihood.spread.scale[likelihood.columns]
        bound = float(np.linalg.norm(change, axis=1).max() * likelihood.spread.longest)
        if bound < 1e-4 or abs(self.loss - other.loss) > 1e-12 * self.loss:
            return bound
        return float(likelihood.total(_movement, self.coef, other.coef, merge=max))


def _blocks(family: Family, columns: Array, coef: Array, rows: Rows) -> list[Any]:
    point = fitting.likelihood_for(rows.select(columns), family).at(coef)
    return [0, point.sampled_hessian(len(rows.y), whole=False, rough=False)]
