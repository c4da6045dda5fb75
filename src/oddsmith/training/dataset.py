"""The rows of a table that a fit can use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from oddsmith.data.table import Table
from oddsmith.data.values import (
    MAX_CLASSES,
    UNSEEN,
    Labels,
    LevelFinder,
    Values,
    is_missing,
    label_of,
)
from oddsmith.engine.selection.folds import Share
from oddsmith.errors import DataError, counted, suggestion
from oddsmith.runtime.arrays import Array, RowIndex
from oddsmith.terms.calls import Call
from oddsmith.terms.choice import formula_for
from oddsmith.terms.expressions import Expr, Frame, evaluate, loosened
from oddsmith.terms.factors import labels_of
from oddsmith.terms.formula import Formula, parse
from oddsmith.terms.outcome import Outcome, check_classes, class_numbers, with_baseline
from oddsmith.terms.variables import kinds_for, read_column
from oddsmith.training.dropped import Dropped, blamed
from oddsmith.training.spec import Spec
from oddsmith.training.weights import weight_type_of


@dataclass(frozen=True, slots=True, eq=False)
class Dataset:
    formula: Formula
    outcome: Outcome
    kinds: dict[str, str]  # of the predictors' columns
    frame: Frame  # with its gaps, if they are to be imputed
    y: Array
    weights: Array | None
    trials: Array | None  # the events, or the other trials, that each row stands for
    offset: Array | None
    groups: Array | None  # codes of the groups that folds keep whole
    clusters: Array | None
    positions: Array  # of these rows in the table; events and non-events of a row share one
    index: Any  # the table's row labels
    dropped: Dropped
    spellings: dict[str, str]
    notes: list[str]  # what the reader assumed
    cluster_names: tuple[str, ...]
    lost: dict[str, float]  # the weight of each class among the dropped rows
    percentages: frozenset[str]  # the columns that were written as 5% for 0.05
    weight_type: str | None
    mean_weight: float = 1.0  # what sampling weights were divided by, to average 1 a row

    @property
    def sampling(self) -> bool:
        return self.weight_type == "sampling"

    @property
    def counts(self) -> Array:
        """(n,): how many observations each row is. A sampling weight adds none."""
        if self.weights is None:
            return np.ones(len(self.y))
        if not self.sampling:
            return self.weights
        return np.ones(len(self.y)) if self.trials is None else self.trials

    @property
    def class_counts(self) -> Array:
        return np.bincount(self.y, self.counts, len(self.outcome.classes))

    @property
    def why_few_rows(self) -> str:
        """Empty, unless so many rows were dropped that trouble may follow from it."""
        dropped = self.dropped
        if not dropped.are_many(self.n_rows):
            return ""
        return f"{dropped.described(self.n_rows)} {dropped.way_out(self.kinds)}"

    @property
    def n_rows(self) -> int:
        """Of the table."""
        return int(np.count_nonzero(np.diff(self.positions, prepend=-1)))

    @property
    def n_clusters(self) -> int:
        return 0 if self.clusters is None else len(np.unique(self.clusters))

    def without_rows(self) -> "Dataset":
        return replace(self.take(np.arange(0)), index=None, cluster_names=())

    def take(self, rows: Array) -> "Dataset":
        names = "y", "weights", "trials", "offset", "groups", "clusters", "positions"
        taken = {name: v[rows] for name in names if (v := getattr(self, name)) is not None}
        return replace(self, frame=self.frame.take(rows), **taken)

    def share(self, share: Share) -> "Dataset":
        return replace(self.take(share.rows), weights=share.weights)


def read_formula(
    text: str, table: Table, spec: Spec, *, empty: bool = False, n_rows: int | None = None
) -> Formula:
    """`empty`: the table only names the columns. `n_rows`: it is a uniform sample of that many."""
    if table.n_rows == 0 and not empty:
        raise DataError("The data have no rows.")

    def others(outcome: Call) -> list[Call]:
        taken = {*outcome.expr.columns(), *map(table.find, spec.columns)}
        return [Call.of_column(name) for name in table.names if name not in taken]

    if not table.has(text) and set(text) & set("~+="):
        return parse(text, table.names, table.find, others)
    text, notes = formula_for(
        text,
        table,
        spec.columns,
        impute=spec.missing == "impute",
        aggregated=bool(spec.trials) or _are_counts(table, spec),
        counts_events=bool(spec.trials),
        n_rows=n_rows,
    )
    return replace(parse(text, table.names, table.find, others), chosen=True, notes=tuple(notes))


def _are_counts(table: Table, spec: Spec) -> bool:
    """Whether the weights make the typical row stand for several observations."""
    weights = read_weights(table, spec.weights)
    if weights is None or spec.sampling or not (weights > 0).any():
        return False
    weights = weights[weights > 0]
    return bool((weights == weights.round()).all() and np.median(weights) > 2)


def read_dataset(
    formula: Formula,
    table: Table,
    spec: Spec,
    *,
    part: bool = False,
    like: Dataset | None = None,
) -> Dataset:
    """Incomplete and zero-weight rows go first, before levels and classes are found.

    A `part` of the data may lack classes, levels or usable rows. It takes the types and the
    classes of `like`, once those are known.
    """
    kinds = kinds_for(formula.calls, table) if like is None else like.kinds
    columns = {name: read_column(table, name, kind) for name, kind in kinds.items()}
    frame, target = Frame(columns, table.n_rows, {}), formula.outcome
    target = replace(target, expr=_as_learned(target, table) if like is None else like.outcome.expr)
    labels, kind, weights, source = read_outcomes(target, table, spec.weights, spec.trials)
    offset = None if spec.offset is None else table.numbers(spec.offset)
    groups, clusters = (
        None if name is None else table.labels(name) for name in (spec.groups, spec.cluster)
    )
    extra = {spec.offset: offset, spec.groups: groups, spec.cluster: clusters}
    used = {name: values for name, values in extra.items() if name and values is not None} | columns

    counted_rows = np.ones(len(labels), dtype=bool) if weights is None else weights != 0
    needed = used.keys() - (columns.keys() - extra.keys() if spec.missing == "impute" else set())
    gaps = {name: is_missing(values)[source] for name, values in used.items() if name in needed}
    gaps[target.inner] = is_missing(labels)
    if weights is not None:
        holder = spec.weights or target.inner
        gaps[holder] = np.isnan(weights) | gaps.get(holder, False)
    gaps = {name: own for name, gap in gaps.items() if (own := gap & counted_rows).any()}
    incomplete = reduce(np.logical_or, gaps.values(), np.zeros_like(counted_rows))
    origin = np.arange(table.n_rows)[source]
    dropped = _dropped(gaps, incomplete, origin)
    chosen = np.flatnonzero(counted_rows & ~incomplete)
    positions, everything = origin[chosen], len(chosen) == table.n_rows and not spec.trials
    is_used = np.bincount(positions, minlength=table.n_rows) > 0
    cause = f"{dropped.described(int(is_used.sum()))} {dropped.way_out(kinds)}" if gaps else ""
    if len(chosen) == 0 and not part:
        raise DataError(f"No row can be used. {cause or 'Each has zero weight.'}")
    _check_values(formula, frame, used, is_used, table, part)

    kept = (labels if everything else labels[chosen]).used()
    outcome = Outcome(target.inner, target.expr, kind, kept.levels, 0)
    with blamed(cause if gaps and len(kept.levels) < len(labels.used().levels) else ""):
        if not part or len(kept.levels) > MAX_CLASSES:
            check_classes(target.inner, kind, kept, declared=target.transform == "C")
        if not part:
            reference = spec.reference or target.options.get("reference")
            outcome = with_baseline(outcome, spec.event, reference, _order(target, table))
    if like is not None:
        outcome = like.outcome
        kept = Labels(kept.codes_in(outcome.classes), outcome.classes)
        if (kept.codes < 0).any():
            place = table.place(positions[kept.codes.argmin()])
            raise DataError(f"{target.inner!r} in {place} is not a known class.")
    mass = None if weights is None else np.nan_to_num(weights[incomplete])
    lost = dict(zip(labels.levels, labels[incomplete].totals(mass).tolist(), strict=True))
    totals = np.array([lost.get(name, 0.0) for name in kept.levels])
    shares = tuple((totals / totals.sum()).tolist()) if totals.sum() else ()

    weight_type = spec.weight_type if like is None else like.weight_type
    if spec.weights and weight_type is None and not part:
        y = None if spec.trials else labels.codes
        weight_type = weight_type_of(table, spec.weights, target.expr.columns(), kinds, y)
    trials, mean_weight = None, 1.0 if like is None else like.mean_weight
    if weights is not None:
        weights = weights[chosen]
    if weights is not None and spec.weights and weight_type == "sampling":
        if spec.trials:
            trials = (weights / table.numbers(spec.weights)[positions]).round()
        if not part:
            mean_weight = float(weights.sum() / (len(weights) if trials is None else trials.sum()))
        weights = weights / mean_weight
    groups = clusters if groups is None else groups
    return Dataset(
        formula=formula,
        outcome=outcome,
        kinds=kinds,
        frame=_tidied(frame if everything else frame.take(positions)),
        y=class_numbers(kept),
        weights=weights,
        trials=trials,
        offset=None if offset is None else offset[positions],
        groups=None if groups is None else groups.codes[positions],
        clusters=None if clusters is None else clusters.codes[positions],
        positions=positions,
        index=table.index,
        dropped=replace(dropped, shares=shares),
        spellings={name: table.spelling(name) for name in kinds},
        notes=[*table.notes, *formula.notes],
        cluster_names=() if clusters is None else clusters.levels,
        lost=lost,
        percentages=frozenset(filter(table.is_percentage, kinds)),
        weight_type=weight_type,
        mean_weight=mean_weight,
    )


def _dropped(gaps: dict[str, Array], incomplete: Array, origin: Array) -> Dropped:
    """Counted in rows of the table, which `origin` gives for each place in the masks."""

    def count(mask: Array) -> int:
        return int(np.count_nonzero(np.diff(origin[mask], prepend=-1)))

    counts = {name: count(gap) for name, gap in gaps.items()}
    worst = tuple(sorted(counts, key=lambda name: -counts[name]))
    return Dropped(count(incomplete), worst, tuple(counts[name] for name in worst), ())


def _columns_of(call: Call, table: Table) -> Frame:
    kinds = kinds_for([call], table)
    columns = {name: read_column(table, name, kind) for name, kind in kinds.items()}
    return Frame(columns, table.n_rows, {})


def _as_learned(target: Call, table: Table) -> Expr:
    """An outcome such as I(status == 'bad') matches levels as loosely as a predictor does."""
    if not any(node.op == "is" for node in target.expr.walk()):
        return target.expr
    return loosened(target.expr, _columns_of(target, table))


def _order(target: Call, table: Table) -> Sequence[str]:
    """The order of the classes, if the formula or the data declare one."""
    if isinstance(listed := target.options.get("levels"), list):
        return [label_of(level) for level in listed]
    if target.expr.op == "column" and table.has_declared_order(target.expr.name):
        return table.labels(target.expr.name, "outcome").levels
    return ()


def _tidied(frame: Frame) -> Frame:
    return frame.with_columns(
        {k: v.used() for k, v in frame.columns.items() if isinstance(v, Labels)}
    )


def read_outcomes(
    call: Call, table: Table, weights_name: str | None, trials_name: str | None
) -> tuple[Labels, str, Array | None, RowIndex]:
    """Labels, their kind, weights, and the table's row for each.

    With trials, each row of the table becomes two: its events, and its other trials.
    """
    weights = read_weights(table, weights_name)
    if trials_name is None:
        return *_read_outcome(call, table), weights, slice(None)
    frame = Frame({name: table.numbers(name) for name in call.expr.columns()}, table.n_rows, {})
    events, trials = evaluate(call.expr, frame), table.numbers(trials_name)
    wrong = (events < 0) | (events > trials) | np.isinf(trials) | (events - np.floor(events) > 0)
    what = f"{call.inner!r} is not a whole number from 0 to {trials_name!r}"
    _refuse(wrong, table, what, "With trials, the outcome is the count of events, not their share.")
    counts = np.column_stack([trials - events, events + 0 * trials])
    counts = counts if weights is None else counts * weights[:, None]
    labels = Labels(np.tile(np.arange(2, dtype=np.int32), table.n_rows), ("0", "1"))
    return labels, "number", counts.ravel(), np.arange(table.n_rows).repeat(2)


def _read_outcome(call: Call, table: Table) -> tuple[Labels, str]:
    """The outcome's labels in sorted order, and the kind of value that they stand for."""
    expr = call.expr
    if expr.op != "column":
        kind = "boolean" if expr.boolean else "number"
        return labels_of(expr, _columns_of(call, table)), kind
    labels = table.labels(expr.name, "outcome")
    try:
        kind = table.kind(expr.name)
    except DataError:
        if not call.transform:
            raise
        kind = "category"  # C() says that the odd cells are classes too
    if kind in ("number", "boolean"):
        if infinite := {"inf", "-inf"} & set(labels.levels):
            bad = labels.codes == labels.levels.index(infinite.pop())
            _refuse(bad, table, f"The outcome {expr.name!r} is infinite", "Correct it.")
        return labels, kind
    whole = all(re.fullmatch("0|[1-9][0-9]{0,17}", level) for level in labels.levels)
    merged_by_case = table.context.is_file and list(labels.levels) == sorted(
        labels.levels, key=str.casefold
    )
    order = sorted(labels.levels, key=int if whole else str.casefold if merged_by_case else str)
    coded_numbers = whole and table.cells(expr.name) is None  # a pandas Categorical of integers
    return Labels.merged(
        labels.codes, labels.levels, order
    ), "number" if coded_numbers else "category"


def read_weights(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = table.numbers(name)
    way_out = (
        "A weight says how many observations, or how much of a population, its row stands for."
    )
    _refuse(weights < 0, table, f"The weight {name!r} is negative", way_out)
    _refuse(np.isinf(weights), table, f"The weight {name!r} is infinite", way_out)
    return weights


def _refuse(bad: Array, table: Table, what: str, way_out: str) -> None:
    if bad.any():
        first, count = table.place(int(np.argmax(bad))), int(bad.sum())
        more = f" and {counted(count - 1, 'other row')}" if count > 1 else ""
        raise DataError(f"{what} in {first}{more}. {way_out}")


def _check_values(
    formula: Formula,
    frame: Frame,
    columns: dict[str, Values],
    used: Array,
    table: Table,
    part: bool,
) -> None:
    for name, values in columns.items():
        if not isinstance(values, Labels):
            what = f"Column {name!r} is infinite"
            _refuse(np.isinf(values) & used, table, what, "Correct it, or leave it empty.")
        elif not values.levels and not part:
            raise DataError(f"Column {name!r} is empty. Leave it out of the formula.")
    for call in formula.calls:
        if call.expr.op == "column":
            continue
        for node in call.expr.walk():
            labels = frame.columns[node.name] if node.op == "is" and not part else None
            if isinstance(labels, Labels) and LevelFinder(labels.levels).find(node.level) == UNSEEN:
                hint = suggestion(node.level, labels.levels)
                raise DataError(f"{call.name}: {node.name!r} has no level {node.level!r}. {hint}")
        given = [~is_missing(frame.columns[name]) for name in call.expr.columns()]
        _refuse(
            reduce(np.logical_and, given, np.isnan(evaluate(call.expr, frame)) & used),
            table,
            f"{call.name} is infinite or undefined",
            "Change the term, as log(x) to log1p(x), or remove those rows.",
        )
