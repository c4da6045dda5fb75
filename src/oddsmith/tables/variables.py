"""The input columns of a model: how each is read, and what was seen of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.tables.calls import Call
from oddsmith.tables.expressions import Frame
from oddsmith.tables.table import Table
from oddsmith.tables.values import Labels, Values, quantiles

NUMERIC_KINDS = ("number", "boolean", "date")
KINDS = (*NUMERIC_KINDS, "category")


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    kind: str  # "number", "boolean", "date" (days since 1970) or "category"
    typical: float | str  # the median, or the commonest level
    low: float = 0.0
    high: float = 0.0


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


def learn_variable(name: str, kind: str, frame: Frame, weights: Array | None) -> Variable:
    values = frame.columns[name]
    if isinstance(values, Labels):
        return Variable(name, kind, values.levels[int(np.argmax(values.totals(weights)))])
    # Here the median only places plots and examples, so a sample of the rows will do.
    step = len(values) // 20_000 + 1
    typical = quantiles(values[::step], None if weights is None else weights[::step], 0.5)
    return Variable(name, kind, float(typical), float(values.min()), float(values.max()))
