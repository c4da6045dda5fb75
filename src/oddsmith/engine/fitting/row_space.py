"""Ridge with more columns than rows, as a problem with as many columns as rows.

The optimum lies in the span of the rows, and a rotation onto that span leaves the penalty as it is.
"""

from dataclasses import replace

import numpy as np

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.families import Family
from oddsmith.engine.fitting.storage import likelihood_for
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective
from oddsmith.runtime.arrays import FloatArray


class RowSpace:
    """Serves `penalty` and its multiples."""

    def __init__(self, rows: Rows, family: Family, penalty: Penalty) -> None:
        first = int(rows.design.intercept)
        self.slopes = slice(first, rows.design.n_columns)
        self.scale = np.sqrt(penalty.l2[self.slopes] / penalty.l2[first])
        matrix = rows.design.toarray()[:, first:] / self.scale
        left, sizes, self.axes = np.linalg.svd(matrix, full_matrices=False)
        self.rotated = slice(first, first + len(sizes))
        design = DenseDesign(left * sizes, np.zeros(len(sizes)), intercept=bool(first), far=False)
        self.likelihood = likelihood_for(replace(rows, design=design), family)

    def objective(self, penalty: Penalty) -> Objective:
        scale = np.zeros(self.likelihood.shape[1])
        scale[self.rotated] = 1
        strength = penalty.l2[self.slopes.start]
        return Objective(self.likelihood, Penalty.elastic_net(strength, 0, scale))

    def inward(self, coef: FloatArray) -> FloatArray:
        """Coefficients for the rotated columns: (b * scale) V, where Z / scale = U S V'."""
        return _spliced(coef, self.slopes, coef[:, self.slopes] * self.scale @ self.axes.T)

    def outward(self, coef: FloatArray) -> FloatArray:
        """The design's coefficients, from those for the rotated columns."""
        return _spliced(coef, self.rotated, coef[:, self.rotated] @ self.axes / self.scale)


def _spliced(coef: FloatArray, span: slice, values: FloatArray) -> FloatArray:
    return np.hstack([coef[:, : span.start], values, coef[:, span.stop :]])
