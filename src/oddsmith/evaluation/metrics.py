"""Figures from probabilities and outcomes. NaN means undefined."""

import numpy as np
import pandas as pd

from oddsmith import fitting
from oddsmith.arrays import Array
from oddsmith.evaluation import ranking
from oddsmith.evaluation.predictions import Judged
from oddsmith.families import Family
from oddsmith.likelihood import Rows

RATES = ("precision", "recall", "specificity", "f1")


def confusion(y: Array, predicted: Array, weights: Array, n_classes: int) -> Array:
    """Rows are actual classes and columns predicted ones."""
    cells = y.astype(np.intp) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def rates(tp: Array, fp: Array, fn: Array, tn: Array) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        return {
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }


def per_class(found: Judged, counts: Array, only: int | None = None) -> dict[str, Array]:
    """Each class against the rest. With `only`, the costly figures are for that class alone."""
    from sklearn.metrics import average_precision_score

    wrong = counts - np.diag(counts.diagonal())
    rest = np.array([np.delete(np.delete(counts, c, 0), c, 1).sum() for c in range(len(counts))])
    columns = {"n": counts.sum(axis=1)} | rates(
        counts.diagonal(), wrong.sum(axis=0), wrong.sum(axis=1), rest
    )
    names = (
        "auc",
        "auc_low",
        "auc_high",
        "average_precision",
        "calibration_slope",
        "calibration_intercept",
    )
    figures = np.full((len(counts), len(names)), np.nan)
    for c in range(len(counts)) if only is None else [only]:
        own = found.versus(c)
        scores, hit = own.scores, own.hit
        if hit.any() and not hit.all():
            area = average_precision_score(hit, scores.round(10), sample_weight=own.weights)
            figures[c] = (
                *ranking.auc(scores, hit, own.weights),
                area,
                *calibration(scores, hit, own.weights),
            )
    return columns | dict(zip(names, figures.T, strict=True))


def overall(found: Judged, counts: Array, costs: Array | None) -> dict[str, float]:
    n, right, actual, predicted = (
        counts.sum(),
        counts.trace(),
        counts.sum(axis=1),
        counts.sum(axis=0),
    )
    varied = min(np.count_nonzero(actual), np.count_nonzero(predicted)) > 1
    spread = (
        np.sqrt((n**2 - predicted @ predicted) * (n**2 - actual @ actual)) if varied else np.nan
    )
    figures = {
        "accuracy": right / n,
        "mcc": (right * n - actual @ predicted) / spread,
        "log_loss": found.log_loss,
        "brier": found.brier,
    }
    return figures if costs is None else figures | {"cost": (counts * costs).sum() / n}


def calibration(scores: Array, hit: Array, weights: Array) -> tuple[float, float]:
    """The slope of the outcome on the log-odds, and the intercept with that slope held at 1."""
    y, family = hit.view(np.uint8), Family.against(0, 2)

    def coefficients(columns: Array, offset: Array | None) -> Array:
        rows = Rows(fitting.design_for(columns, intercept=True), y, weights, offset)
        fit = fitting.run(fitting.FitSpec(rows, family, method="ml"))
        return (
            fit.coef[0]
            if fit.converged and not (fit.aliased or fit.separated)
            else np.full(2, np.nan)
        )

    overlap = scores[hit].min() < scores[~hit].max() and scores[~hit].min() < scores[hit].max()
    slope = coefficients(scores[:, None], None)[1] if overlap else np.nan
    return slope, coefficients(np.empty((len(y), 0)), scores[None])[0]


def binned(x: Array, hit: Array, weights: Array, bins: int = 10) -> pd.DataFrame:
    """Groups of about equal weight along x: the mean x, and the rate with Wilson's 95% interval."""
    _, place = np.unique(x, return_inverse=True)
    mass = np.bincount(place, weights)
    bins = int(np.clip(weights.sum() // 10, 2, bins))
    group = ((np.cumsum(mass) - mass / 2) / mass.sum() * bins).astype(int)[place]
    n, events, sums = (np.bincount(group, weights * v) for v in (1, hit, x))
    n, events, sums, z = n[n > 0], events[n > 0], sums[n > 0], ranking.Z_95
    middle = (events + z**2 / 2) / (n + z**2)
    half = z * np.sqrt(np.maximum(events * (n - events) / n, 0) + z**2 / 4) / (n + z**2)
    return pd.DataFrame(
        {"x": sums / n, "observed": events / n, "low": middle - half, "high": middle + half, "n": n}
    )
