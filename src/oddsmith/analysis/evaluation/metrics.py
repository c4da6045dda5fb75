"""Figures from probabilities and outcomes. NaN means undefined."""

import numpy as np
import pandas as pd

from oddsmith.analysis.evaluation import ranking
from oddsmith.analysis.evaluation.predictions import Judged, OneClass
from oddsmith.analysis.evaluation.units import Units, effective_rows, wilson
from oddsmith.engine.design import DenseDesign
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import RowLikelihood, Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective
from oddsmith.engine.solvers.newton import newton
from oddsmith.runtime.arrays import Array

RATES = ("precision", "recall", "specificity", "f1")
# Of any log-odds in the last step of a calibration's fit. What is left is under its square.
FINE_MOVE, ROUGH_MOVE = 1e-4, 0.03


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
            "npv": tn / (tn + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }


def per_class(found: Judged, counts: Array, only: int | None, *, brief: bool) -> dict[str, Array]:
    """Each class against the rest. With `only`, the costly figures are for that class alone.

    If `brief`, there are no intervals, and calibration is rougher and for two classes only.
    """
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
        "observed_expected",
        "gini",
        "ks",
    )
    figures = np.full((len(counts), len(names)), np.nan)
    for c in range(len(counts)) if only is None else [only]:
        own = found.versus(c)
        figures[c, 6] = own.weights @ own.hit / (own.weights @ own.probabilities or np.nan)
        if own.hit.any() and not own.hit.all():
            ranked = own.ranking()
            area = (ranked.area(), np.nan, np.nan) if brief else ranked.auc(own.units)
            figures[c, :4] = *area, ranked.average_precision()
            figures[c, 7:] = 2 * area[0] - 1, ranked.ks()
            if only is not None or not brief:
                move = ROUGH_MOVE if brief else FINE_MOVE
                figures[c, 4:6] = calibration_slope(own, move), calibration_intercept(own, move)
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


def _recalibrated(
    columns: Array,
    hit: Array,
    weights: Array,
    move: float,
    offset: Array | None = None,
    middle: float = 0.0,
) -> Array:
    """The intercept and slopes of a logistic regression on these (m, n) columns; NaN if it has none.

    It starts from perfect calibration: slopes of 1, and the intercept `middle`.
    """
    design = DenseDesign(columns.T, np.zeros(len(columns)), intercept=True, far=False)
    rows = Rows(design, hit.view(np.uint8), weights, offset)
    objective = Objective(RowLikelihood(rows, Logits.against(0, 2)), Penalty.none(design.n_columns))
    start = np.ones((1, design.n_columns))
    start[0, 0] = middle
    with np.errstate(all="ignore"):
        found = newton(objective, objective.start(start), 50, tolerance=move)
    return found.coef[0] if found.converged else start[0] * np.nan


def calibration_intercept(own: OneClass, move: float = FINE_MOVE) -> float:
    """With the slope held at 1."""
    no_columns = np.empty((0, len(own.hit)))
    return float(_recalibrated(no_columns, own.hit, own.weights, move, own.scores[None])[0])


def calibration_slope(own: OneClass, move: float = FINE_MOVE) -> float:
    """Of the outcome on the log-odds, within folds.

    Each fold's mean log-odds is a second predictor (Mundlak 1978), which takes up what differs
    between the folds. An intercept for each fold would inflate the slope where folds are small.
    """
    fold = ranking.comparable(own.hit, own.fold)
    if not (compared := fold >= 0).any():
        return np.nan
    rows = slice(None) if compared.all() else compared
    fold, scores, weights = fold[rows], own.scores[rows], own.weights[rows]
    between = (np.bincount(fold, weights * scores) / np.bincount(fold, weights))[fold]
    within = (scores - between).round(ranking.TIE_DECIMALS)
    hit = own.hit[rows]
    events, others = within.compress(hit), within.compress(~hit)
    if not (events.min() < others.max() and others.min() < events.max()):
        return np.nan
    between -= (middle := between.mean())
    differ = np.abs(between).max() > 1e-9  # the folds, from each other
    columns = np.array([within, between]) if differ else within[None]
    return float(_recalibrated(columns, hit, weights, move, middle=middle)[1])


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
        limits = wilson(rate, effective_rows(hit[rows], weights[rows], own))
        mean = np.average(x[rows], weights=weights[rows])
        table.append([mean, rate, *limits, own.counts.sum()])
    return pd.DataFrame(table, columns=["x", "observed", "low", "high", "n"])
