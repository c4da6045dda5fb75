"""Coefficients with their Wald intervals."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from oddsmith.errors import check_number
from oddsmith.runtime.arrays import Array
from oddsmith.training.fitted import Fitted


def quantile(level: float) -> float:
    check_number("level", level, 1e-6, 1 - 1e-12)
    return float(ndtri((1 + level) / 2))


def interval_columns(estimate: Array, error: Array | None, level: float) -> dict[str, Array]:
    if error is None:
        return {"estimate": estimate}
    half = quantile(level) * error
    with np.errstate(all="ignore"):
        p = 2 * ndtr(-np.abs(estimate / error))
    return {
        "estimate": estimate,
        "std_error": error,
        "p_value": p,
        "low": estimate - half,
        "high": estimate + half,
    }


def interval_kind(fitted: Fitted, profiled: bool = False) -> str:
    if profiled or fitted.profile is not None:
        penalised = fitted.method == "firth"
        return (
            "profile penalised likelihood, with likelihood-ratio p-values"
            if penalised
            else "profile likelihood, with Wald p-values"
        )
    spec = fitted.spec
    if spec.cov == "cluster":
        return f"Wald, robust to {fitted.n_clusters:,} clusters of {spec.cluster}"
    if fitted.sampling and not spec.cov:
        return "Wald, robust (for sampling weights)"
    return f"Wald, robust ({spec.cov})" if spec.cov else "Wald"


def standard_errors(fitted: Fitted) -> Array | None:
    """(k, p)."""
    if fitted.covariance_root is None:
        return None
    return np.linalg.norm(fitted.covariance_root, axis=2).reshape(fitted.coefficients.shape)


def coefficient_columns(fitted: Fitted, level: float, profile: Array | None) -> dict[str, Any]:
    """A table by columns, with a row for each logit and column that is not aliased."""
    kept, encoding, k = fitted.kept, fitted.encoding, fitted.family.n_logits
    errors = standard_errors(fitted)
    found = interval_columns(
        fitted.coefficients[:, kept].ravel(),
        None if errors is None else errors[:, kept].ravel(),
        level,
    )
    columns: dict[str, Any] = {
        "class": [name for name in fitted.logit_classes for _ in kept],
        "term": [encoding.names[j] for j in kept] * k,
        "label": [encoding.labels[j] for j in kept] * k,
    }
    columns |= {f"wald_{key}" if key in ("low", "high") else key: found[key] for key in found}
    if profile is not None:
        columns |= dict(zip(("profile_low", "profile_high", "p_value"), profile, strict=False))
    return columns
