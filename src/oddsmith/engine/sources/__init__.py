"""Where the rows are. Memory is the case of one partition, so the layers above have one path.

This module imports no Dask.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from oddsmith.engine import fitting
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit, FitSpec
from oddsmith.engine.likelihood import Likelihood, Rows
from oddsmith.runtime.arrays import FloatArray, IndexArray

T = TypeVar("T")
Work = Callable[[Rows], T]
Merge = Callable[[T, T], T]
Finish = Callable[[Any], Any] | None


class RowSource(Protocol):
    """The rows of one fit, which may be too many to hold."""

    @property
    def sample(self) -> Rows:
        """Rows that are at hand. Every partition's columns are centred as theirs are."""

    @property
    def whole(self) -> bool:
        """Whether the sample is every row."""

    @property
    def class_totals(self) -> FloatArray:
        """(K,): the weight of each class."""

    @property
    def column_means(self) -> FloatArray:
        """(p,), weighted, on the user's scale."""

    def reduce(self, work: Work[T], merge: Merge[T] = operator.add, finish: Finish = None) -> Any:
        """Merge work(rows) over the partitions. `finish` shrinks the result before it travels."""

    def likelihood(self, columns: IndexArray, family: Family) -> Likelihood:
        """With the coefficients of all other columns held at zero."""

    def fit(self, problem: FitSpec) -> Fit:
        """`problem` holds the sample, in whose place all the rows are fitted."""


@dataclass(eq=False)
class InMemory:
    """The RowSource whose sample is all the rows."""

    sample: Rows
    n_classes: int
    whole = True

    @cached_property
    def class_totals(self) -> FloatArray:
        return self.sample.class_weights(self.n_classes)

    @property
    def column_means(self) -> FloatArray:
        rows = self.sample
        shares = rows.weighted(np.full((1, len(rows.y)), 1 / rows.total_weight))
        return rows.design.rmatvec(shares)[0] + rows.design.centre

    def reduce(self, work: Work[T], merge: Merge[T] = operator.add, finish: Finish = None) -> Any:
        result = work(self.sample)
        return result if finish is None else finish(result)

    def likelihood(self, columns: IndexArray, family: Family) -> Likelihood:
        return fitting.likelihood_for(self.sample.select(columns), family)

    def fit(self, problem: FitSpec) -> Fit:
        return fitting.run(problem)
