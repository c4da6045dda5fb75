"""How a model will do on rows that it has not seen, found by repeating its fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from oddsmith.analysis.evaluation.decisions import Evidence, threshold_for
from oddsmith.analysis.evaluation.predictions import Predictions, predictions_on
from oddsmith.analysis.evaluation.refitting import default_folds, out_of_fold, refit, resample
from oddsmith.analysis.evaluation.result import Confusion, Evaluation, figures
from oddsmith.data.table import Table
from oddsmith.engine.selection.folds import ordered_folds
from oddsmith.engine.selection.tuning import over_folds
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array
from oddsmith.training.train import Trained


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


def cross_validated(
    trained: Trained, count: int | None, by_time: tuple[Table, str] | None = None
) -> Evaluation:
    fitted, dataset = trained.fitted, trained.dataset
    if by_time is None:
        folds = default_folds(trained, count)
        kind = "stratified" if dataset.groups is None else "grouped"
    else:
        times = _column(trained, *by_time, ordered=True)
        count = count or fitted.spec.folds
        folds = ordered_folds(dataset.y, dataset.weights, count, times, sampling=dataset.sampling)
        kind = "time-ordered"
    held_out = out_of_fold(trained, folds, keep_fits=bool(fitted.rule.target))
    found, notes = held_out.predictions, []
    predicted = fitted.rule.decide(found.chance, fitted.outcome.event)
    if fitted.rule.target and (event := fitted.outcome.event) is not None:
        for fold, fit in enumerate(held_out.fits):
            own = np.asarray(found.fold == fold)
            chosen = threshold_for(fitted.rule.target, held_out.evidence_for(fit, ~own), event)
            rule = fitted.rule if chosen is None else replace(fitted.rule, threshold=chosen)
            predicted[own] = rule.decide(found.chance[:, own], event)
        notes.append("Each fold was cut at a threshold chosen on the other folds' rows.")
    if by_time is None and found.weights.sum() < fitted.class_totals.sum() * (1 - 1e-9):
        notes.append("A class that lies wholly in one fold cannot be held out, and is not scored.")
    how = f"out-of-fold, by {len(folds)}-fold {kind} cross-validation"
    confusion = Confusion.of(fitted, found, predicted)
    return Evaluation(fitted, found, confusion, "out-of-fold", how, notes)


def bootstrapped(trained: Trained, count: int) -> Evaluation:
    """Efron's correction: how much better each refit looks on its own sample than on all rows."""
    fitted = trained.fitted

    def optimism(seed: int) -> pd.Series:
        sample = resample(trained.dataset, seed)
        again = replace(refit(trained, sample), rule=fitted.rule)
        own, everyone = (predictions_on(again, rows) for rows in (sample, trained.dataset))
        if fitted.rule.target and (event := fitted.outcome.event) is not None:
            chosen = threshold_for(fitted.rule.target, Evidence(own, own.logs), event)
            if chosen is not None:
                again = replace(again, rule=replace(fitted.rule, threshold=chosen))

        def headline(found: Predictions) -> pd.Series:
            counts = Confusion.of(again, found).weighted
            return pd.Series(figures(again, found, counts, brief=True)[1])

        return headline(own) - headline(everyone)

    found = predictions_on(fitted, trained.dataset)
    how = f"optimism-corrected, by {count:,} bootstrap refits"
    result = Evaluation(fitted, found, Confusion.of(fitted, found), "in-sample", how)
    excess = pd.DataFrame(
        over_folds(optimism, range(count), trained.rows.design, "Bootstrapping")
    ).mean()
    result.metrics = {
        k: v - float(excess[k])
        for k, v in result.metrics.items()
        if k not in ("auc_low", "auc_high")
    }
    result.source = "optimism-corrected"
    return result
