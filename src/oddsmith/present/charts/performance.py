"""Plots of an evaluation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from oddsmith.present.charts import style
from oddsmith.present.evaluation import NAMES, Evaluation


def confusion(ax: Axes, result: Evaluation) -> Axes:
    """Shaded by the share of each actual class."""
    counts, classes = result.confusion.to_numpy(), result.fitted.outcome.classes
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    edges = np.arange(len(classes) + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    ax.set_ylim(edges[-1], edges[0])
    for (i, j), count in np.ndenumerate(counts if len(classes) <= 20 else np.empty((0, 0))):
        ink, size = "white" if shares[i, j] > 0.55 else "black", min(12, 80 / len(classes))
        ax.text(j, i, f"{count:,.6g}", ha="center", va="center", color=ink, fontsize=size)
    names = [style.label(name, 16) for name in classes]
    crowded = sum(map(len, names)) > 36
    ax.set_xticks(
        range(len(names)), names, rotation=45 * crowded, ha="right" if crowded else "center"
    )
    ax.set_yticks(range(len(names)), names)
    return style.finish(ax, f"Confusion matrix ({result.detail_source})", "Predicted", "Actual")


def _curves(result: Evaluation) -> Iterator[tuple[int, pd.DataFrame]]:
    """For the event, or for each class against the rest."""
    classes = result.fitted.outcome.classes
    for name, table in result.curves().groupby("class", sort=False):
        yield classes.index(name), table


def _with_areas(ax: Axes, result: Evaluation, key: str, short: str) -> None:
    outcome, areas = result.fitted.outcome, result.per_class[key].to_numpy()
    names = [
        f"{outcome.classes[c]}: {short} "
        + ("undefined" if np.isnan(areas[c]) else f"{areas[c]:.3f}")
        for c in outcome.of_interest
    ]
    style.legend(ax, ax.lines[-len(names) :], names)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def roc(ax: Axes, result: Evaluation) -> Axes:
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8, linestyle=":")
    for i, (_, table) in enumerate(_curves(result)):
        ax.plot(np.r_[1 - table["specificity"], 0], np.r_[table["recall"], 0], **style.line(i))
    _with_areas(ax, result, "auc", "AUC")
    return style.finish(
        ax, f"ROC curve ({result.detail_source})", "False alarms (1 − specificity)", "Recall"
    )


def precision_recall(ax: Axes, result: Evaluation) -> Axes:
    if (event := result.fitted.outcome.event) is not None:
        ax.axhline(
            result.shares.iloc[event],
            color=style.GREY,
            linewidth=0.8,
            linestyle=":",
        )
    for i, (_, table) in enumerate(_curves(result)):
        precision = np.r_[table["precision"], table["precision"].iloc[-1]]
        ax.plot(np.r_[table["recall"], 0], precision, drawstyle="steps-post", **style.line(i))
    _with_areas(ax, result, "average_precision", "AP")
    return style.finish(ax, f"Precision and recall ({result.detail_source})", "Recall", "Precision")


def calibration(ax: Axes, result: Evaluation) -> Axes:
    table = result.calibration()
    top = min(1.0, 1.1 * max(table["predicted"].max(), table["high"].max()))
    ax.plot([0, top], [0, top], color=style.GREY, linewidth=0.8, linestyle=":")
    groups, handles = dict(list(table.groupby("class", sort=False))), []
    for i, part in enumerate(groups.values()):
        marker = style.MARKERS[i % len(style.MARKERS)]
        handles += ax.plot(part["predicted"], part["observed"], marker=marker, **style.line(i, 1))
        if len(groups) == 1:
            ax.vlines(
                part["predicted"], part["low"], part["high"], color=style.colour(i), alpha=0.5
            )
    style.legend(
        ax,
        handles,
        [f"{name}, with 95% intervals" if len(groups) == 1 else name for name in groups],
    )
    return style.finish(
        ax, f"Calibration ({result.detail_source})", "Predicted probability", "Observed rate"
    )


def threshold_range(result: Evaluation) -> float:
    """1 or, for a rare event, the power of ten that covers every probability."""
    fitted = result.fitted
    reach = result.predictions.versus(fitted.outcome.event or 0).probabilities.max()
    reach = max(reach, fitted.rule.threshold) if fitted.rule.reason else reach
    return float(10 ** np.ceil(np.log10(np.clip(reach, 1e-6, 1))))


def thresholds(ax: Axes, result: Evaluation) -> Axes:
    result.thresholds(0.5)  # refuses more than two classes
    table, rule = (
        result.thresholds(np.linspace(0, threshold_range(result), 201)),
        result.fitted.rule,
    )
    keys = ["recall", "precision", "specificity", "f1"]
    handles = [
        ax.plot(table["threshold"], table[key], **style.line(i))[0] for i, key in enumerate(keys)
    ]
    names = [NAMES[key] for key in keys]
    if "cost" in table:
        handles += ax.plot(
            table["threshold"], table["cost"] / table["cost"].abs().max(), color="black"
        )
        names.append("Cost / worst")
    handles.append(ax.axvline(rule.threshold, color=style.GREY, linewidth=0.8))
    ax.set_xlim(0, table["threshold"].max())
    style.legend(ax, handles, [*names, f"In use: {rule.threshold:.3g}"])
    return style.finish(ax, f"Each threshold ({result.detail_source})", "Threshold", "Rate")
