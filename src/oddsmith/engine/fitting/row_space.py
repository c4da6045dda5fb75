"""Ridge with more columns than rows, as a problem with as many columns as rows.

The optimum lies in the span of the rows, and a rotation onto that span leaves the penalty as it is.
"""

from dataclasses import replace

import numpy as np

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.storage import likelihood_for
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective
from oddsmith.runtime.arrays import Array


class RowSpace:
    """Serves `penalty` and its multiples."""

    def __init__(self, rows: Rows, family: Logits, penalty: Penalty) -> None:
        self.first = first = int(rows.design.intercept)
        self.scale = np.sqrt(penalty.l2[first:] / penalty.l2[-1])
        matrix = rows.design.toarray()[:, first:] / self.scale
        left, sizes, self.axes = np.linalg.svd(matrix, full_matrices=False)
        design = DenseDesign(left * sizes, np.zeros(len(sizes)), intercept=bool(first), far=False)
        self.likelihood = likelihood_for(replace(rows, design=design), family)

    def objective(self, penalty: Penalty) -> Objective:
        penalised = np.arange(self.likelihood.shape[1]) >= self.first
        return Objective(self.likelihood, Penalty.elastic_net(penalty.l2[-1], 0, penalised * 1.0))

    def inward(self, coef: Array) -> Array:
        return np.hstack([coef[:, : self.first], coef[:, self.first :] * self.scale @ self.axes.T])

    def outward(self, coef: Array) -> Array:
        return np.hstack([coef[:, : self.first], coef[:, self.first :] @ self.axes / self.scale])
