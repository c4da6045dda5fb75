"""Lazy predictions, and evaluation from counts that can be added up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith.arrays import Array
from oddsmith.errors import DataError, counted
from oddsmith.evaluation.predictions import NoRowsError, OneClass, on_table
from oddsmith.evaluation.result import Evaluation, confusion_of, is_training_data
from oddsmith.partitioned.sources import Piece, TableSource
from oddsmith.pipeline.record import Record

STEP, REACH = 0.002, 20  # log-odds are counted in bins this wide, up to this size
_EDGE = round(REACH / STEP)


def lazily(method: Callable[[Any], Any], data: Any) -> Any:
    """One of Model's methods for each partition, as a Dask collection."""
    if not hasattr(data, "map_partitions"):
        raise DataError(
            "To score many files, pass dask.dataframe.read_parquet(...), or score each in turn."
        )
    return data.map_partitions(
        partial(_steady, method), meta=_steady(method, data._meta), enforce_metadata=False
    )


def _steady(method: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
    """With the same types, whether or not this partition has rows that cannot be scored."""
    result = method(frame)
    if isinstance(result, pd.Series):
        return result.convert_dtypes() if result.name == "predicted" else result
    return (
        result.assign(predicted=result["predicted"].convert_dtypes())
        if "predicted" in result
        else result
    )


@dataclass(frozen=True, slots=True, eq=False)
class Tallies:
    """As Predictions, for data too large to hold: (K, 2, bins) weights of misses and hits."""

    counts: Array
    log_loss: float
    brier: float

    def versus(self, c: int) -> OneClass:
        hit, place = np.nonzero(self.counts[c])
        scores = (place - _EDGE + 0.5) * STEP
        return OneClass(scores, expit(scores), hit == 1, self.counts[c][hit, place])


def _tally(record: Record, weights: str | None, piece: Piece, _: Any) -> list[Any] | None:
    n_rows, count = len(piece.raw), record.family.n_classes
    counts = np.zeros((count, 2, 2 * _EDGE))
    try:
        found, _ = on_table(record, piece.table(), weights)
    except NoRowsError:
        return [0, counts, np.zeros((count, count)), 0.0, 0.0, n_rows]
    for c in range(count):
        own = found.versus(c)
        place = np.clip(np.floor(own.scores / STEP), -_EDGE, _EDGE - 1).astype(np.intp) + _EDGE
        counts[c] = np.bincount(place + own.hit * 2 * _EDGE, own.weights, 4 * _EDGE).reshape(2, -1)
    total = found.weights.sum()
    skipped = 0 if record.options.trials else n_rows - len(found.y)
    return [
        0,
        counts,
        confusion_of(record, found),
        total * found.log_loss,
        total * found.brier,
        skipped,
    ]


def evaluate_partitioned(record: Record, data: Any, weights: str | None) -> Evaluation:
    source, options = TableSource(data), record.options
    optional = [
        options.offset,
        options.trials,
        weights or (options.weights and source.empty.has(options.weights) and options.weights),
    ]
    names = [
        *record.outcome.expr.columns(),
        *(v.name for v in record.variables),
        *(n for n in optional if isinstance(n, str)),
    ]
    found = source.partitions(names).total(partial(_tally, record, weights))
    if found is None or not (total := found[2].sum()):
        raise DataError("No row can be evaluated.")
    _, counts, confusion, loss, brier, skipped = found
    notes = [
        f"AUC, average precision, calibration and curves come from log-odds in bins of {STEP}, "
        "so they are approximate. The other figures are exact."
    ]
    notes += [f"Left out {counted(skipped, 'row')} with no outcome, weight or score."] * bool(
        skipped
    )
    tallies = Tallies(counts, loss / total, brier / total)
    result = Evaluation(
        record, tallies, confusion, "test", f"on test data ({total:,.10g} rows)", notes
    )
    if not is_training_data(result):
        return result
    notes.append("These are the rows that the model was fitted to. Hold some files out to test it.")
    return Evaluation(
        record, tallies, confusion, "in-sample", "in-sample, and so optimistic", notes
    )
