"""LogisticRegression."""

from typing import Any, Self

import numpy as np

from oddsmith import fitting
from oddsmith.estimators.base import LinearClassifier
from oddsmith.estimators.inputs import read_inputs
from oddsmith.penalties import alpha_from_c


class LogisticRegression(LinearClassifier):
    """scikit-learn's LogisticRegression, solved to the optimum."""

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 100,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        inputs = read_inputs(self, X, y, sample_weight)
        rows = inputs.rows(self.fit_intercept)
        alpha = alpha_from_c(np.inf if self.penalty is None else self.C, rows.total_weight)
        family = fitting.family_for(len(inputs.classes), 0, one_vs_rest=False, penalised=alpha > 0)
        spec = fitting.FitSpec(rows, family, alpha, precise=False, max_iter=self.max_iter)
        with self._naming_bad_cells(inputs):
            fit = fitting.run(spec)
        self._adopt(fit, family, inputs)
        self.n_iter_ = np.array([len(fit.history) - 1], dtype=np.int32)
        return self
