"""LogisticRegression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from oddsmith import fitting
from oddsmith.arrays import Array
from oddsmith.errors import OptionError, SeparationWarning, check_choice, warn
from oddsmith.estimators.base import LinearClassifier
from oddsmith.estimators.inputs import read_inputs
from oddsmith.estimators.parameters import AUTOMATIC, base_spec, check_c, family_of, l1_ratio_of
from oddsmith.fitting import Fit, FitSpec, TooWideError
from oddsmith.partitioned import is_dask
from oddsmith.penalties import alpha_from_c
from oddsmith.selection.folds import make_folds
from oddsmith.selection.tuning import tune


class LogisticRegression(LinearClassifier):
    """scikit-learn's LogisticRegression, solved to the optimum.

    It has the same parameters, defaults, objective and attributes. All of scikit-learn's solver
    names mean the automatic choice. `solver="gd"` or `"sgd"` is plain gradient descent, with
    `learning_rate`, `epochs` and `batch_size`. `multiclass="ovr"` fits one-vs-rest.

    Attributes beyond scikit-learn's: `method_`, `converged_`, `aliased_` and `loss_history_`.
    docs/estimators.md lists every difference.
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        multiclass: str = "softmax",
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.multiclass = multiclass
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_choice("solver", self.solver, (*AUTOMATIC, "gd", "sgd"))
        l1_ratio, c = l1_ratio_of(self.penalty, self.l1_ratio), check_c(self.C)
        descent = fitting.descent_for(self.solver, self.learning_rate, self.epochs, self.batch_size)
        if descent is not None and self.random_state is not None:
            descent = replace(
                descent, seed=check_random_state(self.random_state).randint(2**31 - 1)
            )
        if is_dask(X):
            return self._fit_partitioned(
                X, y, sample_weight, np.inf if self.penalty is None else c, l1_ratio
            )
        inputs = read_inputs(self, X, y, sample_weight)
        rows = inputs.rows(self.fit_intercept)
        alpha = alpha_from_c(np.inf if self.penalty is None else c, rows.total_weight)
        spec = base_spec(
            self, rows, len(inputs.classes), penalised=alpha > 0 or descent is not None
        )
        spec = replace(
            spec, alpha=alpha, l1_ratio=l1_ratio, descent=descent, start=self._start(spec)
        )
        with self._naming_bad_cells(inputs):
            try:
                fit = fitting.run(spec)
            except TooWideError as error:
                spec = replace(spec, family=family_of(self, len(inputs.classes), penalised=True))
                fit = _ridge_instead(spec, error)
        self._adopt(fit, spec.family, inputs.classes)
        steps = len(fit.history) - 1
        self.n_iter_ = np.array([steps if descent else min(steps, self.max_iter)], dtype=np.int32)
        return self

    def _fit_partitioned(self, X: Any, y: Any, weights: Any, c: float, l1_ratio: float) -> Self:
        from oddsmith.estimators.on_dask import fit_on_dask

        fit, family, classes = fit_on_dask(self, X, y, weights, c, l1_ratio)
        self._adopt(fit, family, classes)
        self.n_iter_ = np.array([len(fit.history) - 1], dtype=np.int32)
        return self

    def _start(self, spec: FitSpec) -> Array | None:
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        coef = self._dense_coef()
        coef = np.column_stack([self.intercept_, coef]) if self.fit_intercept else coef
        if spec.family.coupled and not spec.family.symmetric:
            coef = coef[1:] - coef[0]
        if coef.shape != (spec.family.n_logits, spec.rows.design.n_columns):
            raise OptionError("warm_start needs the same columns and classes as the last fit had.")
        return coef


def _ridge_instead(spec: FitSpec, error: TooWideError) -> Fit:
    spec = replace(spec, l1_ratio=0.0, start=None)
    fit, _ = tune(spec, make_folds(spec.rows.y, spec.rows.weights, 5))
    c = alpha_from_c(fit.alpha, spec.rows.total_weight)
    warn(
        f"{error}, so ridge was used, with C={c:.3g} chosen by cross-validation.", SeparationWarning
    )
    return fit
