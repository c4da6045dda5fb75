"""Degrees of freedom and joint tests after multiple imputation."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine.estimates import Estimand, Estimates
from oddsmith.runtime.arrays import Array


def degrees_of_freedom(share: Array, estimates: Estimates, n_tested: int = 1) -> Array:
    """Barnard and Rubin's (1999), where that `share` of a variance is owed to the gaps."""
    complete, share = estimates.df, np.clip(np.nan_to_num(share), 0, 1 - 1e-9)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    return 1 / (share**2 / (n_tested * (estimates.n_imputations - 1)) + 1 / observed)


def missing_information(share: Array, df: Array, estimates: Estimates) -> Array:
    """Return Rubin's (1987) fraction, where that `share` of a variance is owed to the gaps.

    For independent rows it takes Barnard and Rubin's `df`, as mice does. With clusters it takes the
    imputations' alone, or what few clusters cost would pass for missing information.
    """
    if estimates.clustered:
        with np.errstate(divide="ignore"):
            df = (estimates.n_imputations - 1) / share**2
    return share + (1 - share) * 2 / (df + 3)


def across(each: Sequence[tuple[Estimand, Estimates]]) -> tuple[Array, Array, Array]:
    """An estimand of each imputation's own rows and fit: its mean, and the standard errors in all
    and from the gaps.
    """
    values = np.array([estimand.values for estimand, _ in each])
    within = [(own.whitened(estimand.jacobian) ** 2).sum(axis=1) for estimand, own in each]
    between = (1 + 1 / len(each)) * values.var(axis=0, ddof=1)
    return values.mean(axis=0), np.sqrt(np.mean(within, axis=0) + between), np.sqrt(between)


def joint_test(estimand: Estimand, estimates: Estimates, count: int) -> tuple[float, float]:
    """D1 (Li, Raghunathan and Rubin 1991) of the last `count` values, given that the earlier ones
    are zero: F, and its denominator's degrees of freedom. NaN where there is no such test.
    """
    total, gaps = (own.whitened(estimand.jacobian) for own in (estimates, estimates.owed_to_gaps))
    scale = np.linalg.norm(total, axis=1, keepdims=True) + 1e-300
    # Where the total covariance is the identity, nearly collinear columns lose no digits.
    upper = np.asarray(np.linalg.qr((total / scale).T, mode="r"))
    try:
        sides = solve_triangular(upper, np.c_[estimand.values, gaps] / scale, trans="T")
        within = np.linalg.cholesky(np.eye(len(sides)) - sides[:, 1:] @ sides[:, 1:].T)
    except np.linalg.LinAlgError:
        return np.nan, np.nan
    sides = solve_triangular(within, sides, lower=True)[-count:]
    increase = float((sides[:, 1:] ** 2).sum()) / count
    f = float(sides[:, 0] @ sides[:, 0]) / (count * (1 + increase))
    return f, _denominator(increase, count, estimates)


def _denominator(increase: float, count: int, estimates: Estimates) -> float:
    """Reiter's (2007), where it is defined and there are several values."""
    t, complete = count * (estimates.n_imputations - 1), estimates.df
    a, observed = increase * t / max(t - 2, 1), (complete + 1) / (complete + 3) * complete
    b, c = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if count == 1 or t <= 4 or c <= 0:
        return float(degrees_of_freedom(np.array(increase / (1 + increase)), estimates, count))
    first = b / ((1 + a) ** 2 * c) + 8 * b / ((1 + a) * c**2) + 4 / ((1 + a) * c)
    second = 4 / (b * c) + 16 * b / c**3 + 8 / c**2
    return 4 + 1 / (1 / c + a**2 * (first + second) / (t - 4))
