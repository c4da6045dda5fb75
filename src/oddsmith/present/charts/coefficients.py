"""Plots of coefficients, and of how they were reached."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from oddsmith.errors import OptionError
from oddsmith.present.charts import style
from oddsmith.training.fitted import Fitted

MOST_ROWS = 30
MOST_PAIRS = 9  # of classes; more cannot be told apart


def forest(ax: Axes, fitted: Fitted, table: pd.DataFrame) -> Axes:
    """`table` is from odds_ratios. Of a long one, the terms that stand out most are drawn."""
    if table.empty:
        raise OptionError("This model has no odds ratios to draw.")
    ratios = table.filter(["odds_ratio", "low", "high"]).clip(1e-100, 1e100)
    table = table.assign(**ratios)
    size = (
        -table["p_value"].fillna(1) if "p_value" in table else np.abs(np.log(table["odds_ratio"]))
    )
    groups = list(table.groupby(["class", "reference"], sort=False))
    n_pairs = len(groups)
    if n_pairs > MOST_PAIRS:
        groups = sorted(groups, key=lambda group: -size[group[1].index].max())[:MOST_PAIRS]
    standing = size.groupby(table["term"], sort=False).max()
    terms = standing.index[
        standing.rank(method="first", ascending=False) <= max(6, MOST_ROWS // len(groups))
    ]
    handles = []
    for i, (_, part) in enumerate(groups):
        part = part.drop_duplicates("term").set_index("term").loc[terms]
        height = np.arange(len(terms)) + (i - (len(groups) - 1) / 2) * 0.7 / len(groups)
        marker = style.MARKERS[i % len(style.MARKERS)]
        handles += ax.plot(part["odds_ratio"], height, marker, color=style.colour(i), markersize=5)
        if "low" in part:
            ax.hlines(height, part["low"], part["high"], color=style.colour(i))
    ax.axvline(1, color=style.GREY, linewidth=0.8)
    ax.set_yticks(range(len(terms)), [style.label(text, 26) for text in part["label"]], fontsize=9)
    ax.set_ylim(len(terms) - 0.5, -0.5)
    style.log_axis(ax)
    names = [f"{a} vs {b}" for (a, b), _ in groups]
    if len(groups) > 1:
        style.legend(ax, handles, names)
    title = f"{fitted.outcome.name}: {names[0]}" if len(groups) == 1 else fitted.outcome.name
    if len(terms) < len(standing):
        title += f" ({len(terms)} of {len(standing):,} terms)"
    if len(groups) < n_pairs:
        title += f" ({len(groups)} of {n_pairs} comparisons)"
    return style.finish(
        ax, title, "Odds ratio, 95% interval" if "low" in table else "Odds ratio", ""
    )


def path(ax: Axes, fitted: Fitted, table: pd.DataFrame) -> Axes:
    """`table` is from path_table. The coefficients that matter most at the chosen alpha are named."""
    values, p = table.to_numpy(), len(fitted.encoding.names)
    slopes = np.flatnonzero(np.arange(values.shape[1]) % p >= fitted.encoding.intercept)
    near = values[np.abs(np.log(table.index / fitted.alpha)).argmin()]
    order = slopes[np.lexsort([-np.abs(values[-1, slopes]), -np.abs(near[slopes])])]
    if len(order) > 6:
        ax.plot(table.index, values[:, order[6:40]], color="#bbbbbb", linewidth=0.7)
    handles = [
        ax.plot(table.index, values[:, j], **style.line(i))[0] for i, j in enumerate(order[:6])
    ]
    several = fitted.family.n_logits > 1
    names = [
        f"{fitted.kind.equations[j // p].event}, " * several + fitted.encoding.labels[j % p]
        for j in order[:6]
    ]
    handles.append(ax.axvline(fitted.alpha, color=style.GREY, linewidth=0.8))
    style.log_axis(ax)
    style.legend(ax, handles, [*names, "alpha in use"])
    return style.finish(ax, "Coefficients along the penalty path", "alpha", "Log-odds")


def cv_curve(ax: Axes, table: pd.DataFrame) -> Axes:
    alpha, loss, error = table["alpha"], table["log_loss"], table["std_error"]
    ax.fill_between(
        alpha, loss - error, loss + error, color=style.colour(0), alpha=0.2, linewidth=0
    )
    handles = ax.plot(alpha, loss, **style.line(0))
    for i, key in enumerate(("best", "one_standard_error"), 1):
        handles.append(ax.axvline(alpha[table[key]].iloc[0], **style.line(i, 1.2)))
    style.log_axis(ax)
    style.legend(ax, handles, ["± 1 SE", "Best", "Within 1 SE"])
    return style.finish(ax, "Choosing the penalty (out-of-fold)", "alpha", "Log loss")


def loss_history(ax: Axes, fitted: Fitted) -> Axes:
    ax.plot(fitted.history, marker="o" if len(fitted.history) < 40 else "", **style.line(0))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    unit = "Epoch" if fitted.method in ("gd", "sgd") else "Iteration"
    return style.finish(ax, "Loss during the fit (in-sample)", unit, "Objective per row")
