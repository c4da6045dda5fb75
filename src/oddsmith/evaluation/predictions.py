"""Probabilities beside the true classes: from new rows, from folds, or from the fit's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from oddsmith.arrays import Array, RowIndex
from oddsmith.errors import DataError, counted, listing
from oddsmith.pipeline.dataset import Dataset, read_outcomes
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.scoring import raw_scores, read_frame, score
from oddsmith.pipeline.training import Trained, train
from oddsmith.reading.table import Table
from oddsmith.reading.values import UNSEEN
from oddsmith.selection.folds import Fold, Share, are_counts
from oddsmith.selection.tuning import over_folds
from oddsmith.tables.calls import Call


class NoRowsError(DataError):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class OneClass:
    """One class against the rest."""

    scores: Array  # log-odds
    chance: Array
    hit: Array
    weights: Array


class Judged(Protocol):
    """What the figures of an evaluation need, beside the confusion matrix."""

    @property
    def log_loss(self) -> float: ...

    @property
    def brier(self) -> float: ...

    def versus(self, c: int) -> OneClass: ...


@dataclass(frozen=True, slots=True, eq=False)
class Predictions:
    logs: Array  # (K, n) log-probabilities
    y: Array
    weights: Array
    fold: Array  # which fit made each

    @property
    def chance(self) -> Array:
        return np.exp(self.logs)

    @property
    def log_loss(self) -> float:
        return -float(np.average(self.logs[self.y, np.arange(len(self.y))], weights=self.weights))

    @property
    def brier(self) -> float:
        """For two classes, of the event alone; for more, summed over the classes."""
        chance = self.chance
        squares = (chance**2).sum(axis=0) - 2 * chance[self.y, np.arange(len(self.y))] + 1
        return float(np.average(squares, weights=self.weights)) / (2 if len(chance) == 2 else 1)

    def versus(self, c: int) -> OneClass:
        scores = self.logs[c] - np.logaddexp.reduce(np.delete(self.logs, c, axis=0))
        return OneClass(scores, np.exp(self.logs[c]), self.y == c, self.weights)

    def take(self, rows: RowIndex) -> "Predictions":
        return Predictions(self.logs[:, rows], self.y[rows], self.weights[rows], self.fold[rows])


def predictions_on(record: Record, dataset: Dataset) -> Predictions:
    """A level that the record has not seen gets the average effect."""
    scores = raw_scores(record, record.recipe.prepare(dataset.frame), dataset.offset)
    weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
    return Predictions(record.family.log_probabilities(scores), dataset.y, weights, 0 * weights)


def refit(trained: Trained, dataset: Dataset) -> Record:
    """The whole fit again: imputation, knots, vocabulary and penalty."""
    options = replace(trained.record.options, cov=None, cluster=None)
    # A part of the rows may be separated where the whole is not.
    options = replace(options, method="auto") if options.method == "ml" else options
    return train(dataset, options).record


def out_of_fold(trained: Trained, folds: list[Fold]) -> Predictions:
    dataset = trained.dataset

    def held_out(fold: Fold) -> Predictions:
        return predictions_on(refit(trained, dataset.share(fold[0])), dataset.share(fold[1]))

    parts = over_folds(held_out, folds, trained.rows.design, "Cross-validating")
    logs, y, weights = (
        np.concatenate([getattr(p, name) for p in parts], -1) for name in ("logs", "y", "weights")
    )
    return Predictions(
        logs, y, weights, np.repeat(np.arange(len(parts)), [len(p.y) for p in parts])
    )


def resample(dataset: Dataset, seed: int) -> Dataset:
    """Draw rows, or whole groups, with replacement, until every class is there."""
    whole = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
    counts = are_counts(dataset.weights) and dataset.groups is None
    units = (
        np.arange(len(whole))
        if dataset.groups is None
        else np.unique(dataset.groups, return_inverse=True)[1]
    )
    for rng in _generators(seed):
        if counts:
            amounts = rng.multinomial(int(whole.sum()), whole / whole.sum()) * 1.0
        else:
            size = units.max() + 1
            amounts = whole * np.bincount(rng.integers(size, size=size), minlength=size)[units]
        if np.bincount(dataset.y, amounts).all():
            # Copies of one row must not meet on both sides of an inner fold.
            return replace(dataset, groups=None if counts else units).share(Share.of(amounts, True))
    raise DataError("Some class is too rare to resample. Use cross-validation.")


def _generators(seed: int) -> Iterator[np.random.Generator]:
    return (np.random.default_rng([seed, attempt]) for attempt in range(100))


def on_table(
    record: Record, table: Table, weights_name: str | None
) -> tuple[Predictions, list[str]]:
    """Also returns notes on the rows that could not be used."""
    outcome, notes = record.outcome, []
    if (
        weights_name is None
        and (weights_name := record.options.weights)
        and not table.has(weights_name)
    ):
        notes.append(f"There is no column {weights_name!r}, so these rows are not weighted.")
        weights_name = None
    call = Call(outcome.name, outcome.expr, outcome.name)
    labels, _, weights, source = read_outcomes(call, table, weights_name, record.options.trials)
    scored = score(record, *read_frame(record, table))
    y, failed = labels.codes_in(outcome.classes), scored.failed[source]
    weights = np.ones(len(y)) if weights is None else weights
    if (strange := (y == UNSEEN) & (weights != 0)).any():
        raise DataError(
            f"{outcome.name!r} has {listing(labels[strange].used().levels)}, first in "
            f"{table.place(np.arange(table.n_rows)[source][strange.argmax()])}, but the model knows "
            f"only {listing(outcome.classes, 12)}. Correct or remove those rows."
        )
    if (unknown := ((y < 0) & (weights != 0)) | np.isnan(weights)).any():
        notes.append(f"Left out {counted(int(unknown.sum()), 'row')} with no outcome or no weight.")
    if (lost := failed & (weights > 0) & ~unknown).any():
        first = scored.notes[source][lost][0]
        notes.append(
            f"Left out {counted(int(lost.sum()), 'row')} that cannot be scored. The first: {first}."
        )
    used = (weights > 0) & ~unknown & ~failed
    if not used.any():
        raise NoRowsError(" ".join(["No row can be evaluated.", *notes]))
    logs = record.family.log_probabilities(scored.scores[:, source][:, used])
    return Predictions(logs, y[used], weights[used], np.zeros(logs.shape[1])), notes
