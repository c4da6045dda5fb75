"""Predictors and outcomes, row for row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.engine.design import Design
from oddsmith.runtime.arrays import Array, RowIndex, blocks


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    design: Design
    y: Array  # (n,) class numbers
    weights: Array | None = None  # (n,) frequencies, above zero
    offset: Array | None = None  # (1, n) or (k, n), added to the scores
    # By role, such as "cluster": (n,) whole numbers that are equal for the rows of one unit.
    units: Mapping[str, Array] = field(default_factory=dict)

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def mean_offset(self) -> Array:
        """(1,) or (k,)."""
        if self.offset is None:
            return np.zeros(1)
        return self.weighted(self.offset).sum(axis=1) / self.total_weight

    def class_weights(self, n_classes: int) -> Array:
        """(K,): the total weight of each class."""
        if self.weights is None and n_classes == 2:
            second = np.count_nonzero(self.y)
            return np.array([len(self.y) - second, second], dtype=np.float64)
        totals = np.zeros(n_classes)
        for rows in blocks(len(self.y), 65_536):
            weights = None if self.weights is None else self.weights[rows]
            totals += np.bincount(self.y[rows], weights, n_classes)
        return totals

    def weighted(self, values: Array, rows: RowIndex = slice(None)) -> Array:
        """`values` for these rows, times the rows' weights."""
        return values if self.weights is None else values * self.weights[rows]

    def scores(self, coef: Array) -> Array:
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
        )

    def select(self, columns: Array) -> "Rows":
        return replace(self, design=self.design.select(columns))

    def one_against_rest(self, event: int) -> "Rows":
        return replace(self, y=(self.y == event).view(np.uint8))
