"""The first pass: a bounded sample that also shows every class, level, gap and extreme."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import DataError
from oddsmith.partitioned.engine import Partitions
from oddsmith.partitioned.sources import Piece
from oddsmith.pipeline.dataset import Dataset, read_dataset
from oddsmith.pipeline.options import Options
from oddsmith.reading.values import Labels
from oddsmith.tables.expressions import evaluate
from oddsmith.tables.formula import Formula

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 4_000_000
MAX_LEVELS = 200_000


def sample_size(width: int) -> int:
    return min(SAMPLE_ROWS, max(2000, SAMPLE_CELLS // max(width, 1)))


def lowest(keys: Array, count: int) -> Array:
    """Rows with the lowest random keys are a uniform sample, and so is the merger of two such."""
    found = np.flatnonzero(keys < np.inf)
    return (
        found
        if len(found) <= count
        else np.sort(found[np.argpartition(keys[found], count)[:count]])
    )


def keys_for(place: tuple[int, int], count: int, wanted: int, n_rows: float) -> Array:
    """Where the number of all rows is known, keys with no hope of the sample are made infinite."""
    rng, share = np.random.default_rng(place), min(1.0, wanted / n_rows) if n_rows > 0 else 1.0
    hopeful = rng.choice(count, rng.binomial(count, share), replace=False)
    keys = np.full(count, np.inf)
    keys[hopeful] = rng.random(len(hopeful))
    return keys


@dataclass(frozen=True, slots=True, eq=False)
class Survey:
    rows: pd.DataFrame  # the sample, and the witnesses
    keys: Array
    n_rows: int  # that can be used
    n_dropped: int
    gaps: Counter[str]
    lost: Counter[str]  # the weight of each class among the dropped rows

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.n_rows


def _first_of_each(codes: Array) -> Array:
    first = np.full(codes.max() + 2, -1)
    first[codes[::-1] + 1] = np.arange(len(codes))[::-1]
    return first[first >= 0]


def _witnesses(dataset: Dataset) -> Array:
    found, frame = [_first_of_each(dataset.y.astype(np.intp))], dataset.frame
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
        elif len(values.levels) > MAX_LEVELS:
            raise DataError(
                f"A column has over {MAX_LEVELS:,} levels. Leave identifiers out of the formula."
            )
        else:
            found.append(_first_of_each(values.codes))
    return dataset.positions[np.concatenate(found)]


def _thinned(
    formula: Formula, options: Options, piece: Piece, keys: Array
) -> tuple[Dataset, pd.DataFrame, Array]:
    dataset = read_dataset(formula, piece.table(), options, part=True)
    usable = dataset.positions[np.diff(dataset.positions, prepend=-1) > 0]
    chosen = usable[lowest(keys[usable], sample_size(piece.raw.shape[1]))]
    chosen = np.union1d(chosen, _witnesses(dataset)) if len(usable) else chosen
    return dataset, piece.take(chosen), keys[chosen]


def _look(
    formula: Formula, options: Options, n_rows: float, piece: Piece, place: tuple[int, int]
) -> Survey | None:
    if len(piece.raw) == 0:
        return None
    keys = keys_for(place, len(piece.raw), sample_size(piece.raw.shape[1]), n_rows)
    dataset, rows, keys = _thinned(formula, options, piece, keys)
    return Survey(
        rows,
        keys,
        dataset.n_rows,
        dataset.dropped.rows,
        Counter(dataset.dropped.columns),
        Counter(dataset.lost),
    )


def _merge(formula: Formula, options: Options, a: Survey, b: Survey) -> Survey:
    rows = pd.concat(
        [part.rows for part in (a, b) if len(part.rows)] or [a.rows], ignore_index=True
    )
    keys = np.concatenate([a.keys, b.keys])
    if len(rows) > 1.5 * sample_size(rows.shape[1]):
        _, rows, keys = _thinned(formula, options, Piece(rows, "the sample"), keys)
    return Survey(
        rows, keys, a.n_rows + b.n_rows, a.n_dropped + b.n_dropped, a.gaps + b.gaps, a.lost + b.lost
    )


def survey(partitions: Partitions, formula: Formula, options: Options) -> Survey:
    found = partitions.total(
        partial(_look, formula, options, partitions.n_rows), partial(_merge, formula, options)
    )
    if found is None or found.n_rows == 0:
        raise DataError(
            "No row can be used: there are none, or each has a missing value or zero weight."
        )
    return found
