"""Odds ratios: per unit, between classes, and between any two values of a variable."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.analysis.inference import separated, validity
from oddsmith.analysis.inference.comparisons import Comparisons, comparisons_of
from oddsmith.analysis.inference.refits import Refits, infer_contrasts
from oddsmith.analysis.inference.typical import (
    check_fixed,
    check_single,
    held_at,
    levels_of,
    modifiers,
    typical_frame,
    variable_named,
)
from oddsmith.analysis.inference.wald import infer
from oddsmith.data.values import number_label
from oddsmith.errors import OptionError
from oddsmith.kinds import LogOdds
from oddsmith.language import tr
from oddsmith.runtime.arrays import Array
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained

MOST_CASES = 2000  # rows of one odds_ratio, each a combination of the levels that it depends on


def _class_columns(of: LogOdds) -> dict[str, str]:
    return {"class": of.event, "reference": of.against}


def log_odds_ratios(
    fitted: Fitted,
    shown: Comparisons,
    of: LogOdds,
    level: float,
    profile: Array | None,
    trained: Trained | None,
) -> dict[str, Any]:
    """Columns with an entry for each comparison: label, and those of `infer`.

    `profile`, as from Refits.profile, replaces Wald's limits where `of` is one of the fit's own logits.
    It covers single coefficients. A sum of several is profiled on the rows of `trained`; without
    those it keeps Wald's limits, and its label says so.
    """
    estimates, signs, labels = fitted.estimates, of.signs, list(shown.labels)
    estimand = estimates.linear(estimates.layout.placed(signs, shown.weights))
    columns = separated.without_limits(fitted, estimand, infer(estimand, estimates, level))
    if profile is not None and np.count_nonzero(signs) == 1:
        logit, sums = np.abs(signs).argmax(), np.flatnonzero(shown.summed)
        places = np.searchsorted(fitted.kept, shown.columns)
        own = profile.reshape(len(profile), len(signs), -1)[:, logit, places]
        if trained is not None and len(sums):
            normals = estimates.layout.placed(np.abs(signs), shown.weights[sums]).toarray()
            normals = normals[:, estimates.layout.estimated] / shown.scale[sums, None]
            own[:, sums] = Refits(trained).profile(level, normals)
        own[:2] = np.sort(own[:2] * signs.sum() * shown.scale, axis=0)
        is_wald = shown.summed & (trained is None)
        for key, values in zip(("low", "high", "p_value"), own, strict=False):
            columns[key] = np.where(is_wald, columns[key], values)
        for i in np.flatnonzero(is_wald):
            labels[i] += " (Wald)"
    return {"label": labels} | columns


def odds_ratios(
    fitted: Fitted,
    level: float,
    per: Mapping[str, float] | None,
    log_odds: list[LogOdds],
    profile: Array | None,
    trained: Trained | None = None,
) -> pd.DataFrame:
    """A row for each log-odds and each column that has an odds ratio."""
    shown = comparisons_of(fitted, per)
    found = {of: log_odds_ratios(fitted, shown, of, level, profile, trained) for of in log_odds}
    return ratio_table(fitted, shown, found)


def ratio_table(
    fitted: Fitted, shown: Comparisons, found: Mapping[LogOdds, dict[str, Any]]
) -> pd.DataFrame:
    """`found` holds their log_odds_ratios."""
    terms, tables = [fitted.encoding.names[j] for j in shown.columns], []
    for of, columns in found.items():
        names = {"term": terms, "label": columns["label"]}
        tables.append(pd.DataFrame(_class_columns(of) | names | _as_ratios(columns)))
    return pd.concat(tables, ignore_index=True)


def _as_ratios(columns: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(over="ignore"):
        ratios = {"odds_ratio": np.exp(columns["estimate"])}
        if "low" in columns:
            ratios |= {"low": np.exp(columns["low"]), "high": np.exp(columns["high"])}
            others = "p_value", "df", "missing_information"
            ratios |= {key: columns[key] for key in others if key in columns}
    return ratios


def odds_ratio(
    fitted: Fitted,
    name: str,
    values: tuple[Any, Any],
    at: Mapping[str, Any] | None,
    log_odds: list[LogOdds],
    level: float,
    trained: Trained | None = None,
) -> pd.DataFrame:
    """Where the effect depends on a category that `at` leaves open, a row for each of its levels."""
    check_fixed(fitted, name)
    for value in values:
        check_single(f"Each of the two values of {name!r}", value)
    choices = {other: [value] for other, value in held_at(fitted, at).items() if other != name}
    for other in modifiers(fitted, name):
        choices.setdefault(
            other, levels_of(fitted, other) or [variable_named(fitted, other).typical]
        )
    if math.prod(map(len, choices.values())) > MOST_CASES:
        raise OptionError(f"The effect of {name!r} depends on too many levels. Fix some with at=.")
    cases = list(itertools.product(*choices.values()))
    held = {other: [case[i] for case in cases] for i, other in enumerate(choices)}
    ends = [typical_frame(fitted, held | {name: value}, len(cases)) for value in values]
    a, b = (fitted.encoding.encode(frame).toarray(fitted.encoding.intercept) for frame in ends)
    if (a - b)[:, list(fitted.aliased)].any():
        validity.require(
            f"{name!r} is redundant given other columns, so its own effect is unknown."
        )
    shown = [number_label(v) if isinstance(v, float) else v for v in values]
    where = [
        ", ".join(f"{fitted.label(k)} = {v}" for k, v in zip(choices, case, strict=True))
        for case in cases
    ]
    estimates, tables = fitted.estimates, []
    for of in log_odds:
        difference = estimates.layout.placed(of.signs, a - b)
        names = {
            "label": tr(
                "{name}: {shown} vs {shown2}",
                name=fitted.label(name),
                shown=shown[0],
                shown2=shown[1],
            ),
            "at": where,
        }
        ratios = _as_ratios(infer_contrasts(fitted, difference, level, trained))
        tables.append(pd.DataFrame(_class_columns(of) | names | ratios))
    return pd.concat(tables, ignore_index=True)
