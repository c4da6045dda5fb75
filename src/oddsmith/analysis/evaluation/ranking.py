"""Figures that compare rows with one another. They do so only within a fold.

Each fold is scored by a model of its own, whose intercept is low just where the fold's own rate is
high. Ranking rows of different folds would measure that, and not the predictors.

A fold with weights m of events and n of others counts in proportion to m n / (m + n), as a
stratum does in van Elteren's test. One that lacks either class has nothing to compare.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.analysis.evaluation.units import Units
from oddsmith.runtime.arrays import Array

# Equal rows can differ in their last bits, depending on where they sat in a matrix product.
TIE_DECIMALS = 10
CURVE_STEPS = 200


@dataclass(frozen=True, slots=True, eq=False)
class Ranked:
    """One fold's rows by their distinct scores, from the highest down."""

    rows: Array
    place: Array  # of each row among the distinct scores
    events: Array  # the weight at each distinct score
    others: Array

    @property
    def recall(self) -> Array:
        return np.cumsum(self.events) / self.events.sum()

    @property
    def false_alarms(self) -> Array:
        return np.cumsum(self.others) / self.others.sum()

    @property
    def precision(self) -> Array:
        return np.cumsum(self.events) / np.cumsum(self.events + self.others)


def comparable(is_event: Array, fold: Array | None) -> list[Array]:
    """The rows of each fold that has both classes."""
    if fold is None:
        parts = [np.arange(len(is_event))]
    else:
        order = np.argsort(fold, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(fold[order])) + 1)
    return [rows for rows in parts if 0 < np.count_nonzero(is_event[rows]) < len(rows)]


class Ranking:
    """Of one class against the rest. Ties count one half. NaN where no fold has both classes."""

    def __init__(
        self, scores: Array, is_event: Array, weights: Array, fold: Array | None = None
    ) -> None:
        self.is_event = is_event
        self.weights = weights
        self.folds = []
        for rows in comparable(is_event, fold):
            _, place = np.unique(-scores[rows].round(TIE_DECIMALS), return_inverse=True)
            events = np.bincount(place, weights[rows] * is_event[rows])
            others = np.bincount(place, weights[rows] * ~is_event[rows])
            self.folds.append(Ranked(rows, place, events, others))
        sizes = np.array([1 / (1 / f.events.sum() + 1 / f.others.sum()) for f in self.folds])
        self.shares = sizes / sizes.sum()

    def _mean(self, by_fold: list[float]) -> float:
        return float(self.shares @ by_fold) if by_fold else np.nan

    def average_precision(self) -> float:
        return self._mean([f.events @ f.precision / f.events.sum() for f in self.folds])

    def auc(self, units: Units) -> tuple[float, float, float]:
        """The area under the ROC curve, and its 95% limits.

        A row's placement is the share of the other class, in its fold, against which it is ranked
        rightly. The variance is that of the placements (DeLong, DeLong and Clarke-Pearson 1988),
        summed within clusters if there are any (Obuchowski 1997).
        """
        of_events = [1 - f.false_alarms + f.others / f.others.sum() / 2 for f in self.folds]
        areas = [f.events @ v / f.events.sum() for f, v in zip(self.folds, of_events, strict=True)]
        area = self._mean(areas)
        # How far the area moves for each unit of a row's weight.
        influence = np.zeros(len(self.weights))
        compared = np.zeros(len(self.weights), dtype=bool)
        for f, share, own_area, placements in zip(
            self.folds, self.shares, areas, of_events, strict=True
        ):
            hit = self.is_event[f.rows]
            m, n = f.events.sum(), f.others.sum()
            placement = np.where(hit, placements[f.place], (f.recall - f.events / m / 2)[f.place])
            # A cluster holds both classes, and must count its fold's departure only once.
            part = 1.0 if units.clusters is None else np.where(hit, n, m) / (m + n)
            deviation = placement - own_area + part * (own_area - area)
            influence[f.rows] = share * deviation / np.where(hit, m, n)
            compared[f.rows] = True
        if not self.folds:
            return area, np.nan, np.nan
        units = units.take(compared)
        variance = _variance(
            influence[compared], self.is_event[compared], self.weights[compared], units
        )
        half = units.quantile_95 * np.sqrt(variance)
        return area, float(np.maximum(area - half, 0.0)), float(np.minimum(area + half, 1.0))

    def curves(self) -> pd.DataFrame:
        """Specificity and precision as recall falls in steps from 1 to 0, averaged over the folds.

        The areas under them are the AUC and the average precision.
        """
        recall = np.linspace(1, 0, CURVE_STEPS + 1)
        false_alarms, precision = [], []
        for f in self.folds:
            reached, alarms = np.r_[0, f.recall], np.r_[0, f.false_alarms]
            wanted = np.clip(recall, 1e-12, 1 - 1e-12)
            end = np.searchsorted(reached, wanted)
            # Through a tie, the ROC curve is a straight line.
            way = (wanted - reached[end - 1]) / (reached[end] - reached[end - 1])
            false_alarms.append(alarms[end - 1] + way * (alarms[end] - alarms[end - 1]))
            precision.append(f.precision[end - 1])
        if not self.folds:
            return pd.DataFrame({"recall": recall, "specificity": np.nan, "precision": np.nan})
        table = pd.DataFrame(
            {
                "recall": np.r_[1, recall],
                "specificity": np.r_[0, 1 - self.shares @ np.array(false_alarms)],
            }
        )
        means = self.shares @ np.array(precision)
        return table.assign(precision=np.r_[means[0], means])


def _variance(influence: Array, is_event: Array, weights: Array, units: Units) -> float:
    """Of Σ weight x influence. Each class spends one degree of freedom."""
    classes = is_event, ~is_event
    if units.clusters is None:
        counts = np.array([units.counts @ rows for rows in classes])
        squares = np.array([(units.squares * influence**2) @ rows for rows in classes])
        return float(squares @ (counts / (counts - 1))) if counts.min() > 1 else np.nan
    counts = np.array([units.take(rows).n_clusters for rows in classes])
    if counts.min() < 2:
        return np.nan
    sums = np.array([np.bincount(units.clusters, weights * influence * rows) for rows in classes])
    both = 2 * sums[0] @ sums[1] * units.n_clusters / (units.n_clusters - 1)
    return max(float((sums**2).sum(axis=1) @ (counts / (counts - 1)) + both), 0.0)


def auc(
    scores: Array, is_event: Array, weights: Array, units: Units | None = None
) -> tuple[float, float, float]:
    """The area and its 95% limits, for one model's scores. By default weights are frequencies."""
    return Ranking(scores, is_event, weights).auc(units or Units.of(weights))
