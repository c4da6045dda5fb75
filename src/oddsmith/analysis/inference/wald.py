"""The delta method: standard errors, limits and tests of any estimand."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from oddsmith.engine.estimates import Estimand, Estimates
from oddsmith.errors import check_number
from oddsmith.runtime.arrays import Array
from oddsmith.training.fitted import Fitted

SINGULAR = 1e-13  # the least singular value of a test's correlation root that is not rounding


def quantile(level: float, df: float = math.inf) -> float:
    check_number("level", level, 1e-6, 1 - 1e-12)
    return float(ndtri((1 + level) / 2) if df == math.inf else stdtrit(df, (1 + level) / 2))


def infer(estimand: Estimand, estimates: Estimates, level: float) -> dict[str, Array]:
    """estimate and, if there is a covariance, std_error, p_value, low and high."""
    values, df = estimand.values, estimates.df
    critical = quantile(level, df)  # a bad level is refused also where there are no intervals
    if estimates.root is None:
        return {"estimate": values}
    error = np.linalg.norm(estimates.whitened(estimand.jacobian), axis=1)
    with np.errstate(all="ignore"):
        beyond = -np.abs(values / error)
    return {
        "estimate": values,
        "std_error": error,
        "p_value": 2 * (ndtr(beyond) if df == math.inf else stdtr(df, beyond)),
        "low": values - critical * error,
        "high": values + critical * error,
    }


def wald_statistic(estimand: Estimand, estimates: Estimates) -> float:
    """That all its values are zero. NaN where the covariance cannot carry the test."""
    if len(estimand.values) == 0:
        return 0.0
    sides = estimates.whitened(estimand.jacobian)
    scale = np.linalg.norm(sides, axis=1) + 1e-300
    left, sizes, _ = np.linalg.svd(sides / scale[:, None], full_matrices=False)
    values = left.T @ (estimand.values / scale)
    return float(np.sum((values / sizes) ** 2)) if sizes[-1] > SINGULAR else np.nan


def tail(chi2: Array, df: Array, estimates: Estimates) -> Array:
    """The p-value: by chi-squared or, where the covariance has finite degrees of freedom, by F."""
    return chdtrc(df, chi2) if estimates.df == math.inf else fdtrc(df, estimates.df, chi2 / df)


def interval_kind(fitted: Fitted, profiled: bool = False) -> str:
    if not profiled and fitted.profile is None:
        return fitted.spec.variance.name(fitted.n_clusters)
    if fitted.method == "firth":
        return "profile penalised likelihood, with likelihood-ratio p-values"
    return "profile likelihood, with Wald p-values"


def wald_columns(estimand: Estimand, estimates: Estimates, level: float) -> dict[str, Any]:
    """As `infer`, where profile limits may stand beside these."""
    found = infer(estimand, estimates, level)
    return {f"wald_{key}" if key in ("low", "high") else key: found[key] for key in found}


def coefficient_columns(fitted: Fitted, level: float, profile: Array | None) -> dict[str, Any]:
    """A table by columns, with a row for each logit and column that is neither aliased nor hidden."""
    kept, encoding, estimates = fitted.kept[fitted.n_hidden :], fitted.encoding, fitted.estimates
    equations = fitted.kind.equations
    columns: dict[str, Any] = {
        "class": [equation.event for equation in equations for _ in kept],
        "term": [encoding.names[j] for j in kept] * len(equations),
        "label": [encoding.labels[j] for j in kept] * len(equations),
    }
    columns |= wald_columns(estimates.picked(estimates.layout.places(kept)), estimates, level)
    if profile is not None:
        columns |= dict(
            zip(
                ("profile_low", "profile_high", "p_value"),
                profile[:, fitted.n_hidden :],
                strict=False,
            )
        )
    return columns


def ancillary_columns(fitted: Fitted, level: float) -> dict[str, dict[str, Any]]:
    """Tables, by their titles, of what is estimated beside the coefficients. Zero is no hypothesis."""
    tables = {}
    for title, (terms, estimand) in fitted.kind.ancillary(fitted.estimates).items():
        tables[title] = {"term": terms} | wald_columns(estimand, fitted.estimates, level)
        tables[title].pop("p_value", None)
    return tables


def covariance_table(fitted: Fitted) -> pd.DataFrame:
    estimates, columns = fitted.estimates, coefficient_columns(fitted, 0.95, None)
    keys = list(zip(columns["class"], columns["term"], strict=True))
    estimands = [estimates.picked(estimates.layout.places(fitted.kept[fitted.n_hidden :]))]
    for title, (terms, estimand) in fitted.kind.ancillary(estimates).items():
        keys += [(title, term) for term in terms]
        estimands.append(estimand)
    sides = np.vstack([estimates.whitened(estimand.jacobian) for estimand in estimands])
    names = pd.MultiIndex.from_tuples(keys, names=["class", "term"])
    return pd.DataFrame(sides @ sides.T, names, names)
