"""What a clinical reader asks of a validation (TRIPOD): intervals for the rates, a smooth
calibration curve, net benefit, and the comparison of two AUCs.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, stdtr, stdtrit

from oddsmith.analysis.evaluation.decisions import threshold_table
from oddsmith.analysis.evaluation.predictions import Judged, OneClass, Predictions
from oddsmith.analysis.evaluation.result import Confusion
from oddsmith.analysis.evaluation.units import Z_95, effective_rows, wilson
from oddsmith.data.values import quantiles
from oddsmith.engine import fitting
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import Rows
from oddsmith.errors import DataError, NotValidError
from oddsmith.runtime.arrays import Array
from oddsmith.terms.splines import restricted_cubic

# The clinical name of each rate; its name in machine learning; and the rows that it is a share of.
RATES = {
    "sensitivity": ("recall", "actual", True),
    "specificity": ("specificity", "actual", False),
    "ppv": ("precision", "predicted", True),
    "npv": ("npv", "predicted", False),
}
KNOTS = np.array([0.05, 0.35, 0.65, 0.95]), np.array([0.1, 0.5, 0.9])  # Harrell's quantiles
MANY_EVENTS = 50  # from which a calibration curve gets the first of those
CURVE_POINTS = 100


def limits(
    found: Judged, confusion: Confusion, c: int, threshold: float, figures: dict[str, float]
) -> dict[str, float]:
    """For the `figures` of class c: Wilson's, on the effective number of rows."""
    own, result = found.versus(c), {}
    n = effective_rows(own.hit, own.weights, own.units)
    called = (
        own.probabilities >= threshold if confusion.predicted is None else confusion.predicted == c
    )
    for name, (key, side, is_class) in RATES.items():
        rows = np.flatnonzero((own.hit if side == "actual" else called) == is_class)
        right = (own.hit == called)[rows]
        among = effective_rows(right, own.weights[rows], own.units.take(rows)) if len(rows) else 0
        result[f"{name}_low"], result[f"{name}_high"] = wilson(figures[key], among)
    rate = own.weights @ own.hit / own.weights.sum()
    half = Z_95 * np.sqrt((1 - rate) / (n * rate)) if rate else np.nan
    for side, sign in (("low", -1), ("high", 1)):
        result[f"observed_expected_{side}"] = float(
            figures["observed_expected"] * np.exp(sign * half)
        )
    return result


def smooth_calibration(own: OneClass) -> pd.DataFrame:
    """The outcome on a restricted cubic spline of the log-odds, over their middle 98%.

    Empty where the probabilities are all equal, or never wrong.
    """
    scores, events = own.scores, min(own.units.counts @ own.hit, own.units.counts @ ~own.hit)
    knots = np.unique(quantiles(scores, own.weights, KNOTS[int(events < MANY_EVENTS)]))
    low, high = expit(quantiles(scores, own.weights, np.array([0.01, 0.99])))
    at = np.linspace(low, high, CURVE_POINTS).clip(1e-12, 1 - 1e-12)
    # Weights that add up to the effective number of rows give the band its width.
    weights = own.weights * (effective_rows(own.hit, own.weights, own.units) / own.weights.sum())
    bases: list[Callable[[Array], Array]] = [restricted_cubic(knots)] if len(knots) > 2 else []
    for basis in [*bases, np.atleast_2d] if events and np.ptp(scores) > 1e-9 else ():
        rows = Rows(
            fitting.design_for(basis(scores).T, intercept=True), own.hit.view(np.uint8), weights
        )
        fit = fitting.run(fitting.FitSpec(rows, Logits.against(0, 2), method="ml"))
        if fit.root is not None and not fit.separated:
            columns = np.c_[np.ones(len(at)), basis(np.log(at / (1 - at))).T]
            middle, half = (
                columns @ fit.coef[0],
                Z_95 * np.linalg.norm(columns @ fit.root[0], axis=1),
            )
            curve = {"observed": middle, "low": middle - half, "high": middle + half}
            return pd.DataFrame({"predicted": at} | {key: expit(own) for key, own in curve.items()})
    return pd.DataFrame(columns=["predicted", "observed", "low", "high"], dtype=float)


def decision_curve(found: Judged, c: int, at: Array) -> pd.DataFrame:
    """Net benefit (Vickers and Elkin 2006): hits less false alarms at the threshold's odds, a row."""
    table, odds = threshold_table(found, c, None, at), at / (1 - at)
    tp, fp, fn, tn = (table[key] for key in ("tp", "fp", "fn", "tn"))
    n = tp + fp + fn + tn
    return pd.DataFrame(
        {
            "threshold": at,
            "net_benefit": (tp - fp * odds) / n,
            "treat_all": (tp + fn - (fp + tn) * odds) / n,
            "treat_none": 0.0,
        }
    )


def compare_areas(one: Judged, other: Judged, c: int) -> dict[str, float]:
    """DeLong's test, for the same rows, with Student's t where clusters or one class are few."""
    if not (isinstance(one, Predictions) and isinstance(other, Predictions)):
        raise NotValidError("DeLong's test pairs the rows, so it needs them in memory.")
    names = "y", "weights", "fold", "sets"
    if not all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names):
        raise DataError(
            f"DeLong's test needs both models judged on the same rows, in the same order and folds. "
            f"These have {len(one.y):,} and {len(other.y):,}. Remove the rows that only one can score."
        )
    own, units = one.versus(c), one.units_for(c, other)
    first, second = own.ranking(), other.versus(c).ranking()
    difference, error = first.area() - second.area(), first.difference_error(second, units)
    z = difference / error if error else 0.0 if not difference else np.nan
    df = first.df(units)
    half = stdtrit(df, 0.975) * error
    found = {"auc": first.area(), "other_auc": second.area(), "difference": difference}
    return found | {
        "low": difference - half,
        "high": difference + half,
        "z": z,
        "p_value": 2 * stdtr(df, -abs(z)),
    }
