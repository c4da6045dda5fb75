"""Odds ratios: per unit, between classes, and between any two values of a variable."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import DataError, OptionError, check_number, suggestion
from oddsmith.inference import validity
from oddsmith.inference.wald import interval_columns
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.scoring import row_notes
from oddsmith.reading.files import as_table
from oddsmith.reading.values import Labels, number_label
from oddsmith.tables.expressions import Frame
from oddsmith.tables.factors import Category, Numeric
from oddsmith.tables.variables import NUMERIC_KINDS, Variable, read_column

Pair = tuple[int, int | None]  # a class, and the class that it is set against


def variable_named(record: Record, name: str) -> Variable:
    for variable in record.variables:
        if variable.name == name:
            return variable
    names = [variable.name for variable in record.variables]
    raise OptionError(f"The model has no variable {name!r}. {suggestion(str(name), names)}")


def class_pairs(
    record: Record, event: object, reference: object, pairwise: bool = False
) -> list[Pair]:
    family, outcome = record.family, record.outcome
    if reference is not None or pairwise:
        validity.require(validity.why_not_joint(record))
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


def _signs(record: Record, pair: Pair) -> Array:
    modelled = np.array(record.family.modelled)
    return (modelled == pair[0]) * 1.0 - (modelled == pair[1])


def _between(record: Record, pair: Pair) -> tuple[Array, Array | None]:
    """One class's log-odds against another: coefficients (p,), and their rows of the root."""
    signs, root = _signs(record, pair), None
    if record.covariance_root is not None:
        root = np.tensordot(signs, record.whole_root().reshape(*record.coefficients.shape, -1), 1)
    return signs @ record.coefficients, root


def _class_columns(record: Record, pair: Pair) -> dict[str, str]:
    classes = record.outcome.classes
    return {
        "class": classes[pair[0]],
        "reference": "the rest" if pair[1] is None else classes[pair[1]],
    }


def units(record: Record, per: Mapping[str, float] | None) -> tuple[Array, list[str]]:
    """What to multiply each coefficient by, and the labels that say so."""
    encoding = record.encoding
    scale, labels = np.ones(len(encoding.names)), list(encoding.labels)
    for name, amount in (per or {}).items():
        check_number(f"per[{name!r}]", amount, 1e-300)
        variable_named(record, name)
        using = [i for i, factor in enumerate(encoding.factors) if name in factor.expr.columns()]
        using = [i for i in using if encoding.factors[i].expr.op != "missing"]
        factor = encoding.factors[using[0]]
        if (
            len(using) > 1
            or not isinstance(factor, Numeric)
            or factor.expr.op != "column"
            or factor.basis
        ):
            raise OptionError(
                f"{name!r} is not a straight line in this model, so no one odds ratio holds per "
                f"{amount:g}. Compare two of its values with odds_ratio({name!r}, a, b)."
            )
        for term, columns in encoding.terms.items():
            for j in columns if using[0] in term else ():
                scale[j] *= amount
                labels[j] += f", per {amount:g}" + f" of {name}" * (len(term) > 1)
    return scale, labels


def odds_ratios(
    record: Record,
    level: float,
    per: Mapping[str, float] | None,
    pairs: list[Pair],
    profile: Array | None,
) -> pd.DataFrame:
    """`profile`, as from Refits.profile, replaces Wald's where a pair is one of the fit's own."""
    scale, labels = units(record, per)
    first, tables = int(record.encoding.intercept), []
    shown = record.kept[first:]
    for pair in pairs:
        coef, root = _between(record, pair)
        error = None if root is None else np.linalg.norm(root[shown], axis=1) * scale[shown]
        columns = interval_columns(coef[shown] * scale[shown], error, level)
        signs = _signs(record, pair)
        if profile is not None and np.count_nonzero(signs) == 1:
            own = profile.reshape(len(profile), len(signs), -1)[:, np.abs(signs).argmax(), first:]
            columns["low"], columns["high"] = np.sort(own[:2] * signs.sum() * scale[shown], axis=0)
            columns["p_value"] = own[2] if len(own) > 2 else columns["p_value"]
        names = {
            "term": [record.encoding.names[j] for j in shown],
            "label": [labels[j] for j in shown],
        }
        tables.append(pd.DataFrame(_class_columns(record, pair) | names | _as_ratios(columns)))
    return pd.concat(tables, ignore_index=True)


def _as_ratios(columns: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(over="ignore"):
        ratios = {"odds_ratio": np.exp(columns["estimate"])}
        if "low" in columns:
            ratios |= {"low": np.exp(columns["low"]), "high": np.exp(columns["high"])}
            ratios["p_value"] = columns["p_value"]
    return ratios


def typical_frame(
    record: Record, given: Mapping[str, Any], n_rows: int, *, checked: bool = True
) -> Frame:
    """Rows with the `given` columns, and every other variable at its median or commonest level.

    Unless `checked`, it is enough that some of the rows can be scored.
    """
    table = as_table(
        {name: np.broadcast_to(np.array(v, object), n_rows).tolist() for name, v in given.items()}
    )
    columns = {name: read_column(table, name, variable_named(record, name).kind) for name in given}
    for v in record.variables:
        if v.name not in columns:
            fixed = np.full(n_rows, v.typical) if v.kind in NUMERIC_KINDS else None
            columns[v.name] = (
                Labels(np.zeros(n_rows, np.int32), (str(v.typical),)) if fixed is None else fixed
            )
    frame = Frame(columns, n_rows, {})
    notes, failed = row_notes(record, record.recipe.prepare(frame), None, strict=True)
    if (failed.any() if checked else failed.all()) and (problem := notes[failed][0]):
        raise DataError(f"The model cannot be evaluated there: {problem}.")
    return record.recipe.prepare(frame)


def modifiers(record: Record, name: str) -> list[str]:
    """The variables on which the effect of `name` depends."""
    found: dict[str, None] = {}
    for term in record.encoding.terms:
        used = [column for i in term for column in record.encoding.factors[i].expr.columns()]
        found |= dict.fromkeys(used if name in used else ())
    return [other for other in found if other != name]


def levels_of(record: Record, name: str) -> list[Any] | None:
    """The values of a category or of a 0/1 column."""
    for factor in record.encoding.factors:
        if isinstance(factor, Category) and factor.expr.op == "column" and factor.expr.name == name:
            return list(factor.levels)
    return [0, 1] if variable_named(record, name).binary else None


def odds_ratio(
    record: Record,
    name: str,
    values: tuple[Any, Any],
    at: Mapping[str, Any],
    pairs: list[Pair],
    level: float,
) -> pd.DataFrame:
    """Where the effect depends on a category that `at` leaves open, a row for each of its levels."""
    variable_named(record, name)
    choices = {other: [value] for other, value in at.items() if other != name}
    for other in modifiers(record, name):
        choices.setdefault(
            other, levels_of(record, other) or [variable_named(record, other).typical]
        )
    if math.prod(map(len, choices.values())) > 2000:
        raise OptionError(f"The effect of {name!r} depends on too many levels. Fix some with at=.")
    cases = list(itertools.product(*choices.values()))
    held = {other: [case[i] for case in cases] for i, other in enumerate(choices)}
    ends = [typical_frame(record, held | {name: value}, len(cases)) for value in values]
    a, b = (record.encoding.encode(frame).toarray(record.encoding.intercept) for frame in ends)
    if (a - b)[:, list(record.aliased)].any():
        validity.require(
            f"{name!r} is redundant given other columns, so its own effect is unknown."
        )
    shown = [number_label(v) if isinstance(v, float) else v for v in values]
    where = [", ".join(f"{k} = {v}" for k, v in zip(choices, case, strict=True)) for case in cases]
    tables = []
    for pair in pairs:
        coef, root = _between(record, pair)
        error = None if root is None else np.linalg.norm((a - b) @ root, axis=1)
        names = {"label": f"{name}: {shown[0]} vs {shown[1]}", "at": where}
        ratios = _as_ratios(interval_columns((a - b) @ coef, error, level))
        tables.append(pd.DataFrame(_class_columns(record, pair) | names | ratios))
    return pd.concat(tables, ignore_index=True)


def baseline_value(record: Record, name: str) -> Any:
    """A category's baseline, zero for a 0/1 column, and otherwise the median."""
    for factor in record.encoding.factors:
        if isinstance(factor, Category) and factor.expr.op == "column" and factor.expr.name == name:
            return factor.levels[factor.baseline]
    variable = variable_named(record, name)
    return 0 if variable.binary else variable.typical
