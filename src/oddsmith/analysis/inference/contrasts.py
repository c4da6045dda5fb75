"""Odds ratios: per unit, between classes, and between any two values of a variable."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.analysis.inference import validity
from oddsmith.analysis.inference.comparisons import Comparisons, comparisons_of
from oddsmith.analysis.inference.refits import Refits
from oddsmith.analysis.inference.typical import (
    check_single,
    held_at,
    levels_of,
    modifiers,
    typical_frame,
    variable_named,
)
from oddsmith.analysis.inference.wald import interval_columns
from oddsmith.data.values import number_label
from oddsmith.errors import OptionError
from oddsmith.runtime.arrays import Array
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained

Pair = tuple[int, int | None]  # a class, and the class that it is set against
MOST_CASES = 2000  # rows of one odds_ratio, each a combination of the levels that it depends on


def class_pairs(
    fitted: Fitted, event: object, reference: object, pairwise: bool = False
) -> list[Pair]:
    family, outcome = fitted.family, fitted.outcome
    if reference is not None or pairwise:
        validity.require(validity.why_not_joint(fitted))
    classes = range(family.n_classes)
    if pairwise:
        return [(b, a) for a, b in itertools.combinations(classes, 2)]
    usual = None if family.one_vs_rest else outcome.baseline
    against = usual if reference is None else outcome.find(reference, "reference")
    if event is None:
        return [(c, against) for c in classes if c != against]
    chosen = outcome.find(event, "event")
    if chosen == against and reference is None and family.n_classes == 2:
        against = 1 - chosen
    if chosen == against:
        raise OptionError(
            f"{outcome.classes[chosen]!r} cannot be set against itself. Give reference."
        )
    return [(chosen, against)]


def _signs(fitted: Fitted, pair: Pair) -> Array:
    modelled = np.array(fitted.family.modelled)
    return (modelled == pair[0]) * 1.0 - (modelled == pair[1])


def _between(fitted: Fitted, pair: Pair) -> tuple[Array, Array | None]:
    """One class's log-odds against another: coefficients (p,), and their rows of the root."""
    signs = _signs(fitted, pair)
    used, root = np.flatnonzero(signs), None
    if fitted.covariance_root is not None:
        # One-vs-rest has a block for each logit, and then a pair uses only one of them.
        by_logit = fitted.covariance_root.reshape(*fitted.coefficients.shape, -1)
        root = np.tensordot(signs[used], by_logit[used], 1)
    return signs[used] @ fitted.coefficients[used], root


def _class_columns(fitted: Fitted, pair: Pair) -> dict[str, str]:
    classes = fitted.outcome.classes
    return {
        "class": classes[pair[0]],
        "reference": "the rest" if pair[1] is None else classes[pair[1]],
    }


def log_odds_ratios(
    fitted: Fitted,
    shown: Comparisons,
    pair: Pair,
    level: float,
    profile: Array | None,
    trained: Trained | None,
) -> dict[str, Any]:
    """Columns with an entry for each comparison: label, and those of interval_columns.

    `profile`, as from Refits.profile, replaces Wald's limits where the pair is one of the fit's own.
    It covers single coefficients. A sum of several is profiled on the rows of `trained`; without
    those it keeps Wald's limits, and its label says so.
    """
    coef, root = _between(fitted, pair)
    error = None if root is None else np.linalg.norm(shown.weights @ root, axis=1) * shown.scale
    columns = interval_columns(shown.weights @ coef * shown.scale, error, level)
    signs, labels = _signs(fitted, pair), list(shown.labels)
    if profile is not None and np.count_nonzero(signs) == 1:
        logit, sums = np.abs(signs).argmax(), np.flatnonzero(shown.summed)
        places = np.searchsorted(fitted.kept, shown.columns)
        own = profile.reshape(len(profile), len(signs), -1)[:, logit, places]
        if trained is not None and len(sums):
            normals = np.kron(np.abs(signs), shown.weights[sums].toarray()[:, fitted.kept])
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
    pairs: list[Pair],
    profile: Array | None,
    trained: Trained | None = None,
) -> pd.DataFrame:
    """A row for each pair of classes and each column that has an odds ratio."""
    shown = comparisons_of(fitted, per)
    found = {pair: log_odds_ratios(fitted, shown, pair, level, profile, trained) for pair in pairs}
    return ratio_table(fitted, shown, found)


def ratio_table(
    fitted: Fitted, shown: Comparisons, found: Mapping[Pair, dict[str, Any]]
) -> pd.DataFrame:
    """`found` holds each pair's log_odds_ratios."""
    terms, tables = [fitted.encoding.names[j] for j in shown.columns], []
    for pair, columns in found.items():
        names = {"term": terms, "label": columns["label"]}
        tables.append(pd.DataFrame(_class_columns(fitted, pair) | names | _as_ratios(columns)))
    return pd.concat(tables, ignore_index=True)


def _as_ratios(columns: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(over="ignore"):
        ratios = {"odds_ratio": np.exp(columns["estimate"])}
        if "low" in columns:
            ratios |= {"low": np.exp(columns["low"]), "high": np.exp(columns["high"])}
            ratios["p_value"] = columns["p_value"]
    return ratios


def odds_ratio(
    fitted: Fitted,
    name: str,
    values: tuple[Any, Any],
    at: Mapping[str, Any] | None,
    pairs: list[Pair],
    level: float,
) -> pd.DataFrame:
    """Where the effect depends on a category that `at` leaves open, a row for each of its levels."""
    variable_named(fitted, name)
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
    where = [", ".join(f"{k} = {v}" for k, v in zip(choices, case, strict=True)) for case in cases]
    tables = []
    for pair in pairs:
        coef, root = _between(fitted, pair)
        error = None if root is None else np.linalg.norm((a - b) @ root, axis=1)
        names = {"label": f"{name}: {shown[0]} vs {shown[1]}", "at": where}
        ratios = _as_ratios(interval_columns((a - b) @ coef, error, level))
        tables.append(pd.DataFrame(_class_columns(fitted, pair) | names | ratios))
    return pd.concat(tables, ignore_index=True)
