"""Probabilities beside the true classes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oddsmith.analysis.evaluation.ranking import Ranking
from oddsmith.analysis.evaluation.units import Units
from oddsmith.runtime.arrays import Array, RowIndex
from oddsmith.training.dataset import Dataset
from oddsmith.training.fitted import Fitted
from oddsmith.training.scoring import raw_scores


@dataclass(frozen=True, slots=True, eq=False)
class OneClass:
    """One class against the rest."""

    scores: Array  # log-odds
    probabilities: Array
    hit: Array
    weights: Array
    units: Units
    fold: Array | None = None  # which fit made each, if there were several

    def ranking(self) -> Ranking:
        return Ranking(self.scores, self.hit, self.weights, self.fold)


class Judged(Protocol):
    """What the figures of an evaluation need, beside the confusion matrix."""

    @property
    def sampling(self) -> bool:
        """Whether the weights are sampling weights, scaled to a mean of 1 a real row."""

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
    units: Units
    sampling: bool = False
    fold: Array | None = None  # which fit made each, if there were several

    @property
    def probabilities(self) -> Array:
        return np.exp(self.logs)

    @property
    def log_loss(self) -> float:
        return -float(np.average(self.logs[self.y, np.arange(len(self.y))], weights=self.weights))

    @property
    def brier(self) -> float:
        """For two classes, of the event alone; for more, summed over the classes."""
        probabilities = self.probabilities
        squares = (
            (probabilities**2).sum(axis=0) - 2 * probabilities[self.y, np.arange(len(self.y))] + 1
        )
        return float(np.average(squares, weights=self.weights)) / (
            2 if len(probabilities) == 2 else 1
        )

    def versus(self, c: int) -> OneClass:
        scores = self.logs[c] - np.logaddexp.reduce(np.delete(self.logs, c, axis=0))
        probabilities = np.exp(self.logs[c])
        return OneClass(scores, probabilities, self.y == c, self.weights, self.units, self.fold)

    def take(self, rows: RowIndex) -> "Predictions":
        return Predictions(
            self.logs[:, rows],
            self.y[rows],
            self.weights[rows],
            self.units.take(rows),
            self.sampling,
            None if self.fold is None else self.fold[rows],
        )


def coarsest(*groupings: Array | None) -> Array | None:
    """Of the ways in which rows belong together, the one with the fewest groups."""
    given = [codes for codes in groupings if codes is not None]
    return min(given, key=lambda codes: np.count_nonzero(np.bincount(codes)), default=None)


def units_of(dataset: Dataset) -> Units:
    weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
    clusters = coarsest(dataset.groups, dataset.clusters)
    if dataset.sampling:
        if clusters is None and dataset.trials is not None:
            clusters = dataset.positions  # a row was sampled with all its trials
        return Units.of_sample(weights, dataset.counts, clusters)
    return Units.of(weights, clusters)


def log_probabilities(fitted: Fitted, dataset: Dataset) -> Array:
    """(K, n). A level that the record has not seen gets the average effect."""
    scores = raw_scores(fitted, fitted.recipe.prepare(dataset.frame))
    return fitted.kind.log_probabilities(scores)


def predictions_on(fitted: Fitted, dataset: Dataset) -> Predictions:
    weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
    logs = log_probabilities(fitted, dataset)
    return Predictions(logs, dataset.y, weights, units_of(dataset), dataset.sampling)
