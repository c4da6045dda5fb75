"""What the engine is told of a mixed model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import Rows
from oddsmith.runtime.arrays import BoolArray, FloatArray

# How the effects are integrated out. Each has a module: nested, laplace, partial and propagation.
Approximation = Literal["quadrature", "laplace", "partial quadrature", "expectation propagation"]


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The Family of the loss in which the effects are integrated out. Rows need `random`."""

    given: Logits  # the loss, were the effects known
    widths: tuple[int, ...]  # the columns of each grouping
    blocks: tuple[int, ...]  # (D,): equal for columns whose effects may be correlated
    approximation: Approximation | None  # None where the fit is to choose
    n_classes, n_logits = 2, 1
    coupled = symmetric = one_vs_rest = False

    @cached_property
    def correlated(self) -> BoolArray:
        return np.equal.outer(self.blocks, self.blocks)

    @cached_property
    def free(self) -> BoolArray:
        """(D, D): the entries of U that are the extras, row by row."""
        return np.triu(self.correlated)

    @property
    def n_extras(self) -> int:
        return int(self.free.sum())

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum(self.widths).tolist()
        return [slice(end - width, end) for end, width in zip(ends, self.widths, strict=True)]

    def root(self, extras: FloatArray) -> FloatArray:
        """U."""
        root = np.zeros(self.free.shape)
        root[self.free] = extras
        return root

    def arranged(self, rows: Rows) -> Rows:
        return rows

    def residuals(self, rows: Rows, coef: FloatArray) -> FloatArray:
        raise NotImplementedError("The rows of a mixed model are not independent units.")

    def null_intercepts(self, totals: FloatArray) -> FloatArray:
        return np.pad(self.given.null_intercepts(totals), [(0, 0), (0, self.n_extras)])

    def null_loss(self, totals: FloatArray, intercept: bool) -> float:
        return self.given.null_loss(totals, intercept)


@dataclass(frozen=True, slots=True, eq=False)
class Effects:
    """Of one grouping's G levels, given the outcomes and the estimates."""

    modes: FloatArray  # (G, d)
    covariances: FloatArray  # (G, d, d)
    owed: FloatArray  # (G, d, d): what the error of the coefficients adds to those
