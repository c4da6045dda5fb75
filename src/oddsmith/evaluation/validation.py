"""The ways to find out how a model will do on rows that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import DataError
from oddsmith.evaluation.decisions import threshold_for
from oddsmith.evaluation.predictions import (
    on_table,
    out_of_fold,
    predictions_on,
    refit,
    resample,
)
from oddsmith.evaluation.result import Evaluation, confusion_of, figures
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.training import Trained
from oddsmith.reading.table import Table
from oddsmith.selection.folds import Fold, make_folds, ordered_folds
from oddsmith.selection.tuning import over_folds


def tested(record: Record, table: Table, weights: str | None) -> Evaluation:
    found, notes = on_table(record, table, weights)
    how = f"on test data ({found.weights.sum():,.10g} rows)"
    return Evaluation(
        record, found, confusion_of(record, found), "test", how, [*table.notes, *notes]
    )


def in_sample(trained: Trained) -> Evaluation:
    found = predictions_on(trained.record, trained.dataset)
    how = "in-sample, and so optimistic"
    return Evaluation(trained.record, found, confusion_of(trained.record, found), "in-sample", how)


def _column(trained: Trained, table: Table, name: str, *, ordered: bool) -> Array:
    if ordered and table.kind(name) == "category":
        raise DataError(f"Column {name!r} must hold dates or numbers to put the rows in order.")
    values = table.numbers(name, table.kind(name)) if ordered else table.labels(name).codes
    values = values[trained.dataset.positions]
    if (gaps := np.isnan(values) if ordered else values < 0).any():
        raise DataError(
            f"Column {name!r} is missing in {table.place(trained.dataset.positions[gaps.argmax()])}."
        )
    return values


def grouped(trained: Trained, table: Table, name: str) -> Trained:
    return replace(
        trained,
        dataset=replace(trained.dataset, groups=_column(trained, table, name, ordered=False)),
    )


def default_folds(trained: Trained, count: int | None = None) -> list[Fold]:
    dataset = trained.dataset
    # Not the seed of the folds that chose alpha.
    return make_folds(
        dataset.y, dataset.weights, count or trained.record.options.folds, dataset.groups, seed=1
    )


def cross_validated(
    trained: Trained, count: int | None, by_time: tuple[Table, str] | None = None
) -> Evaluation:
    record, dataset = trained.record, trained.dataset
    if by_time is None:
        folds, kind = (
            default_folds(trained, count),
            "stratified" if dataset.groups is None else "grouped",
        )
    else:
        times = _column(trained, *by_time, ordered=True)
        folds = ordered_folds(dataset.y, dataset.weights, count or record.options.folds, times)
        kind = "time-ordered"
    found = out_of_fold(trained, folds)
    predicted, notes = record.rule.decide(found.chance, record.outcome.event), []
    if record.rule.target and (event := record.outcome.event) is not None:
        for fold in range(len(folds)):
            own = found.fold == fold
            chosen = threshold_for(record.rule.target, found.take(~own), event)
            rule = record.rule if chosen is None else replace(record.rule, threshold=chosen)
            predicted[own] = rule.decide(found.chance[:, own], event)
        notes.append("Each fold was cut at a threshold chosen on the other folds' predictions.")
    if by_time is None and found.weights.sum() < record.n * (1 - 1e-9):
        notes.append("A class that lies wholly in one fold cannot be held out, and is not scored.")
    how = f"out-of-fold, by {len(folds)}-fold {kind} cross-validation"
    return Evaluation(
        record, found, confusion_of(record, found, predicted), "out-of-fold", how, notes
    )


def bootstrapped(trained: Trained, count: int) -> Evaluation:
    """Efron's correction: how much better each refit looks on its own sample than on all rows."""
    record, result = trained.record, in_sample(trained)

    def optimism(seed: int) -> pd.Series:
        sample = resample(trained.dataset, seed)
        again = replace(refit(trained, sample), rule=record.rule)
        own, everyone = (predictions_on(again, rows) for rows in (sample, trained.dataset))
        if record.rule.target and (event := record.outcome.event) is not None:
            chosen = threshold_for(record.rule.target, own, event)
            again = (
                again
                if chosen is None
                else replace(again, rule=replace(record.rule, threshold=chosen))
            )
        inside, outside = (
            figures(again, f, confusion_of(again, f), brief=True)[1] for f in (own, everyone)
        )
        return pd.Series(inside) - pd.Series(outside)

    excess = pd.DataFrame(
        over_folds(optimism, range(count), trained.rows.design, "Bootstrapping")
    ).mean()
    result.metrics = {
        k: v - float(excess[k])
        for k, v in result.metrics.items()
        if k not in ("auc_low", "auc_high")
    }
    result.source, result.description = (
        "optimism-corrected",
        f"optimism-corrected, by {count:,} bootstrap refits",
    )
    return result
