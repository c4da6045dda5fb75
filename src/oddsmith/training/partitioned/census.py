"""The first pass: a bounded sample that also shows every class, level, gap and extreme."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.data.partitioned.sources import Piece, TableSource, stacked
from oddsmith.data.partitioned.texts import Reading, first_of_each
from oddsmith.data.table import Table
from oddsmith.data.values import Labels, is_missing
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.partitions import Partitions, Place
from oddsmith.runtime.sampling import SLACK, keys_for, lowest, sample_size
from oddsmith.terms.calls import Call
from oddsmith.terms.expressions import evaluate
from oddsmith.terms.formula import Formula
from oddsmith.terms.variables import kinds_for, read_column
from oddsmith.training.dataset import Dataset, read_dataset
from oddsmith.training.dropped import Dropped
from oddsmith.training.spec import Spec

MAX_LEVELS = 200_000


@dataclass(frozen=True, slots=True, eq=False)
class Totals:
    """Over all the rows. Those that can be used are counted by the names of their classes."""

    n_rows: int
    n_entries: int  # with trials, up to two for each row
    weight: float
    observations: Counter[str]  # real rows or trials
    imputed: Counter[str]  # by column
    n_dropped: int
    gaps: Counter[str]  # by column, among the dropped rows
    lost: Counter[str]  # the weight of each class among them

    @classmethod
    def of(cls, dataset: Dataset, *, impute: bool) -> "Totals":
        dropped, columns = dataset.dropped, dataset.frame.columns if impute else {}
        observations = dataset.class_counts.tolist()
        return cls(
            n_rows=dataset.n_rows,
            n_entries=len(dataset.y),
            weight=len(dataset.y) if dataset.weights is None else float(dataset.weights.sum()),
            observations=Counter(dict(zip(dataset.outcome.classes, observations, strict=True))),
            imputed=Counter({name: int(is_missing(v).sum()) for name, v in columns.items()}),
            n_dropped=dropped.rows,
            gaps=Counter(dict(zip(dropped.columns, dropped.counts, strict=True))),
            lost=Counter(dataset.lost),
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    def dropped(self, formula: Formula, spec: Spec, classes: tuple[str, ...]) -> Dropped:
        predictors = [name for call in formula.calls for name in call.expr.columns()]
        roles = [spec.offset, spec.groups, spec.cluster, *predictors]
        in_turn = dict.fromkeys([*roles, formula.outcome.inner, *self.gaps])
        gaps = Counter({name: self.gaps[name] for name in in_turn if name and self.gaps[name]})
        worst = dict(gaps.most_common())
        lost = np.array([self.lost[name] for name in classes], dtype=np.float64)
        shares = tuple((lost / lost.sum()).tolist()) if lost.sum() else ()
        return Dropped(self.n_dropped, tuple(worst), tuple(worst.values()), shares)


@dataclass(frozen=True, slots=True, eq=False)
class Survey:
    rows: pd.DataFrame  # the sample, and the witnesses
    keys: Array
    totals: Totals

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.totals.n_rows


def _first_of_each(codes: Array) -> Array:
    """A gap counts as one more level."""
    first = first_of_each(codes.astype(np.intp) + 1, int(codes.max()) + 2)
    return first[first >= 0]


def _weight_witnesses(dataset: Dataset) -> list[Array]:
    """What tells the type of the weights: a fraction, and whether they vary within a class."""
    if (weights := dataset.weights) is None:
        return []
    weights = weights if dataset.trials is None else weights / dataset.trials
    own = weights[first_of_each(dataset.y, int(dataset.y.max()) + 1)]
    return [np.flatnonzero(weights % 1)[:1], np.flatnonzero(weights != own[dataset.y])[:1]]


def _witnesses(dataset: Dataset) -> Array:
    found = [_first_of_each(dataset.y), *_weight_witnesses(dataset)]
    frame = dataset.frame
    columns: list[Any] = list(frame.columns.values())
    for call in dataset.formula.calls:
        if call.transform and (call.expr.op != "column" or call.transform == "C"):
            values = (
                frame.columns[call.expr.name]
                if call.expr.op == "column"
                else evaluate(call.expr, frame)
            )
            columns.append(
                Labels.of_numbers(values)
                if call.transform == "C" and not isinstance(values, Labels)
                else values
            )
    for values in columns:
        if not isinstance(values, Labels):
            low, high = values.argmin(), values.argmax()  # these find a gap, if there is one
            ends = (
                [np.nanargmin(values), np.nanargmax(values)]
                if np.isnan(values[low]) and not np.isnan(values).all()
                else []
            )
            found.append(np.array([low, high, *ends]))
            if values[low] >= 0 and values[high] <= 1:  # a share is no flag
                found.append(np.flatnonzero(values != values.round())[:1])
        elif len(values.levels) > MAX_LEVELS:
            raise DataError(
                f"A column has over {MAX_LEVELS:,} levels. Leave identifiers out of the formula."
            )
        else:
            found.append(_first_of_each(values.codes))
    return dataset.positions[np.concatenate(found)]


def _thinned(
    formula: Formula, spec: Spec, piece: Piece, keys: Array
) -> tuple[Dataset, pd.DataFrame, Array]:
    dataset = read_dataset(formula, piece.table, spec, part=True)
    usable = dataset.positions[np.diff(dataset.positions, prepend=-1) > 0]
    chosen = usable[lowest(keys[usable], sample_size(piece.raw.shape[1]))]
    chosen = np.union1d(chosen, _witnesses(dataset)) if len(usable) else chosen
    return dataset, piece.take(chosen), keys[chosen]


def _look(formula: Formula, spec: Spec, n_rows: float, piece: Piece, place: Place) -> Survey:
    keys = keys_for(place, len(piece.raw), sample_size(piece.raw.shape[1]), n_rows)
    dataset, rows, keys = _thinned(formula, spec, piece, keys)
    return Survey(rows, keys, Totals.of(dataset, impute=spec.missing == "impute"))


def _merge(formula: Formula, spec: Spec, reading: Reading, a: Survey, b: Survey) -> Survey:
    rows, keys = stacked(a.rows, b.rows), np.concatenate([a.keys, b.keys])
    if len(rows) > SLACK * sample_size(rows.shape[1]):
        _, rows, keys = _thinned(formula, spec, Piece(rows, "the sample", reading), keys)
    return Survey(rows, keys, a.totals + b.totals)


def read_outcome_columns(outcome: Call, spec: Spec, table: Table) -> None:
    """Each column as `read_outcomes` reads it, but no row as a whole."""
    if spec.trials:
        for name in (*outcome.expr.columns(), spec.trials):
            table.numbers(name)
    elif outcome.expr.op == "column":
        table.labels(outcome.expr.name, "outcome")
        with suppress(DataError):  # it is raised again, if it matters
            table.kind(outcome.expr.name)
    else:
        for name, kind in kinds_for([outcome], table).items():
            read_column(table, name, kind)


def _read_columns(formula: Formula, spec: Spec, table: Table) -> None:
    """Each column as `read_dataset` reads it, and in its order, but no row as a whole."""
    for name, kind in kinds_for(formula.calls, table).items():
        read_column(table, name, kind)
    if spec.weights:
        table.numbers(spec.weights)
    read_outcome_columns(formula.outcome, spec, table)
    if spec.offset:
        table.numbers(spec.offset)
    for name in filter(None, (spec.groups, spec.cluster)):
        table.labels(name)


def survey(source: TableSource, formula: Formula, spec: Spec) -> tuple[Survey, Partitions]:
    """Also returns the partitions, which from now on read their texts alike."""
    if spec.weights:  # whatever their type proves to be, this counts the real rows too
        spec = replace(spec, weight_type="sampling")
    names = [name for call in (formula.outcome, *formula.calls) for name in call.expr.columns()]
    found, partitions = source.first_pass(
        [*names, *spec.columns],
        partial(_read_columns, formula, spec),
        partial(_look, formula, spec, source.n_rows),
        partial(_merge, formula, spec),
    )
    if found is None:
        raise DataError("The data have no rows.")
    return found, partitions
