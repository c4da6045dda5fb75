"""The findings in plain sentences. They speak of associations, never of causes."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.evaluation.result import Evaluation
from oddsmith.inference.contrasts import variable_named
from oddsmith.output.text import ratio
from oddsmith.pipeline.record import Record
from oddsmith.tables.factors import Category, Numeric
from oddsmith.tables.text import Text


def straight_terms(record: Record) -> dict[str, Numeric | Category]:
    """The variables that enter once, as they are: those whose effect is one odds ratio."""
    encoding = record.encoding
    factors = [encoding.factors[i] for term in encoding.terms for i in term]
    uses = Counter(name for f in factors if f.expr.op != "missing" for name in f.expr.columns())
    mains = [encoding.factors[term[0]] for term in encoding.terms if len(term) == 1]
    return {
        f.expr.name: f
        for f in mains
        if f.expr.op == "column" and uses[f.expr.name] == 1
        if isinstance(f, Category) or (isinstance(f, Numeric) and f.basis is None)
    }


def readable_units(record: Record) -> dict[str, float]:
    """A power of ten near a tenth of each number's range."""
    units = {}
    for name, factor in straight_terms(record).items():
        variable = variable_named(record, name)
        if isinstance(factor, Numeric) and not variable.binary and variable.high > variable.low:
            span = variable.high - variable.low
            if not 2 <= span < 50:
                units[name] = 10.0 ** math.floor(math.log10(span / 5))
    return units


def performance(result: Evaluation) -> list[str]:
    outcome, values, counts = result.record.outcome, result.metrics, result.per_class["n"]
    where = {
        "test": "On the test data",
        "out-of-fold": "On rows held out in cross-validation",
        "optimism-corrected": "After a bootstrap correction for optimism",
        "in-sample": "On its own training rows, which flatter it",
    }[result.source]
    commonest = outcome.classes[int(np.argmax(counts))]
    said = [
        f"{where}, the model is right for {values['accuracy']:.0%} of rows. Always answering "
        f"“{commonest}” would be right for {counts.max() / result.n:.0%}."
    ]
    if outcome.event is not None and not np.isnan(values["auc"]):
        event = outcome.classes[outcome.event]
        other, auc = outcome.classes[outcome.baseline], values["auc"]
        said[0] += f" It ranks “{event}” above “{other}” in {auc:.0%} of pairs (AUC {auc:.2f})."
        alarms = (
            "raises no alarm"
            if np.isnan(values["precision"])
            else f"{values['precision']:.0%} of its alarms are right"
        )
        said.append(
            f"At a threshold of {result.record.rule.threshold:.3g} it finds {values['recall']:.0%} "
            f"of the “{event}” rows, and {alarms}."
        )
    return said


def associations(record: Record, table: pd.DataFrame, units: dict[str, float]) -> list[str]:
    """`table` is from odds_ratios, per `units`."""
    straight, subjects = straight_terms(record), {}
    for name, factor in straight.items():
        if isinstance(factor, Category):
            for i, (term, _) in zip(factor.coded(True), factor.names(True), strict=True):
                subjects[term] = (
                    f"{name} “{factor.levels[i]}”, compared with “{factor.levels[factor.baseline]}”,"
                )
        elif (variable := variable_named(record, name)).binary:
            subjects[factor.name] = f"{name} being 1 rather than 0"
        else:
            subjects[factor.name] = (
                f"A rise of {units.get(name, 1):g}{' days' * (variable.kind == 'date')} in {name}"
            )
    table, said = table[table["term"].isin(subjects)], []
    if "p_value" in table:
        clear = table[(table["low"] > 1) | (table["high"] < 1)].sort_values(
            "p_value", kind="stable"
        )
    else:
        size = np.abs(np.log(table["odds_ratio"].clip(1e-300, 1e300)))
        clear = table.loc[size[size > 0].sort_values(ascending=False, kind="stable").index]
    said += [
        _sentence(subjects[row["term"]], row, record) for row in clear.head(5).to_dict("records")
    ]
    if len(clear) > 5:
        said.append(f"The table has {len(clear) - 5:,} more.")
    unclear = [
        name
        for name, f in straight.items()
        if not clear["term"].isin([n for n, _ in f.names(True)]).any()
    ]
    if unclear and "p_value" in table:
        said.append(
            f"The data show no clear association for {_joined(unclear)}; that does not prove there is none."
        )
    said += _words(record)
    if curved := [v.name for v in record.variables if v.name not in straight and v.kind != "text"]:
        said.append(f"No single odds ratio describes {_joined(curved)}: see the effect plots.")
    return said


def _sentence(subject: str, row: dict[Any, Any], record: Record) -> str:
    def shown(key: str) -> str:
        return ratio(math.log(min(max(row[key], 1e-305), 1e305)))

    against = (
        f" rather than “{row['reference']}”"
        if record.outcome.event is None and record.family.coupled
        else ""
    )
    interval = f" (95% interval {shown('low')} to {shown('high')})" if "low" in row else ""
    direction = "higher" if row["odds_ratio"] > 1 else "lower"
    return (
        f"{subject} goes with {direction} odds of {record.outcome.name} being “{row['class']}”"
        f"{against}: {shown('odds_ratio')} times as high{interval}."
    )


def _words(record: Record) -> list[str]:
    encoding, said = record.encoding, []
    for term, columns in encoding.terms.items():
        if isinstance(factor := encoding.factors[term[0]], Text):
            scores = record.family.class_scores(record.coefficients[:, columns])
            for name, own in list(
                zip(record.outcome.classes, scores - scores.mean(axis=0), strict=True)
            )[:6]:
                top = dict.fromkeys(
                    f"“{factor.vocabulary[j].strip()}”" for j in np.argsort(-own)[:6]
                )
                said.append(f"In {factor.label}, {_joined(list(top))} point most to “{name}”.")
    return said


def _joined(names: list[str]) -> str:
    names = names if len(names) <= 8 else [*names[:7], f"{len(names) - 7:,} others"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
