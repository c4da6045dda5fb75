"""The RowSource of Dask partitions."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit, FitSpec
from oddsmith.engine.fitting.storage import recentred
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.solvers.base import NotFiniteError
from oddsmith.engine.sources import Finish, Merge, T, Work
from oddsmith.engine.sources.likelihood import PartitionedLikelihood
from oddsmith.engine.sources.solving import fit_partitioned
from oddsmith.runtime.arrays import FloatArray, IndexArray
from oddsmith.runtime.partitions import Partitions, Place, add


def _moments(scale: FloatArray, n_classes: int, rows: Rows) -> list[Any]:
    design, weights = rows.design, rows.weighted(np.ones((1, len(rows.y))))
    sums = design.rmatvec(weights)[0], design.gram_diagonal(weights)[0]
    counts = len(rows.y), rows.class_weights(n_classes)
    return [design.row_squares(scale).max(), *counts, rows.mean_offset * weights.sum(), *sums]


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    longest: float  # row, with each column in units of its typical size
    n_rows: int
    class_totals: FloatArray
    offset: FloatArray  # this and the next two are weighted means
    means: FloatArray
    squares: FloatArray


@dataclass(eq=False)
class Partitioned:
    """Rows that never come together, with a sample of them that does."""

    partitions: Partitions
    to_rows: Callable[[Any], Rows | None]  # from a piece of a partition, which may have none
    sample: Rows
    n_classes: int
    # The number of rows and each class's weight. They save a pass where there is no offset.
    counts: tuple[int, FloatArray] | None = None
    # Which of a piece's rows count, and with what weight, if not all do.
    chosen: Callable[[Rows, Place], Rows | None] | None = None
    whole = False

    @property
    def n_rows(self) -> int:
        return self.counts[0] if self.counts else self.moments.n_rows

    @property
    def class_totals(self) -> FloatArray:
        return self.counts[1] if self.counts else self.moments.class_totals

    @property
    def mean_offset(self) -> FloatArray:
        return np.zeros(1) if self.counts else self.moments.offset

    @cached_property
    def scale(self) -> FloatArray:
        return self.sample.design.typical_size()

    @cached_property
    def moments(self) -> Moments:
        work = partial(_moments, self.scale, self.n_classes)
        longest, n_rows, totals, *sums = self.reduce(work, add)
        if not np.isfinite(sums[-1]).all():
            raise NotFiniteError
        return Moments(float(np.sqrt(longest)), n_rows, totals, *(v / totals.sum() for v in sums))

    @property
    def column_means(self) -> FloatArray:
        return self.moments.means + self.sample.design.centre

    def reduce(self, work: Work[T], merge: Merge[T] = operator.add, finish: Finish = None) -> Any:
        return self.reduce_placed(lambda rows, _: work(rows), merge, finish)

    def reduce_placed(
        self, work: Callable[[Rows, Place], T], merge: Merge[T], finish: Finish = None
    ) -> Any:
        to_rows, chosen = self.to_rows, self.chosen  # `self` must not travel
        centre = self.sample.design.centre

        def on_piece(piece: Any, place: Place) -> T | None:
            if (rows := to_rows(piece)) is not None and chosen is not None:
                rows = chosen(rows, place)
            if rows is None:
                return None
            return work(replace(rows, design=recentred(rows.design, centre)), place)

        return self.partitions.total(on_piece, merge, finish)

    def likelihood(self, columns: IndexArray, family: Family) -> PartitionedLikelihood:
        return PartitionedLikelihood(self, columns, family)

    def fit(self, problem: FitSpec) -> Fit:
        return fit_partitioned(self, problem)
