"""A Likelihood that sums over partitions. Each runs the same kernels as data in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.engine import fitting, thresholds
from oddsmith.engine.design import triangular_root
from oddsmith.engine.families import Family
from oddsmith.engine.fitting.storage import InMemoryLikelihood
from oddsmith.engine.likelihood import Point, Rows
from oddsmith.engine.likelihood.base import null_coef
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.partitions import add

if TYPE_CHECKING:
    from oddsmith.engine.sources.partitioned import Partitioned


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
    return fitting.likelihood_for(rows.select(columns), family).at(coef).hessian_root()


def join_roots(a: Array, b: Array) -> Array:
    return np.stack([triangular_root(pair, a.shape[1]) for pair in zip(a, b, strict=True)])


def _movement(family: Family, columns: Array, now: Array, before: Array, rows: Rows) -> float:
    likelihood = fitting.likelihood_for(rows.select(columns), family)
    return likelihood.at(now).movement(likelihood.at(before))


class PartitionedLikelihood:
    def __init__(self, source: "Partitioned", columns: Array, family: Family) -> None:
        self.source, self.columns, self.family = source, columns, family
        design = source.sample.design
        self.shape = family.n_logits, len(columns) + family.n_extras
        self.intercept = design.intercept
        self.scale = np.r_[source.scale[columns], np.ones(family.n_extras)]  # of each parameter
        self.n_rows, self.cells = source.n_rows, design.cells * source.n_rows // design.n_rows
        small = (
            len(columns) * (family.n_logits if family.coupled else 1) <= thresholds.SMALL_HESSIAN
        )
        self.eager = "hessian" if small else "diagonal"  # what each pass brings back unasked

    def total(
        self, work: Callable[..., Any], *args: Any, merge: Callable[[Any, Any], Any] = add
    ) -> Any:
        return self.source.reduce(partial(work, self.family, self.columns, *args), merge)

    def at(self, coef: Array) -> "PartitionedPoint":
        largest, loss, gradient, extra = self.total(_sums, coef, (self.eager,))
        return PartitionedPoint(
            self, coef, float(loss), gradient, float(largest), {self.eager: extra}
        )

    def null_coef(self) -> Array:
        return null_coef(self, self.source.class_totals, self.source.mean_offset)

    def null_loss(self) -> float:
        return self.family.null_loss(self.source.class_totals, self.intercept)

    def sample(self, size: int) -> InMemoryLikelihood:
        """The one sample that there is, whatever `size`, with each class at its true weight."""
        rows = self.source.sample.select(self.columns)
        boost = self.source.class_totals / np.maximum(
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

    def sampled_hessian(self, size: int, *, whole: bool, single: bool) -> Array:
        """From the sample that is here if that is large enough, and otherwise from every row."""
        likelihood = self.likelihood
        if size <= len(likelihood.source.sample.y) < likelihood.n_rows:
            return (
                likelihood.sample(size)
                .at(self.coef)
                .sampled_hessian(size, whole=whole, single=single)
            )
        if whole or not likelihood.family.coupled:
            return self.hessian()
        return likelihood.total(_blocks, self.coef, merge=np.add)

    def movement(self, other: Point) -> float:
        """A bound from the longest row, which needs no pass, unless that row is far too long."""
        assert isinstance(other, PartitionedPoint)
        likelihood = self.likelihood
        change = (self.coef - other.coef) * likelihood.scale
        bound = float(np.linalg.norm(change, axis=1).max() * likelihood.source.moments.longest)
        if bound < 1e-4 or abs(self.loss - other.loss) > 1e-9 * self.loss:
            return bound
        return float(likelihood.total(_movement, self.coef, other.coef, merge=max))


def _blocks(family: Family, columns: Array, coef: Array, rows: Rows) -> Array:
    point = fitting.likelihood_for(rows.select(columns), family).at(coef)
    return point.sampled_hessian(len(rows.y), whole=False, single=False)
