"""Plots of an evaluation."""

import numpy as np
from matplotlib.axes import Axes

from oddsmith.present.charts import style
from oddsmith.present.evaluation import NAMES, Evaluation

MOST_COUNTED = 20  # classes; with more, the cells of the matrix are too small for their counts
THRESHOLD_POINTS = 201
_UNIT = (-0.02, 1.02)  # an axis from 0 to 1


def _finish(ax: Axes, result: Evaluation, title: str, x: str, y: str) -> Axes:
    return style.finish(ax, f"{title} ({result.detail_source})", x, y)


def confusion(ax: Axes, result: Evaluation) -> Axes:
    """Shaded by the share of each actual class."""
    counts = result.confusion.to_numpy()
    names = [style.label(name, 16) for name in result.fitted.outcome.classes]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    edges = np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    ax.set_ylim(edges[-1], edges[0])
    size = min(12, 80 / len(names))
    for (i, j), count in np.ndenumerate(counts) if len(names) <= MOST_COUNTED else ():
        ink = "white" if shares[i, j] > 0.55 else "black"
        ax.text(j, i, f"{count:,.6g}", ha="center", va="center", color=ink, fontsize=size)
    style.name_places(ax, names)
    ax.set_yticks(range(len(names)), names)
    return _finish(ax, result, "Confusion matrix", "Predicted", "Actual")


def _with_areas(ax: Axes, result: Evaluation, key: str, short: str) -> None:
    outcome = result.fitted.outcome
    areas = ["undefined" if np.isnan(area) else f"{area:.3f}" for area in result.per_class[key]]
    names = [f"{outcome.classes[c]}: {short} {areas[c]}" for c in outcome.of_interest]
    style.legend(ax, ax.lines[-len(names) :], names)
    ax.set(xlim=_UNIT, ylim=_UNIT)


def roc(ax: Axes, result: Evaluation) -> Axes:
    ax.plot([0, 1], [0, 1], **style.CHANCE)
    for i, (_, table) in enumerate(result.curves().groupby("class", sort=False)):
        ax.plot(np.r_[1 - table["specificity"], 0], np.r_[table["recall"], 0], **style.line(i))
    _with_areas(ax, result, "auc", "AUC")
    return _finish(ax, result, "ROC curve", "False alarms (1 − specificity)", "Recall")


def precision_recall(ax: Axes, result: Evaluation) -> Axes:
    if (event := result.fitted.outcome.event) is not None:
        ax.axhline(result.shares.iloc[event], **style.CHANCE)
    for i, (_, table) in enumerate(result.curves().groupby("class", sort=False)):
        precision = np.r_[table["precision"], table["precision"].iloc[-1]]
        ax.plot(np.r_[table["recall"], 0], precision, drawstyle="steps-post", **style.line(i))
    _with_areas(ax, result, "average_precision", "AP")
    return _finish(ax, result, "Precision and recall", "Recall", "Precision")


def calibration(ax: Axes, result: Evaluation) -> Axes:
    table = result.calibration()
    top = min(1.0, 1.1 * max(table["predicted"].max(), table["high"].max()))
    ax.plot([0, top], [0, top], **style.CHANCE)
    names = list(table["class"].unique())
    for i, (_, part) in enumerate(table.groupby("class", sort=False)):
        ax.plot(part["predicted"], part["observed"], **style.points(i) | style.line(i, 1))
    if len(names) == 1:
        ax.vlines(table["predicted"], table["low"], table["high"], color=style.colour(0), alpha=0.5)
        names[0] += ", with 95% intervals"
    style.legend(ax, ax.lines[-len(names) :], names)
    return _finish(ax, result, "Calibration", "Predicted probability", "Observed rate")


def threshold_range(result: Evaluation) -> float:
    """1 or, for a rare event, the power of ten that covers every probability."""
    fitted = result.fitted
    reach = result.predictions.versus(fitted.outcome.event or 0).probabilities.max()
    reach = max(reach, fitted.rule.threshold) if fitted.rule.reason else reach
    return float(10 ** np.ceil(np.log10(np.clip(reach, 1e-6, 1))))


def thresholds(ax: Axes, result: Evaluation) -> Axes:
    result.thresholds(0.5)  # refuses more than two classes
    table = result.thresholds(np.linspace(0, threshold_range(result), THRESHOLD_POINTS))
    x = table["threshold"]
    names = []
    for i, key in enumerate(["recall", "precision", "specificity", "f1"]):
        ax.plot(x, table[key], **style.line(i))
        names.append(NAMES[key])
    if "cost" in table:
        ax.plot(x, table["cost"] / table["cost"].abs().max(), color="black")
        names.append("Cost / worst")
    ax.axvline(result.fitted.rule.threshold, **style.GUIDE)
    names.append(f"In use: {result.fitted.rule.threshold:.3g}")
    ax.set_xlim(0, x.max())
    style.legend(ax, ax.lines[-len(names) :], names)
    return _finish(ax, result, "Each threshold", "Threshold", "Rate")
