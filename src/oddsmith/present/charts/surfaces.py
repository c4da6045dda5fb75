"""Plots of the fitted probabilities. Variables that are not drawn stay at their typical values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from oddsmith.analysis.evaluation.metrics import binned
from oddsmith.analysis.evaluation.predictions import units_of
from oddsmith.analysis.inference import validity
from oddsmith.analysis.inference.probabilities import probability_intervals
from oddsmith.analysis.inference.typical import (
    held_at,
    levels_of,
    typical_frame,
    value_text,
    variable_named,
)
from oddsmith.errors import OptionError
from oddsmith.present.charts import style
from oddsmith.runtime.arrays import Array
from oddsmith.terms.variables import NUMERIC_KINDS
from oddsmith.training.fitted import Fitted
from oddsmith.training.scoring import raw_scores
from oddsmith.training.train import Trained

MOST_POINTS = 2000
CURVE_POINTS = 120
MOST_LEVELS = 30  # along an axis
MOST_LINES = 8  # one for each level of `by`


def numeric_variables(fitted: Fitted) -> list[str]:
    return [
        v.name
        for v in fitted.variables
        if v.kind in NUMERIC_KINDS and not v.binary and v.low < v.high
    ]


def _span(fitted: Fitted, name: str, count: int) -> Array:
    variable = variable_named(fitted, name)
    if variable.kind not in NUMERIC_KINDS:
        raise OptionError(f"{name!r} is not a number, so it cannot be an axis of this plot.")
    return np.linspace(variable.low, variable.high, count)


def _along(fitted: Fitted, name: str, values: Any) -> Any:
    """Dates are drawn as dates."""
    dated = variable_named(fitted, name).kind == "date"
    return (np.asarray(values) * 86_400).astype("datetime64[s]") if dated else values


def _mark_percentages(axis: Axis, fitted: Fitted, name: str) -> None:
    if variable_named(fitted, name).percentage:
        axis.set_major_formatter(PercentFormatter(1))


def _predicted(
    fitted: Fitted, given: Mapping[str, Any], count: int, band: bool
) -> tuple[Array, Array | None]:
    frame = typical_frame(fitted, given, count, checked=False)
    scores = raw_scores(fitted, frame)
    band = band and not validity.why_no_tests(fitted)
    with np.errstate(all="ignore"):
        return fitted.kind.probabilities(scores), probability_intervals(
            fitted, frame, scores, 0.95
        ) if band else None


def effect(
    ax: Axes,
    fitted: Fitted,
    name: str,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    band: bool = True,
) -> Axes:
    outcome, levels, held = fitted.outcome, levels_of(fitted, name), held_at(fitted, at)
    if by is not None and variable_named(fitted, by).name == name:
        raise OptionError(f"{name!r} is already the axis, so by must name another variable.")
    x = (
        _span(fitted, name, CURVE_POINTS)
        if levels is None
        else np.array(levels[:MOST_LEVELS], object)
    )
    classes = outcome.of_interest
    splits = (
        [None]
        if by is None
        else (levels_of(fitted, by) or _span(fitted, by, 5)[1:4].tolist())[:MOST_LINES]
    )
    handles: list[Any] = []
    names, highest = [], 0.0
    for split in splits:
        given = {**held, name: x} | ({} if by is None else {by: split})
        probabilities, limits = _predicted(fitted, given, len(x), band)
        highest = max(highest, np.nanmax(probabilities[classes]))
        for c in classes:
            i = len(handles)
            if levels is None:
                place = _along(fitted, name, x)
                handles += ax.plot(place, probabilities[c], **style.line(i))
                if limits is not None:
                    ax.fill_between(
                        place, *limits[:, c], color=style.colour(i), alpha=0.15, linewidth=0
                    )
            else:
                series = len(splits) * len(classes)
                place = np.arange(len(x)) + (i - (series - 1) / 2) * 0.5 / series
                handles += ax.plot(
                    place,
                    probabilities[c],
                    style.MARKERS[i % len(style.MARKERS)],
                    color=style.colour(i),
                )
                if limits is not None:
                    ax.vlines(place, *limits[:, c], color=style.colour(i))
            parts = [outcome.classes[c]] if len(classes) > 1 else []
            if by is not None:
                variable = variable_named(fitted, by)
                parts.append(
                    f"{by} = {value_text(variable, split) if isinstance(split, float) else split}"
                )
            names.append(", ".join(parts))
    if levels is not None:
        crowded = sum(len(str(level)) for level in x) > 30
        ticks = [style.label(level, 16, 1) for level in x]
        ax.set_xticks(
            range(len(x)), ticks, rotation=45 * crowded, ha="right" if crowded else "center"
        )
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif variable_named(fitted, name).kind == "date":
        ax.tick_params(axis="x", labelrotation=30, labelsize=8)
    else:
        _mark_percentages(ax.xaxis, fitted, name)
    if len(handles) > 1 and (levels is None or not crowded):
        style.legend(ax, handles, names)
    elif len(handles) > 1:
        ax.legend(handles, [style.label(text, 20, 1) for text in names], fontsize=8)
    ax.set_ylim((-0.03, 1.03) if highest > 0.2 else (0, ax.get_ylim()[1]))
    title = "Fitted probability" if limits is None else "Fitted probability, 95% interval"
    if len(fitted.variables) > 1 + (by is not None):
        title += ", others typical"
    if levels is not None and len(levels) > len(x):
        name += f" (the first {len(x)} of {len(levels):,} levels)"
    what = (
        outcome.name
        if outcome.event is None
        else f"{outcome.name} = {outcome.classes[outcome.event]}"
    )
    return style.finish(ax, title, name, f"P({what})")


def _some(count: int) -> Array:
    return np.random.default_rng(0).permutation(count)[:MOST_POINTS]


def curve(ax: Axes, trained: Trained, name: str, points: bool) -> Axes:
    """The effect curve over the rows or, without `points`, over their rates in up to ten groups."""
    fitted, rows = trained.fitted, trained.rows
    if (event := fitted.outcome.event) is None:
        raise OptionError("The S-curve is for two classes. Use plot.effect for more.")
    _span(fitted, name, 2)
    effect(ax, fitted, name)
    x, hit = np.asarray(trained.frame.columns[name]), rows.y == event
    if points and rows.weights is None:
        some = _some(len(x))
        ax.scatter(
            _along(fitted, name, x[some]),
            hit[some],
            22,
            "black",
            alpha=max(0.15, 0.8 - len(some) / 400),
            linewidths=0,
        )
        ax.set_ylim(-0.05, 1.05)
    else:
        table = binned(x, hit, rows.weighted(np.ones(len(x))), units=units_of(trained.dataset))
        dots = ax.plot(
            _along(fitted, name, table["x"]), table["observed"], "o", color="black", markersize=4
        )
        ax.set_ylim(top=max(ax.get_ylim()[1], 1.05 * table["observed"].max()))
        style.legend(ax, dots, ["Observed rate, in groups of rows"])
    return ax


def boundary(
    ax: Axes, fitted: Fitted, trained: Trained | None, x: str, y: str, at: Mapping[str, Any] | None
) -> Axes:
    """Each region has the colour of the class that the model's rule predicts there."""
    if x == y:
        raise OptionError(f"The boundary needs two variables, not {x!r} twice.")
    outcome, size = fitted.outcome, 160
    across, up = np.meshgrid(_span(fitted, x, size), _span(fitted, y, size))
    probabilities, _ = _predicted(
        fitted, {**held_at(fitted, at), x: across.ravel(), y: up.ravel()}, size**2, band=False
    )
    if outcome.event is not None:
        lead = probabilities[outcome.event] - fitted.rule.threshold
        merit = np.stack([-lead, lead] if outcome.event else [lead, -lead])
    else:
        merit = probabilities if fitted.rule.costs is None else -fitted.rule.costs.T @ probabilities
    grid, handles = (_along(fitted, x, across), _along(fitted, y, up)), []
    some = None if trained is None else _some(len(trained.rows.y))
    for c in range(len(merit)):
        margin = (merit[c] - np.delete(merit, c, axis=0).max(axis=0)).reshape(size, size)
        if np.nanmax(margin) > 0:
            ax.contourf(*grid, margin, [0, np.inf], colors=[style.colour(c)], alpha=0.18)
        if np.nanmin(margin) < 0 < np.nanmax(margin):
            ax.contour(*grid, margin, [0], colors="#333333", linewidths=1)
        marker = style.MARKERS[c % len(style.MARKERS)]
        handles.append(Line2D([], [], color=style.colour(c), marker=marker, linestyle=""))
        if trained is not None and some is not None:
            own = some[trained.rows.y[some] == c]
            places = [
                _along(fitted, name, np.asarray(trained.frame.columns[name])[own])
                for name in (x, y)
            ]
            ax.scatter(
                places[0],
                places[1],
                16,
                style.colour(c),
                marker=marker,
                alpha=0.8,
                linewidths=0,
                clip_on=False,
            )
    _mark_percentages(ax.xaxis, fitted, x)
    _mark_percentages(ax.yaxis, fitted, y)
    style.legend(ax, handles, outcome.classes)
    return style.finish(
        ax,
        f"Predicted {outcome.name}" + ", others typical" * (len(fitted.variables) > 2),
        x,
        y,
    )
