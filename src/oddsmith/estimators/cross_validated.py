"""LogisticRegressionCV."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from oddsmith import fitting, progress
from oddsmith.arrays import Array
from oddsmith.errors import OptionError, check_choice, check_number, warn
from oddsmith.estimators.base import ConvergenceWarning, LinearClassifier
from oddsmith.estimators.inputs import Inputs, as_data_error, read_inputs
from oddsmith.estimators.logistic import LogisticRegression
from oddsmith.estimators.parameters import AUTOMATIC, base_spec, check_c, family_of, l1_ratio_of
from oddsmith.fitting import Fit, FitSpec
from oddsmith.penalties import alpha_from_c
from oddsmith.selection.tuning import over_folds


class LogisticRegressionCV(LinearClassifier):
    """scikit-learn's LogisticRegressionCV, with its `use_legacy_attributes=False` layout.

    Folds are scored by log loss unless `scoring` says otherwise. `C_1se_` is the strongest
    penalty within one standard error of the best. docs/estimators.md lists every difference.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        multiclass: str = "softmax",
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.multiclass = multiclass

    def _grid(self) -> tuple[Array, Array]:
        check_choice("solver", self.solver, AUTOMATIC)
        if self.use_legacy_attributes is True:
            raise OptionError("Only the layout of use_legacy_attributes=False is available.")
        if self.penalty is None:
            raise OptionError("With penalty=None there is no C to choose. Use LogisticRegression.")
        given = [None] if self.l1_ratios is None else np.atleast_1d(self.l1_ratios).tolist()
        ratios = [l1_ratio_of(self.penalty, ratio) for ratio in given]
        if isinstance(self.Cs, Integral):
            check_number("Cs", self.Cs, 1)
            cs = np.logspace(-4, 4, int(self.Cs))
        else:
            cs = np.array([check_c(c) for c in np.ravel(self.Cs).tolist()])
        if not len(cs) or not ratios:
            raise OptionError("Cs and l1_ratios cannot be empty.")
        return cs, np.array(ratios)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """`groups` goes to a splitter that needs it, such as GroupKFold."""
        cs, ratios = self._grid()
        inputs = read_inputs(self, X, y, sample_weight)
        spec = base_spec(self, inputs.rows(self.fit_intercept), len(inputs.classes), penalised=True)
        with as_data_error():
            labels = inputs.classes[inputs.y]
            folds = list(check_cv(self.cv, labels, classifier=True).split(inputs.X, labels, groups))

        def along_grid(fold: tuple[Array, Array]) -> list[tuple[Array, float, int, bool]]:
            train = inputs.take(fold[0], self.class_weight).rows(self.fit_intercept)
            test, found = inputs.take(fold[1], None), []
            for ratio in ratios:
                path = self._path(replace(spec, rows=train, l1_ratio=ratio), np.sort(cs))
                rising = [
                    (f.coef, self._rate(f, spec, test), len(f.history) - 1, f.converged)
                    for f in path
                ]
                found += [rising[i] for i in np.argsort(np.argsort(cs))]
            return found

        with (
            self._naming_bad_cells(inputs),
            progress.task("Cross-validating", len(folds)),
            fitting.working_on(spec.rows.design, spec.n_threads),
        ):
            results = over_folds(along_grid, folds, spec.rows.design, "Cross-validating")
            shape = len(folds), len(ratios), len(cs)
            coefs, scores, steps, converged = (
                np.array(part).reshape(*shape, *np.shape(part[0]))
                for part in zip(*(point for fold in results for point in fold), strict=True)
            )
            self._adopt(self._choose(spec, cs, ratios, coefs, scores), spec.family, inputs.classes)
        if not converged.all():
            warn("Some folds stopped short of the optimum. Raise max_iter.", ConvergenceWarning)
        self.Cs_, self.l1_ratios_, self.scores_ = cs, ratios, scores
        self.coefs_paths_ = np.roll(coefs, -int(self.fit_intercept), axis=-1)
        self.n_iter_ = np.minimum(steps, self.max_iter).astype(np.int32)
        return self

    def _path(self, spec: FitSpec, rising: Array) -> Iterator[Fit]:
        finite = rising[np.isfinite(rising)]
        yield from fitting.fit_path(spec, [alpha_from_c(c, spec.rows.total_weight) for c in finite])
        for _ in rising[len(finite) :]:
            family = family_of(self, spec.family.n_classes, penalised=False)
            fit = fitting.run(replace(spec, family=family, start=None))
            yield replace(fit, coef=self._split(fit.coef, family))

    def _rate(self, fit: Fit, spec: FitSpec, test: Inputs) -> float:
        model = LogisticRegression(fit_intercept=self.fit_intercept, multiclass=self.multiclass)
        model.n_features_in_ = self.n_features_in_
        model._set_coef(fit.coef, spec.family, test.classes)
        if self.scoring in (None, "neg_log_loss"):
            logs = model.predict_log_proba(test.X)[np.arange(len(test.y)), test.y]
            return float(np.average(logs, weights=test.weights))
        weighted = {} if test.weights is None else {"sample_weight": test.weights}
        return float(get_scorer(self.scoring)(model, test.X, test.classes[test.y], **weighted))

    def _choose(self, spec: FitSpec, cs: Array, ratios: Array, coefs: Array, scores: Array) -> Fit:
        n_folds, mean = len(scores), scores.mean(axis=0)
        i, j = np.unravel_index(np.argmax(mean), mean.shape)
        error = scores[:, i, j].std() / np.sqrt(max(n_folds - 1, 1))
        self.C_1se_ = float(cs[~(mean[i] < mean[i, j] - error)].min())
        if self.refit:
            self.C_, self.l1_ratio_ = float(cs[j]), float(ratios[i])
            spec = replace(spec, l1_ratio=self.l1_ratio_, start=coefs[:, i, j].mean(axis=0))
            return next(self._path(spec, cs[[j]]))
        own_i, own_j = np.unravel_index(scores.reshape(n_folds, -1).argmax(axis=1), mean.shape)
        self.C_, self.l1_ratio_ = float(cs[own_j].mean()), float(ratios[own_i].mean())
        return Fit(
            coefs[np.arange(n_folds), own_i, own_j].mean(axis=0), "average", True, np.nan, ()
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring` if it was given, and otherwise accuracy."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(get_scorer(self.scoring or "accuracy")(self, X, y, **weighted))
