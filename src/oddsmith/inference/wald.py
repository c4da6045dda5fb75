"""Coefficients with their Wald intervals."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from oddsmith.arrays import Array
from oddsmith.errors import check_number
from oddsmith.pipeline.record import Record


def quantile(level: float) -> float:
    check_number("level", level, 1e-6, 1 - 1e-12)
    return float(ndtri((1 + level) / 2))


def p_values(estimate: Array, error: Array) -> Array:
    with np.errstate(all="ignore"):
        return 2 * ndtr(-np.abs(estimate / error))


def standard_errors(record: Record) -> Array | None:
    """(k, p)."""
    if record.covariance_root is None:
        return None
    return np.linalg.norm(record.covariance_root, axis=2).reshape(record.coefficients.shape)


def coefficient_columns(record: Record, level: float = 0.95) -> dict[str, Any]:
    """A table by columns, with a row for each logit and column that is not aliased."""
    kept, encoding, k = record.kept, record.encoding, record.family.n_logits
    estimate = record.coefficients[:, kept].ravel()
    columns = {
        "class": [name for name in record.logit_classes for _ in kept],
        "term": [encoding.names[j] for j in kept] * k,
        "label": [encoding.labels[j] for j in kept] * k,
        "estimate": estimate,
    }
    if (errors := standard_errors(record)) is not None:
        error = errors[:, kept].ravel()
        columns["std_error"], columns["p_value"] = error, p_values(estimate, error)
        columns["wald_low"] = estimate - quantile(level) * error
        columns["wald_high"] = estimate + quantile(level) * error
    return columns
