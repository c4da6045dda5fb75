"""scikit-learn's parameters, checked and put in our terms."""

from numbers import Real
from typing import Any

import numpy as np

from oddsmith import threads
from oddsmith.errors import OptionError, check_choice, check_number, warn
from oddsmith.families import Family
from oddsmith.fitting import FitSpec, family_for
from oddsmith.likelihood import Rows

AUTOMATIC = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


def check_c(c: Any) -> float:
    if not isinstance(c, Real) or not float(c) > 0:
        raise OptionError(f"C must be a number above 0 (np.inf for no penalty), not {c!r}.")
    return float(c)


def l1_ratio_of(penalty: Any, l1_ratio: Any) -> float:
    """`penalty`, where it is given, overrules l1_ratio, as it does in scikit-learn."""
    if penalty is not None:
        check_choice("penalty", penalty, ("l1", "l2", "elasticnet", "deprecated"))
    if l1_ratio is not None:
        check_number("l1_ratio", l1_ratio, 0, 1)
    elif penalty == "elasticnet":
        raise OptionError("l1_ratio must be specified when penalty is elasticnet.")
    ratio = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(penalty, float(l1_ratio or 0))
    if l1_ratio and ratio != l1_ratio:
        warn(f"l1_ratio={l1_ratio} is ignored, because penalty={penalty!r}.")
    return ratio


def base_spec(estimator: Any, rows: Rows, n_classes: int, *, penalised: bool) -> FitSpec:
    """From the parameters that the two estimators share."""
    check_number("tol", estimator.tol, 0)
    check_number("max_iter", estimator.max_iter, 0, whole=True)
    check_choice("multiclass", estimator.multiclass, ("softmax", "ovr"))
    if not isinstance(estimator.fit_intercept, bool | np.bool_):
        raise OptionError(f"fit_intercept must be True or False, not {estimator.fit_intercept!r}.")
    n_threads = estimator.n_jobs
    if n_threads is not None:
        check_number("n_jobs", n_threads, -np.inf, whole=True)
        n_threads = n_threads if n_threads > 0 else max(1, threads.available() + 1 + n_threads)
    return FitSpec(
        rows,
        family_of(estimator, n_classes, penalised=penalised),
        precise=False,
        strictness=min(1.0, max(estimator.tol / 1e-4, 1e-6)),
        max_iter=int(estimator.max_iter),
        n_threads=n_threads,
    )


def family_of(estimator: Any, n_classes: int, *, penalised: bool) -> Family:
    return family_for(n_classes, 0, one_vs_rest=estimator.multiclass == "ovr", penalised=penalised)
