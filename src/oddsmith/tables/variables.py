"""The input columns of a model: how each is read, and what was seen of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.tables.calls import Call
from oddsmith.tables.expressions import Expr, Frame
from oddsmith.tables.table import Table
from oddsmith.tables.values import Labels, Values, is_missing, quantiles

MISSING_LEVEL = "(missing)"
NUMERIC_KINDS = ("number", "boolean", "date")
KINDS = (*NUMERIC_KINDS, "category")


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    kind: str  # "number", "boolean", "date" (days since 1970) or "category"
    typical: float | str  # the median, or the commonest level
    low: float = 0.0
    high: float = 0.0
    binary: bool = False  # whether it held only 0 and 1


def kinds_for(calls: Iterable[Call], table: Table) -> dict[str, str]:
    """How to read each column. One that is only ever wrapped in C() is read as labels."""
    as_labels: dict[str, bool] = {}
    for call in calls:
        wrapped = call.transform == "C" and call.expr.op == "column"
        for node in call.expr.walk():
            if node.op in ("column", "is"):
                as_labels[node.name] = as_labels.get(node.name, True) and (
                    wrapped or node.op == "is"
                )
    return {name: "category" if only else table.kind(name) for name, only in as_labels.items()}


def read_column(table: Table, name: str, kind: str) -> Values:
    return table.numbers(name) if kind in NUMERIC_KINDS else table.labels(name)


def learn_variable(
    name: str, kind: str, values: Values, weights: Array | None, *, exact: bool
) -> Variable:
    """Unless `exact`, the median only places plots and examples, and a sample of rows will do."""
    if isinstance(values, Labels):
        return Variable(name, kind, values.levels[int(np.argmax(values.totals(weights)))])
    if exact and (gaps := np.isnan(values)).any():
        values, weights = values[~gaps], None if weights is None else weights[~gaps]
        if len(values) == 0:
            return Variable(name, kind, 0.0)
    step = 1 if exact else len(values) // 20_000 + 1
    typical = quantiles(values[::step], None if weights is None else weights[::step], 0.5)
    low, high = float(values.min()), float(values.max())
    binary = (low, high) == (0, 1) and bool((values == values.round()).all())
    return Variable(name, kind, float(typical), low, high, binary)


def filled(frame: Frame, variables: Iterable[Variable]) -> Frame:
    """Gaps in numbers become the median, and are marked. In labels they become a level."""
    columns, imputed = dict(frame.columns), {}
    for variable in variables:
        values = columns[variable.name]
        if not (gaps := is_missing(values)).any():
            continue
        imputed[variable.name] = gaps
        if isinstance(values, Labels):
            levels = tuple(dict.fromkeys([*values.levels, MISSING_LEVEL]))
            columns[variable.name] = Labels(
                np.where(gaps, levels.index(MISSING_LEVEL), values.codes), levels
            )
        else:
            columns[variable.name] = np.where(gaps, variable.typical, values)
    return Frame(columns, frame.n_rows, imputed)


def missing_indicator(name: str) -> Call:
    return Call(f"missing({name})", Expr("missing", name=name), f"{name} is missing")
