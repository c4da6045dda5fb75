"""Predictors and outcomes, row for row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.engine.design import Design
from oddsmith.runtime.arrays import FloatArray, IndexArray, RowIndex, blocks


@dataclass(frozen=True, slots=True, eq=False)
class RandomRows:
    """The random part of a mixed model with T groupings."""

    columns: FloatArray  # (n, D)
    codes: IndexArray  # (n, T): each row's levels, from 0


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """What a likelihood sums over."""

    design: Design
    y: IndexArray  # (n,) class numbers
    weights: FloatArray | None = None  # (n,) frequencies, above zero
    offset: FloatArray | None = None  # (1, n) or (k, n), added to the scores
    # By role, such as "cluster": (n,) whole numbers that are equal for the rows of one unit.
    units: Mapping[str, IndexArray] = field(default_factory=dict)
    random: RandomRows | None = None

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def mean_offset(self) -> FloatArray:
        """(1,) or (k,)."""
        if self.offset is None:
            return np.zeros(1)
        return self.weighted(self.offset).sum(axis=1) / self.total_weight

    def class_weights(self, n_classes: int) -> FloatArray:
        """(K,): the total weight of each class."""
        if self.weights is None and n_classes == 2:
            second = np.count_nonzero(self.y)
            return np.array([len(self.y) - second, second], dtype=np.float64)
        totals = np.zeros(n_classes)
        for rows in blocks(len(self.y), 65_536):
            weights = None if self.weights is None else self.weights[rows]
            totals += np.bincount(self.y[rows], weights, n_classes)
        return totals

    def weighted(self, values: FloatArray, rows: RowIndex = slice(None)) -> FloatArray:
        """`values` for these rows, times the rows' weights."""
        return values if self.weights is None else values * self.weights[rows]

    def reweighted(self, factors: FloatArray) -> "Rows":
        """With the weights times these (n,) factors."""
        return replace(self, weights=self.weighted(factors))

    def scores(self, coef: FloatArray) -> FloatArray:
        """(k, n): coef @ Z.T + offset."""
        scores = self.design.matvec(coef)
        if self.offset is not None:
            scores += self.offset
        return scores

    def take(self, rows: RowIndex) -> "Rows":
        return Rows(
            self.design.take(rows),
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            None if self.offset is None else self.offset[:, rows],
            {role: keys[rows] for role, keys in self.units.items()},
            self.random and RandomRows(self.random.columns[rows], self.random.codes[rows]),
        )

    def select(self, columns: IndexArray) -> "Rows":
        return replace(self, design=self.design.select(columns))

    def one_against_rest(self, event: int) -> "Rows":
        """As two classes, of which `event` is class 1."""
        return replace(self, y=(self.y == event).view(np.uint8))
