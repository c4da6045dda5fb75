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
from oddsmith.engine.sources.likelihood import PartitionedLikelihood
from oddsmith.engine.sources.solving import fit_partitioned
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.partitions import Partitions, Place, add

ToRows = Callable[[Any], Rows | None]  # from a piece of a partition, which may have none


def _on_rows(
    to_rows: ToRows, centre: Array, work: Callable[[Rows], Any], piece: Any, _: Place
) -> Any:
    rows = to_rows(piece)
    return None if rows is None else work(replace(rows, design=recentred(rows.design, centre)))


def _moments(scale: Array, n_classes: int, rows: Rows) -> list[Any]:
    design, weights = rows.design, rows.weighted(np.ones((1, len(rows.y))))
    sums = design.rmatvec(weights)[0], design.gram_diagonal(weights)[0]
    counts = len(rows.y), rows.class_weights(n_classes)
    return [design.row_squares(scale).max(), *counts, rows.mean_offset * weights.sum(), *sums]


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    longest: float  # row, with each column in units of its typical size
    n_rows: int
    class_totals: Array
    offset: Array  # this and the next two are weighted means
    means: Array
    squares: Array


class Partitioned:
    """`counts`, the number of rows and each class's weight, saves a pass where there is no offset."""

    whole = False

    def __init__(
        self,
        partitions: Partitions,
        to_rows: ToRows,
        sample: Rows,
        n_classes: int,
        counts: tuple[int, Array] | None = None,
    ) -> None:
        self.partitions, self.to_rows = partitions, to_rows
        self.sample, self.n_classes = sample, n_classes
        self.counts = counts

    @property
    def n_rows(self) -> int:
        return self.counts[0] if self.counts else self.moments.n_rows

    @property
    def class_totals(self) -> Array:
        return self.counts[1] if self.counts else self.moments.class_totals

    @property
    def mean_offset(self) -> Array:
        return np.zeros(1) if self.counts else self.moments.offset

    @cached_property
    def scale(self) -> Array:
        return self.sample.design.typical_size()

    @cached_property
    def moments(self) -> Moments:
        work = partial(_moments, self.scale, self.n_classes)
        longest, n_rows, totals, *sums = self.reduce(work, add)
        if not np.isfinite(sums[-1]).all():
            raise NotFiniteError
        return Moments(float(np.sqrt(longest)), n_rows, totals, *(v / totals.sum() for v in sums))

    @property
    def column_means(self) -> Array:
        return self.moments.means + self.sample.design.centre

    def reduce(
        self,
        work: Callable[[Rows], Any],
        merge: Callable[[Any, Any], Any] = operator.add,
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        on_piece = partial(_on_rows, self.to_rows, self.sample.design.centre, work)
        return self.partitions.total(on_piece, merge, finish)

    def likelihood(self, columns: Array, family: Family) -> PartitionedLikelihood:
        return PartitionedLikelihood(self, columns, family)

    def fit(self, problem: FitSpec) -> Fit:
        return fit_partitioned(self, problem)
