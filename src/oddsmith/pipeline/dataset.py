"""The rows of a table that a fit can use."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Array
from oddsmith.errors import DataError, counted, listing, suggestion
from oddsmith.pipeline.options import Options
from oddsmith.selection.folds import Share
from oddsmith.tables.calls import Call
from oddsmith.tables.expressions import Frame, evaluate
from oddsmith.tables.factors import labels_of
from oddsmith.tables.formula import Formula, parse
from oddsmith.tables.outcome import Outcome, check_classes, choose_baseline, class_numbers
from oddsmith.tables.table import Table
from oddsmith.tables.values import UNSEEN, Labels, LevelFinder, is_missing
from oddsmith.tables.variables import kinds_for, read_column


@dataclass(frozen=True, slots=True)
class Dropped:
    """The rows left out for missing values."""

    rows: int
    columns: tuple[str, ...]  # those with gaps, the worst first
    shares: tuple[float, ...]  # of each class, among dropped rows whose outcome is known


@dataclass(frozen=True, slots=True, eq=False)
class Dataset:
    formula: Formula
    outcome: Outcome
    kinds: dict[str, str]  # of the predictors' columns
    frame: Frame
    y: Array
    weights: Array | None
    offset: Array | None
    groups: Array | None  # codes of the groups that folds keep whole
    positions: Array  # of these rows in the table
    dropped: Dropped

    def take(self, rows: Array) -> "Dataset":
        return replace(
            self,
            frame=self.frame.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            groups=None if self.groups is None else self.groups[rows],
            positions=self.positions[rows],
        )

    def share(self, share: Share) -> "Dataset":
        return replace(self.take(share.rows), weights=share.weights)


def read_formula(text: str, table: Table, options: Options) -> Formula:
    def others(outcome: Call) -> list[Call]:
        taken = {*outcome.expr.columns(), *map(table.find, options.columns)}
        return [Call.of_column(name) for name in table.names if name not in taken]

    return parse(text, table.names, table.find, others)


def read_dataset(formula: Formula, table: Table, options: Options) -> Dataset:
    """Incomplete and zero-weight rows go first, before levels and classes are found."""
    if table.n_rows == 0:
        raise DataError("The data have no rows.")
    kinds = kinds_for(formula.calls, table)
    columns = {name: read_column(table, name, kind) for name, kind in kinds.items()}
    frame = Frame(columns, table.n_rows, {})
    labels, kind = read_outcome(formula.outcome, table)
    weights = read_weights(table, options.weights)
    offset = None if options.offset is None else table.numbers(options.offset)
    groups = None if options.groups is None else table.labels(options.groups)
    extra = {options.weights: weights, options.offset: offset, options.groups: groups}
    used = {formula.outcome.inner: labels, **columns}
    used = {name: values for name, values in extra.items() if name and values is not None} | used

    counts = np.ones(table.n_rows, dtype=bool) if weights is None else weights != 0
    gaps = {
        name: gap for name, values in used.items() if (gap := is_missing(values) & counts).any()
    }
    incomplete = np.zeros(table.n_rows, dtype=bool)
    for gap in gaps.values():
        incomplete |= gap
    worst = tuple(sorted(gaps, key=lambda name: -gaps[name].sum()))
    positions = np.flatnonzero(counts & ~incomplete)
    if len(positions) == 0:
        cause = f"a missing value, most often in {listing(worst, 3)}" if gaps else "zero weight"
        raise DataError(f"No row can be used: each has {cause}.")
    for name, values in used.items():
        if not isinstance(values, Labels) and (bad := np.isinf(values)).any():
            _refuse(
                bad & counts & ~incomplete,
                table,
                f"Column {name!r} is infinite",
                "Correct it, or leave it empty.",
            )
    _check_expressions(formula, frame, counts & ~incomplete, table)

    everything = len(positions) == table.n_rows
    kept = (labels if everything else labels[positions]).used()
    target = formula.outcome
    check_classes(target.inner, kind, kept, declared=target.transform == "C")
    baseline = choose_baseline(target.inner, kept.levels, options.event, options.reference)
    outcome = Outcome(target.inner, target.expr, kind, kept.levels, baseline)
    lost = labels[incomplete].codes_in(kept.levels)
    mass = np.ones(len(lost)) if weights is None else np.nan_to_num(weights[incomplete])
    totals = np.bincount(lost[lost >= 0], mass[lost >= 0], len(kept.levels))
    shares = tuple((totals / totals.sum()).tolist()) if totals.sum() else ()
    dropped = Dropped(len(lost), worst, shares)
    return Dataset(
        formula,
        outcome,
        kinds,
        _tidied(frame if everything else frame.take(positions)),
        class_numbers(kept),
        None if weights is None else weights[positions],
        None if offset is None else offset[positions],
        None if groups is None else groups.codes[positions],
        positions,
        dropped,
    )


def _tidied(frame: Frame) -> Frame:
    return frame.with_columns(
        {k: v.used() for k, v in frame.columns.items() if isinstance(v, Labels)}
    )


def read_outcome(call: Call, table: Table) -> tuple[Labels, str]:
    """The outcome's labels in sorted order, and the kind of value that they stand for."""
    expr = call.expr
    if expr.op != "column":
        kinds = kinds_for([call], table)
        columns = {name: read_column(table, name, kind) for name, kind in kinds.items()}
        return labels_of(
            expr, Frame(columns, table.n_rows, {})
        ), "boolean" if expr.boolean else "number"
    labels, kind = table.labels(expr.name), table.kind(expr.name)
    if kind in ("number", "boolean"):
        if infinite := {"inf", "-inf"} & set(labels.levels):
            bad = labels.codes == labels.levels.index(infinite.pop())
            _refuse(bad, table, f"The outcome {expr.name!r} is infinite", "Correct it.")
        return labels, kind
    whole = all(level.isdecimal() and str(int(level)) == level for level in labels.levels)
    order = sorted(labels.levels, key=int if whole else str)
    return Labels.merged(labels.codes, labels.levels, order), "category"


def read_weights(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = table.numbers(name)
    way_out = "A weight counts how many times its row occurs."
    _refuse(weights < 0, table, f"The weight {name!r} is negative", way_out)
    _refuse(np.isinf(weights), table, f"The weight {name!r} is infinite", way_out)
    return weights


def _refuse(bad: Array, table: Table, what: str, way_out: str) -> None:
    if bad.any():
        first, count = table.place(int(np.argmax(bad))), int(bad.sum())
        more = f" and {counted(count - 1, 'other row')}" if count > 1 else ""
        raise DataError(f"{what} in {first}{more}. {way_out}")


def _check_expressions(formula: Formula, frame: Frame, used: Array, table: Table) -> None:
    for call in formula.calls:
        if call.expr.op == "column":
            continue
        for node in call.expr.walk():
            labels = frame.columns[node.name] if node.op == "is" else None
            if isinstance(labels, Labels) and LevelFinder(labels.levels).find(node.level) == UNSEEN:
                hint = suggestion(node.level, labels.levels)
                raise DataError(f"{call.name}: {node.name!r} has no level {node.level!r}. {hint}")
        _refuse(
            np.isnan(evaluate(call.expr, frame)) & used,
            table,
            f"{call.name} is infinite or undefined",
            "Change the term, as log(x) to log1p(x), or remove those rows.",
        )
