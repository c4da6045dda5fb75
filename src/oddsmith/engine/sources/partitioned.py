"""A Likelihood that sums over partitions. Each runs the same kernels as data in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith.engine import fitting
from oddsmith.engine.design import triangular_root
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.storage import recentred
from oddsmith.engine.likelihood import Point, RowLikelihood, Rows
from oddsmith.engine.likelihood.plain import null_intercepts, null_loss
from oddsmith.engine.solvers.base import NotFiniteError
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.partitions import Partitions, add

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


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    longest: float  # row, with each column in units of its typical size
    n_rows: int
    class_totals: Array
    offset: Array  # this and the next two are weighted means
    means: Array
    squares: Array


class Spread:
    """Rows in partitions, with a sample of them here.

    `counts`, the number of rows and the weight of each class, saves a pass where there is no offset.
    """

    def __init__(
        self,
        partitions: Partitions,
        to_rows: Callable[[Any], Rows | None],
        sample: Rows,
        family: Logits,
        counts: tuple[int, Array] | None = None,
    ) -> None:
        self.partitions, self.to_rows, self.sample, self.family = (
            partitions,
            to_rows,
            sample,
            family,
        )
        self.n_rows, self.class_totals = counts or (self.moments.n_rows, self.moments.class_totals)
        self.mean_offset = np.zeros(1) if counts else self.moments.offset
        self.total_weight = float(self.class_totals.sum())

    @cached_property
    def scale(self) -> Array:
        return self.sample.design.typical_size()

    @cached_property
    def moments(self) -> Moments:
        longest, n_rows, totals, *sums = self.total(
            partial(_moments, self.scale, self.family.n_classes)
        )
        if not np.isfinite(sums[-1]).all():
            raise NotFiniteError
        return Moments(float(np.sqrt(longest)), n_rows, totals, *(v / totals.sum() for v in sums))

    def total(self, work: Callable[[Rows], Any], merge: Callable[[Any, Any], Any] = add) -> Any:
        """All partitions are centred as the sample is."""
        return self.partitions.total(
            partial(_on_rows, self.to_rows, self.sample.design.centre, work), merge
        )

    def likelihood(self, columns: Array) -> "PartitionedLikelihood":
        return PartitionedLikelihood(self, columns, self.family)


def _sums(
    family: Logits, columns: Array, coef: Array, wanted: tuple[str, ...], rows: Rows
) -> list[Any]:
    point = fitting.likelihood_for(rows.select(columns), family).at(coef)
    return [
        point.largest_score,
        point.loss,
        point.gradient,
        *(getattr(point, name)() for name in wanted),
    ]


def _root(family: Logits, columns: Array, coef: Array, rows: Rows) -> Array:
    return RowLikelihood(rows.select(columns), family).at(coef).hessian_root()


def join_roots(a: Array, b: Array) -> Array:
    return np.stack([triangular_root(pair, a.shape[1]) for pair in zip(a, b, strict=True)])


def _movement(family: Logits, columns: Array, now: Array, before: Array, rows: Rows) -> float:
    likelihood = RowLikelihood(rows.select(columns), family)
    return likelihood.at(now).movement(likelihood.at(before))


class PartitionedLikelihood:
    def __init__(self, spread: Spread, columns: Array, family: Logits) -> None:
        self.spread, self.columns, self.family = spread, columns, family
        design = spread.sample.design
        self.shape, self.intercept = (family.n_logits, len(columns)), design.intercept
        self.n_rows, self.cells = spread.n_rows, design.cells * spread.n_rows // design.n_rows
        small = len(columns) * (family.n_logits if family.coupled else 1) <= EAGER_HESSIAN
        self.eager = "hessian" if small else "diagonal"  # what each pass brings back unasked

    def total(
        self, work: Callable[..., Any], *args: Any, merge: Callable[[Any, Any], Any] = add
    ) -> Any:
        return self.spread.total(partial(work, self.family, self.columns, *args), merge)

    def at(self, coef: Array) -> "PartitionedPoint":
        largest, loss, gradient, extra = self.total(_sums, coef, (self.eager,))
        return PartitionedPoint(
            self, coef, float(loss), gradient, float(largest), {self.eager: extra}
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
    known: dict[str, Array]

    def _summed(self, name: str) -> Array:
        if name not in self.known:
            self.known[name] = self.likelihood.total(_sums, self.coef, (name,))[3]
        return self.known[name]

    def hessian(self) -> Array:
        return self._summed("hessian").copy()

    def hessian_root(self) -> Array:
        return self.likelihood.total(_root, self.coef, merge=join_roots)

    def diagonal(self) -> Array:
        if "hessian" in self.known:
            return np.einsum("bii->bi", self.known["hessian"]).reshape(self.coef.shape)
        return self._summed("diagonal")

    def intercept_row(self) -> Array:
        return self._summed("intercept_row")

    def sampled_hessian(self, size: int, *, whole: bool, rough: bool) -> Array:
        """From the sample that is here if that is large enough, and otherwise from every row."""
        likelihood = self.likelihood
        if size <= len(likelihood.spread.sample.y) < likelihood.n_rows:
            return (
                likelihood.sample(size)
                .at(self.coef)
                .sampled_hessian(size, whole=whole, rough=rough)
            )
        if whole or not likelihood.family.coupled:
            return self.hessian()
        return likelihood.total(_blocks, self.coef)[1]

    def movement(self, other: Point) -> float:
        """A bound from the longest row, which needs no pass, unless that row is far too long."""
        assert isinstance(other, PartitionedPoint)
        likelihood = self.likelihood
        change = (self.coef - other.coef) * likelihood.spread.scale[likelihood.columns]
        bound = float(np.linalg.norm(change, axis=1).max() * likelihood.spread.moments.longest)
        if bound < 1e-4 or abs(self.loss - other.loss) > 1e-9 * self.loss:
            return bound
        return float(likelihood.total(_movement, self.coef, other.coef, merge=max))


def _blocks(family: Logits, columns: Array, coef: Array, rows: Rows) -> list[Any]:
    point = fitting.likelihood_for(rows.select(columns), family).at(coef)
    return [0, point.sampled_hessian(len(rows.y), whole=False, rough=False)]
