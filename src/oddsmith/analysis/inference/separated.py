"""No Wald limits for what maximum likelihood would send to infinity.

Along a direction of separation the likelihood rises for ever, so the data bound an estimand on one
side only. Limits that are symmetric about Firth's estimate cut off the open side, however far out
the truth lies. Profile limits follow the likelihood, and take their place where they can be had.
A probability keeps the limit on its bounded side, and runs to 0 or 1 on the other.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from oddsmith.engine.estimates import Estimand
from oddsmith.runtime.arrays import Array
from oddsmith.terms.expressions import Frame
from oddsmith.training.fitted import Fitted

# In log-odds or in standard errors, for a step that moves some coefficient by one standard error.
ROUNDING = 1e-6


def separating_step(fitted: Fitted) -> Array:
    """(size,) along `fitted.separating`. Where that is not known, as in an old file or a pooled
    model, every coefficient of an infinite column moves, by unrelated amounts.
    """
    estimates, direction = fitted.estimates, fitted.separating
    assert estimates.root is not None
    errors = np.linalg.norm(estimates.root, axis=2).ravel()
    if direction is None or estimates.n_imputations:
        places = estimates.layout.places(np.array(fitted.infinite, dtype=np.intp))
        direction = np.zeros(len(errors))
        direction[places] = np.random.default_rng(0).uniform(1, 2, len(places)) * errors[places]
    return direction / np.max(np.abs(direction[errors > 0]) / errors[errors > 0], initial=1e-300)


def is_infinite(fitted: Fitted, estimand: Estimand) -> Array:
    """(m,) whether each value changes along a direction of separation."""
    if not (fitted.infinite and fitted.has_errors):
        return np.zeros(len(estimand.values), dtype=bool)
    errors = np.linalg.norm(fitted.estimates.whitened(estimand.jacobian), axis=1)
    return np.abs(estimand.jacobian @ separating_step(fitted)) > ROUNDING * errors


def has_infinite_score(fitted: Fitted, frame: Frame) -> Array:
    """(n,) whether a row's log-odds change along one."""
    if not (fitted.infinite and fitted.has_errors):
        return np.zeros(frame.n_rows, dtype=bool)
    step = separating_step(fitted).reshape(fitted.coefficients.shape)
    moves = fitted.encoding.encode(frame).times(step, fitted.encoding.intercept)
    return np.abs(moves).max(axis=0) > ROUNDING


def has_no_test(fitted: Fitted, estimand: Estimand) -> Array:
    """(m,) whether Wald's test fails too. With the model's own variance it errs on the safe side,
    but any other is built from residuals, which vanish under separation.
    """
    return is_infinite(fitted, estimand) & bool(fitted.spec.variance.why_no_likelihood)


def without_limits(fitted: Fitted, estimand: Estimand, found: dict[str, Any]) -> dict[str, Any]:
    """The columns that `infer` has `found`, with NaN for what separation spoils."""
    if not (infinite := is_infinite(fitted, estimand)).any():
        return found
    spoiled = {"low": infinite, "high": infinite, "p_value": has_no_test(fitted, estimand)}
    return found | {key: np.where(rows, np.nan, found[key]) for key, rows in spoiled.items()}


def opened(limits: Array, probabilities: Array, infinite: Array | np.bool_) -> Array:
    """The (2, ...) limits of probabilities, of which the `infinite` reach the nearer of 0 and 1."""
    low = np.where(infinite & (probabilities <= 0.5), 0.0, limits[0])
    high = np.where(infinite & (probabilities >= 0.5), 1.0, limits[1])
    return np.array([low, high])


def from_stored_profile(fitted: Fitted, weights: sp.csr_array) -> Array:
    """(3, m): the 95% profile limits and p-values of the (m, size) contrasts that are a multiple of
    one coefficient. NaN for the others.
    """
    found = np.full((3, weights.shape[0]), np.nan)
    if fitted.profile is not None:
        single = np.flatnonzero(np.diff(weights.indptr) == 1)
        entries = weights.indptr[single]
        places = np.searchsorted(fitted.estimates.layout.estimated, weights.indices[entries])
        found[:, single] = fitted.profile[:, places]
        found[:2, single] = np.sort(found[:2, single] * weights.data[entries], axis=0)
    return found
