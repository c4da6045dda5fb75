"""Choose the decision rule: from a number, from costs, or for a target."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import OptionError, check_number
from oddsmith.evaluation.metrics import rates
from oddsmith.evaluation.predictions import Judged, Predictions
from oddsmith.pipeline.rule import Rule
from oddsmith.tables.outcome import Outcome

TARGET = re.compile(r"f1|youden|(recall|precision|specificity)>=(0?\.\d+|1|1\.0*)")
_ERRORS = {"fp": "fp", "false_positive": "fp", "fn": "fn", "false_negative": "fn"}


def threshold_table(
    found: Judged, event: int, costs: Array | None, at: Array | None = None
) -> pd.DataFrame:
    """Counts and rates where the event is predicted at or above each threshold.

    By default the thresholds are all the distinct probabilities, rising.
    """
    own = found.versus(event)
    levels, place = np.unique(own.chance, return_inverse=True)
    at = levels if at is None else at
    first, hit = np.searchsorted(levels, at), own.hit

    def split(mask: Array) -> tuple[Array, Array]:
        mass = np.bincount(place, own.weights * mask)
        return np.r_[0, mass.cumsum()][first], np.r_[mass[::-1].cumsum()[::-1], 0][first]

    (fn, tp), (tn, fp) = split(hit), split(~hit)
    n = own.weights.sum()
    table = {"threshold": at, "tp": tp, "fp": fp, "fn": fn, "tn": tn, "accuracy": (tp + tn) / n}
    table |= rates(tp, fp, fn, tn)
    if costs is not None:
        table["cost"] = binary_costs(costs, event).ravel() @ [tn, fp, fn, tp] / n
    return pd.DataFrame(table)


def binary_costs(costs: Array, event: int) -> Array:
    """With the event second. Its own inverse."""
    return costs if event == 1 else costs[::-1, ::-1]


def threshold_for(target: str, found: Predictions, event: int) -> float | None:
    """Midway between two probabilities. None if no threshold meets the target."""
    table = threshold_table(found, event, None)
    name, _, least = target.partition(">=")
    if least:  # among those that meet it, the best at what it is traded against
        meets = np.flatnonzero(table[name] >= float(least) - 1e-12)
        other = table["specificity" if name == "recall" else "recall"].to_numpy()[meets]
        best = meets[other == other.max()][-1] if len(meets) and np.isfinite(other).all() else None
    else:
        merit = table["f1"] if name == "f1" else table["recall"] + table["specificity"]
        best = merit.idxmax() if merit.notna().any() else None
    if best is None:
        return None
    high, low = table["threshold"][best], table["threshold"].get(best - 1, 0.0)
    return float((high + low) / 2 if (high + low) / 2 > low else high)


def read_target(threshold: Any) -> str:
    if isinstance(threshold, Mapping) and len(threshold) == 1:
        threshold = "{}>={}".format(*next(iter(threshold.items())))
    target = re.sub(r"\s*(>=|≥|=|:)\s*", ">=", str(threshold).strip().lower())
    if not TARGET.fullmatch(target):
        raise OptionError(
            f"threshold cannot be {threshold!r}. Give a number from 0 to 1, 'f1', 'youden', or a "
            "least value such as 'recall>=0.9', 'precision>=0.8' or 'specificity>=0.95'."
        )
    return target


def read_costs(costs: Any, outcome: Outcome) -> Array:
    """(actual, predicted), in the order of the classes."""
    count, event = len(outcome.classes), outcome.event
    form = f"a {count} x {count} matrix, with a row for each actual class and a column for each predicted one"
    form = form if event is None else f"{{'fp': 1, 'fn': 5}}, for the two errors, or {form}"
    costs = costs.to_dict("index") if isinstance(costs, pd.DataFrame) else costs
    try:
        if isinstance(costs, Mapping) and all(isinstance(row, Mapping) for row in costs.values()):
            matrix = np.where(np.eye(count), 0, np.nan)
            for actual, row in costs.items():
                for predicted, cost in row.items():
                    matrix[outcome.find(actual, "costs"), outcome.find(predicted, "costs")] = cost
        else:
            if isinstance(costs, Mapping):
                named = {_ERRORS[key]: value for key, value in costs.items()}
                costs = named["fp"], named["fn"]
            matrix = np.array(costs, dtype=np.float64)
            if matrix.shape == (2,) and event is not None:
                matrix = binary_costs(np.array([[0, matrix[0]], [matrix[1], 0]]), event)
    except OptionError:
        raise
    except (KeyError, TypeError, ValueError):
        raise OptionError(f"costs must be {form}.") from None
    if matrix.shape != (count, count) or not np.isfinite(matrix).all():
        raise OptionError(f"costs must be {form}.")
    regret = matrix - matrix.diagonal()[:, None]
    if regret.min() < 0 or not regret.any():
        raise OptionError(
            "In costs, a mistake must cost at least as much as the right answer, and some mistake more."
        )
    return np.ascontiguousarray(matrix)


def make_rule(
    threshold: Any, costs: Any, outcome: Outcome, held_out: Callable[[], Predictions]
) -> Rule:
    """With both a threshold and costs, the threshold decides and the costs are only reported."""
    matrix, event = None if costs is None else read_costs(costs, outcome), outcome.event
    if event is None:
        if threshold is not None:
            raise OptionError("threshold is for two classes. For more, give a matrix as costs.")
        return Rule(
            costs=matrix, reason="" if matrix is None else "the class of least expected cost"
        )
    if threshold is None and matrix is not None:
        (tn, fp), (fn, tp) = binary_costs(matrix, event)
        reason = f"least expected cost, at {fp:g} for a false alarm and {fn:g} for a miss"
        return Rule(float((fp - tn) / (fp - tn + fn - tp)), matrix, reason=reason)
    if threshold is None:
        return Rule()
    if not isinstance(threshold, str | Mapping):
        check_number("threshold", threshold, 0, 1)
        return Rule(float(threshold), matrix, reason="as given")
    target = read_target(threshold)
    found = held_out()
    if (chosen := threshold_for(target, found, event)) is None:
        name = target.partition(">=")[0]
        best = threshold_table(found, event, None)[name].max()
        raise OptionError(
            f"No threshold gives {target} out of fold: the best {name} is {best:.3g}."
        )
    wanted = {"f1": "the best F1", "youden": "the best Youden index"}.get(
        target, target.replace(">=", " of at least ")
    )
    return Rule(chosen, matrix, target, f"chosen out of fold for {wanted}")
