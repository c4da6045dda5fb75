"""Tests of proportional odds: each term against the same term with a slope at every cutpoint."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from oddsmith.analysis.inference import validity
from oddsmith.analysis.inference.tests import TermTest, as_frame, wald_test
from oddsmith.engine import fitting
from oddsmith.engine.estimates import Estimates, Layout
from oddsmith.engine.fitting import Fit
from oddsmith.engine.fitting.spec import MAX_COVARIANCE
from oddsmith.engine.fitting.storage import centred, with_extras
from oddsmith.engine.fitting.unpenalised import covariance_root
from oddsmith.engine.likelihood import Factor
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, State
from oddsmith.engine.solvers.newton import newton
from oddsmith.language import tr
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import IndexArray
from oddsmith.training.fitted import Fitted
from oddsmith.training.pooling import pooled_estimates
from oddsmith.training.train import Trained

MAX_STEPS = 15  # from the parallel fit; a larger model that needs more is running away
NO_INFORMATION = 1e-10  # an eigenvalue of the Hessian, once that is scaled to a unit diagonal


def parallel_tests(fitted: Fitted, rows: Callable[[], Trained]) -> pd.DataFrame:
    """By likelihood ratio, as R's ordinal::nominal_test.

    A score test stands in under a robust or pooled covariance, and where the larger model has no estimate.
    """
    fitted.kind.nonparallel(())  # other kinds refuse
    validity.require(validity.why_no_tests(fitted))
    trained, encoding = rows(), fitted.encoding
    names, results = [], []
    with fitting.working_on(trained.rows.design), progress.task("Testing parallel lines"):
        for term, columns in encoding.terms.items() if fitted.kind.extras else ():
            if len(own := np.intersect1d(columns, fitted.kept)):
                names.append((encoding.term_name(term), encoding.term_label(term)))
                results.append(_test(trained, own))
    return as_frame(names, results)


def _test(trained: Trained, columns: IndexArray) -> TermTest:
    """The score test is Wald's of one Newton step, under the model's own variance (Boos 1992)."""
    fitted = trained.fitted
    df = len(columns) * len(fitted.kind.extras)
    if len(fitted.estimates.layout.estimated) + df > MAX_COVARIANCE:
        return TermTest(np.nan, df, np.nan, "too many levels")
    steps = []
    for own in trained.each():
        objective, parallel = _larger_model(own, columns, df)
        if not validity.why_no_profile(fitted):
            larger = newton(objective, parallel, MAX_STEPS, tolerance=1e-4)
            if larger.converged and larger.well_conditioned:
                chi2 = max(2 * (parallel.value - larger.state.value), 0)
                return TermTest.of(chi2, df, tr("likelihood ratio"))
        steps.append(_one_step(own, columns, parallel, df))
    stepped, n_idle = steps[0]
    if len(steps) > 1:
        stepped = pooled_estimates([step for step, _ in steps], fitted.estimates.df)
    added = stepped.picked(np.arange(stepped.layout.size - df, stepped.layout.size))
    test = wald_test(fitted, added, stepped, df)
    return TermTest.of(test.chi2, df - n_idle, tr("score"), test.df_residual)


def _larger_model(trained: Trained, columns: IndexArray, df: int) -> tuple[Objective, State]:
    """Its objective, and that at the parallel fit."""
    fitted, estimates = trained.fitted, trained.fitted.estimates
    family = fitted.kind.nonparallel(tuple(np.searchsorted(fitted.kept, columns).tolist()))
    likelihood = trained.source.likelihood(fitted.kept, family)
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]), careful=False)
    coef = centred(estimates.by_logit, trained.rows.design)[:, estimates.layout.estimated]
    return objective, objective.at(np.pad(coef, [(0, 0), (0, df)]))


def _one_step(
    trained: Trained, columns: IndexArray, parallel: State, df: int
) -> tuple[Estimates, int]:
    """The added slopes after it, and how many are idle: those of a level with no rows beside some
    cutpoint, which lose their degree of freedom.
    """
    fitted, design = trained.fitted, trained.rows.design
    hessian = parallel.point.hessian()
    scale = np.sqrt(np.maximum(hessian[0].diagonal(), 1e-300))
    n_idle = np.count_nonzero(
        np.linalg.eigvalsh(hessian[0] / np.outer(scale, scale)) < NO_INFORMATION
    )
    if n_idle:
        added = np.arange(len(scale) - df, len(scale))
        hessian[0, added, added] += NO_INFORMATION * scale[added].max() ** 2
    factor = Factor.cholesky(hessian)
    step = -factor.solve(parallel.gradient)[0]

    family, p = fitted.kind.nonparallel(tuple(columns.tolist())), design.n_columns
    places, width = with_extras(fitted.kept, p, family), p + family.n_extras
    root = covariance_root(factor, design.select(fitted.kept), places, width)
    coef = np.pad(fitted.estimates.by_logit, [(0, 0), (0, df)])
    at_null = Fit(coef, "ml", True, parallel.value, (), aliased=fitted.aliased, root=root)
    found = fitted.spec.variance.covariance(at_null, family, trained.source, trained.dataset.design)
    values = np.r_[np.zeros(width - df), step[-df:]]
    return Estimates(values, Layout(1, width), found.root, found.df), int(n_idle)
