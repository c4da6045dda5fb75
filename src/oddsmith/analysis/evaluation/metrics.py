"""Figures from probabilities and outcomes. NaN means undefined."""

import numpy as np
import pandas as pd

from oddsmith.analysis.evaluation import ranking
from oddsmith.analysis.evaluation.predictions import Judged, OneClass
from oddsmith.analysis.evaluation.units import Z_95, Units, effective_rows
from oddsmith.engine import fitting
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import Rows
from oddsmith.runtime.arrays import Array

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
        if own.hit.any() and not own.hit.all():
            ranked = own.ranking()
            figures[c] = (
                *ranked.auc(own.units),
                ranked.average_precision(),
                calibration_slope(own),
                calibration_intercept(own),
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


def _recalibrated(columns: Array, hit: Array, weights: Array, offset: Array | None = None) -> Array:
    """The intercept and slopes of a logistic regression on these columns; NaN if it has none."""
    rows = Rows(fitting.design_for(columns, intercept=True), hit.view(np.uint8), weights, offset)
    fit = fitting.run(fitting.FitSpec(rows, Logits.against(0, 2), method="ml"))
    sound = fit.converged and not fit.separated and 1 not in fit.aliased
    return fit.coef[0] if sound else np.full(fit.coef.shape[1], np.nan)


def calibration_intercept(own: OneClass) -> float:
    """With the slope held at 1."""
    no_columns = np.empty((len(own.hit), 0))
    return float(_recalibrated(no_columns, own.hit, own.weights, own.scores[None])[0])


def calibration_slope(own: OneClass) -> float:
    """Of the outcome on the log-odds, within folds.

    Each fold's mean log-odds is a second predictor (Mundlak 1978), which takes up what differs
    between the folds. An intercept for each fold would inflate the slope where folds are small.
    """
    fold = ranking.comparable(own.hit, own.fold)
    if not (rows := fold >= 0).any():
        return np.nan
    fold, scores, weights = fold[rows], own.scores[rows], own.weights[rows]
    between = (np.bincount(fold, weights * scores) / np.bincount(fold, weights))[fold]
    within = (scores - between).round(ranking.TIE_DECIMALS)
    hit = own.hit[rows]
    if not (within[hit].min() < within[~hit].max() and within[~hit].min() < within[hit].max()):
        return np.nan
    columns = np.column_stack([within, between]) if fold.any() else within[:, None]
    return float(_recalibrated(columns, hit, weights)[1])


def binned(
    x: Array, hit: Array, weights: Array, bins: int = 10, units: Units | None = None
) -> pd.DataFrame:
    """Groups of about equally many rows along x: the mean x, and the rate with a 95% interval.

    That is Wilson's, on the effective number of rows. By default weights are frequencies.
    """
    units = units or Units.of(weights)
    _, place = np.unique(x, return_inverse=True)
    mass = np.bincount(place, units.counts)
    bins = int(np.clip(mass.sum() // 10, 2, bins))
    group = ((np.cumsum(mass) - mass / 2) / mass.sum() * bins).astype(int)[place]
    table = []
    for number in np.flatnonzero(np.bincount(group, weights)):
        rows = np.flatnonzero(group == number)
        own = units.take(rows)
        rate = np.average(hit[rows], weights=weights[rows])
        n = effective_rows(hit[rows], weights[rows], own)
        middle = (n * rate + Z_95**2 / 2) / (n + Z_95**2)
        half = Z_95 * np.sqrt(max(n * rate * (1 - rate), 0) + Z_95**2 / 4) / (n + Z_95**2)
        mean = np.average(x[rows], weights=weights[rows])
        table.append([mean, rate, middle - half, middle + half, own.counts.sum()])
    return pd.DataFrame(table, columns=["x", "observed", "low", "high", "n"])
