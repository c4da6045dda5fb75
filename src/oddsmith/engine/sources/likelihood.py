"""A Likelihood that sums over partitions. Each runs the same kernels as data in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import Design, triangular_root
from oddsmith.engine.families import Family
from oddsmith.engine.fitting.smooth import hessian_size
from oddsmith.engine.fitting.storage import InMemoryLikelihood, likelihood_for
from oddsmith.engine.likelihood import Point
from oddsmith.engine.likelihood.base import InDouble, null_coef
from oddsmith.engine.sources import Merge
from oddsmith.runtime.arrays import FloatArray, IndexArray
from oddsmith.runtime.partitions import add

if TYPE_CHECKING:
    from oddsmith.engine.sources.partitioned import Partitioned


Sum = Literal["hessian", "diagonal", "intercept_row"]  # methods of a Point


def _sums(coef: FloatArray, eager: Sum, part: InMemoryLikelihood) -> list[Any]:
    point = part.at(coef, curved=eager != "hessian")
    return [point.largest_score, point.loss, point.gradient, getattr(point, eager)()]


def join_roots(a: FloatArray, b: FloatArray) -> FloatArray:
    """R with R'R = A'A + B'B, block by block, for stacks of upper triangular A and B."""
    return np.stack([triangular_root(pair, a.shape[1]) for pair in zip(a, b, strict=True)])


class PartitionedLikelihood(InDouble):
    """Of these columns. Each evaluation is one pass."""

    def __init__(self, source: "Partitioned", columns: IndexArray, family: Family) -> None:
        self.source, self.columns, self.family = source, columns, family
        design = source.sample.design
        self.shape = family.n_logits, len(columns) + family.n_extras
        self.intercept = design.intercept
        self.scale = np.r_[source.scale[columns], np.ones(family.n_extras)]  # of each parameter
        self.n_rows, self.cells = source.n_rows, design.cells * source.n_rows // design.n_rows
        small = hessian_size(self) - family.n_extras <= thresholds.SMALL_HESSIAN
        self.eager: Sum = "hessian" if small else "diagonal"  # what each pass brings back unasked

    @property
    def design(self) -> Design:
        """That of the sample, which has the centre of every partition."""
        return self.source.sample.design.select(self.columns)

    def total(self, work: Callable[[InMemoryLikelihood], Any], merge: Merge[Any] = np.add) -> Any:
        """Merge work(likelihood) over the partitions. `work` must not refer to the source."""
        columns, family = self.columns, self.family
        return self.source.reduce(lambda r: work(likelihood_for(r.select(columns), family)), merge)

    def at(self, coef: FloatArray, *, curved: bool = False) -> "PartitionedPoint":
        largest, loss, gradient, eager = self.total(partial(_sums, coef, self.eager), add)
        known = {self.eager: eager}
        return PartitionedPoint(self, coef, float(loss), gradient, float(largest), known)

    def null_coef(self) -> FloatArray:
        return null_coef(self, self.source.class_totals, self.source.mean_offset)

    def null_loss(self) -> float:
        return self.family.null_loss(self.source.class_totals, self.intercept)

    def sample(self, size: int) -> InMemoryLikelihood:
        """The one sample that there is, whatever `size`, with each class at its true weight."""
        rows = self.source.sample.select(self.columns)
        totals = np.maximum(rows.class_weights(self.family.n_classes), 1e-300)
        boost = self.source.class_totals / totals
        return likelihood_for(rows.reweighted(boost[rows.y]), self.family)

    def subset(self, size: int) -> "PartitionedLikelihood":
        return self


@dataclass(slots=True, eq=False)
class PartitionedPoint:
    """Keeps the sums that it has been asked for, as each costs a pass."""

    likelihood: PartitionedLikelihood
    coef: FloatArray
    loss: float
    gradient: FloatArray
    largest_score: float
    known: dict[Sum, FloatArray]

    def _total(self, work: Callable[[Point], Any], merge: Merge[Any] = np.add) -> Any:
        coef = self.coef
        return self.likelihood.total(lambda part: work(part.at(coef)), merge)

    def _summed(self, name: Sum) -> FloatArray:
        if name not in self.known:
            self.known[name] = self._total(methodcaller(name))
        return self.known[name]

    def hessian(self) -> FloatArray:
        return self._summed("hessian").copy()

    def hessian_root(self) -> FloatArray:
        return self._total(methodcaller("hessian_root"), join_roots)

    def without_wild_rows(self) -> None:
        return None

    def diagonal(self) -> FloatArray:
        if "hessian" in self.known:
            return np.einsum("bii->bi", self.known["hessian"]).reshape(self.coef.shape)
        return self._summed("diagonal")

    def intercept_row(self) -> FloatArray:
        return self._summed("intercept_row")

    def sampled_hessian(self, size: int, *, whole: bool, single: bool) -> FloatArray:
        """From the sample that is here if that is large enough, and otherwise from every row."""
        likelihood = self.likelihood
        if size <= len(likelihood.source.sample.y) < likelihood.n_rows:
            point = likelihood.sample(size).at(self.coef)
            return point.sampled_hessian(size, whole=whole, single=single)
        if whole or not likelihood.family.coupled:
            return self.hessian()
        n = likelihood.n_rows
        return self._total(lambda point: point.sampled_hessian(n, whole=False, single=False))

    def movement(self, other: Point) -> float:
        """A bound from the longest row, which needs no pass, unless that row is far too long."""
        assert isinstance(other, PartitionedPoint)
        likelihood, now, before = self.likelihood, self.coef, other.coef
        change = (now - before) * likelihood.scale
        bound = float(np.linalg.norm(change, axis=1).max() * likelihood.source.moments.longest)
        bound *= 2 if likelihood.family.coupled else 1  # of the difference of two scores
        if bound < 1e-4 or abs(self.loss - other.loss) > 1e-9 * self.loss:
            return bound
        return float(likelihood.total(lambda part: part.at(now).movement(part.at(before)), max))
