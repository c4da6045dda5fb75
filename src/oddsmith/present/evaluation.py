"""An evaluation, to print, to convert or to plot."""

from typing import Any

import numpy as np
import pandas as pd

from oddsmith.analysis.evaluation import metrics, ranking
from oddsmith.analysis.evaluation.decisions import threshold_table
from oddsmith.analysis.evaluation.predictions import Predictions
from oddsmith.analysis.evaluation.result import AVERAGED, Validation, figures
from oddsmith.analysis.inference import validity
from oddsmith.errors import NotValidError, OptionError
from oddsmith.present.notes import all_worded, worded
from oddsmith.present.text import Grid, Shown, plain
from oddsmith.runtime.arrays import Array

NAMES = {
    "concordance": "Concordance",
    "ranked_probability_score": "Ranked probability score",
    "auc": "ROC AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
    "mcc": "MCC",
    "cost": "Cost per row",
}


def _shown(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"


class Evaluation(Shown):
    """`source` is "test", "out-of-fold", "optimism-corrected" or "in-sample".

    `metrics` holds the headline figures, NaN where undefined. The bootstrap corrects only those:
    its tables and curves are in-sample, as `detail_source` says.

    Figures are weighted, and so is `shares`, each class's part of the whole. Under sampling
    weights, `n`, `confusion` and the column "n" of `per_class` still count real rows.
    """

    def __init__(self, validation: Validation) -> None:
        fitted, found, counts = validation.fitted, validation.found, validation.confusion.real_rows
        self.fitted, self.predictions = fitted, found
        self.source = self.detail_source = validation.how.tag
        self.description = worded(validation.how)
        self.n = float(counts.sum())
        columns, self.metrics = figures(fitted, found, validation.confusion.weighted)
        table = pd.DataFrame(columns)
        if (optimism := validation.optimism) is not None:
            self.detail_source = "in-sample"
            kept = [key for key in self.metrics if key not in ("auc_low", "auc_high")]
            self.metrics = {key: self.metrics[key] - optimism[key] for key in kept}
        shares = table["n"] / table["n"].sum()
        table["n"] = counts.sum(axis=1)
        classes = fitted.outcome.values
        self.confusion = pd.DataFrame(
            counts.astype(int) if (counts % 1 == 0).all() else counts,
            pd.Index(classes, name="actual"),
            pd.Index(classes, name="predicted"),
        )
        self.per_class = table.set_axis(pd.Index(classes, name="class"))
        self.shares = shares.set_axis(self.per_class.index).rename("share")
        weighted = table[AVERAGED].mul(shares, axis=0)[shares > 0].sum(skipna=False)
        self.averages = pd.DataFrame(
            {"macro": table[AVERAGED].mean(skipna=False), "weighted": weighted}
        ).T
        self.notes: list[str] = [
            *all_worded(validation.notes),
            *self._why_undefined(counts, table),
            *self._on_comparisons(table),
        ]
        if fitted.n_sets:
            self.notes.append(
                "Rows are compared only within a set, given how many events it has, and that many "
                "are predicted. The log loss is for each set."
            )
        if found.sampling:
            self.notes.append(
                "The figures are weighted by the sampling weights. The counts are of real rows."
            )

    def _why_undefined(self, counts: Array, table: pd.DataFrame) -> list[str]:
        notes = []
        for c, name in enumerate(self.fitted.outcome.classes):
            if not counts[c].any():
                notes.append(
                    f"No row is {name!r}, so its recall, AUC and calibration are undefined."
                )
            if not counts[:, c].any():
                notes.append(f"No row is predicted {name!r}, so its precision is undefined.")
        if (table["auc"].notna() & table["calibration_slope"].isna()).any():
            notes.append(
                "A calibration slope is undefined where the scores are all equal or never wrong."
            )
        return notes

    def _on_comparisons(self, table: pd.DataFrame) -> list[str]:
        outcome, notes = self.fitted.outcome, []
        found = self.predictions
        fold = found.fold if isinstance(found, Predictions) and found.sets is None else None
        for c in self.fitted.outcome.of_interest:
            name = outcome.classes[c]
            if fold is not None and 0 < table["n"][c] < self.n:
                n_folds = int(fold.max()) + 1
                usable = ranking.comparable(self.predictions.versus(c).hit, fold).max() + 1
                what = "AUC, average precision and the calibration slope compare rows within a fold"
                if usable == 0:
                    notes.append(
                        f"{what}, and no fold has both {name!r} and another class, so they are "
                        "undefined. Use fewer folds, or the bootstrap."
                    )
                elif usable < n_folds:
                    notes.append(
                        f"{what}, so for {name!r} they come from the {usable:,} of {n_folds:,} "
                        "folds that have both it and another class."
                    )
            if not np.isnan(table["auc"][c]) and np.isnan(table["auc_low"][c]):
                notes.append(
                    f"The AUC of {name!r} has no interval, which needs two independent rows or "
                    "groups with that class and two without."
                )
        return notes

    def curves(self) -> pd.DataFrame:
        """The ROC and precision-recall curves, for the event or for each class against the rest.

        Specificity and precision are given as recall falls from 1 to 0. Folds are averaged.
        """
        classes = self.fitted.outcome.classes
        parts = [
            self.predictions.versus(c).ranking().curves().assign(**{"class": classes[c]})
            for c in self.fitted.outcome.of_interest
        ]
        return pd.concat(parts, ignore_index=True)

    def thresholds(self, at: Any = None) -> pd.DataFrame:
        """Counts, rates and any cost at each threshold: by default, at every distinct probability.

        These counts are weighted. Sampling weights are scaled so that they add up to `n`.
        """
        validity.require(self.fitted.kind.why_not("thresholds"))
        if (event := self.fitted.outcome.event) is None:
            raise NotValidError("A threshold is for two classes.")
        try:
            at = None if at is None else np.asarray(at, dtype=np.float64).ravel()
        except (TypeError, ValueError) as error:
            raise OptionError("at must be a probability, or a list of them.") from error
        return threshold_table(self.predictions, event, self.fitted.rule.costs, at)

    def calibration(self) -> pd.DataFrame:
        """Observed against predicted rates in up to ten groups, for the event or for each class."""
        outcome, parts = self.fitted.outcome, []
        for c in self.fitted.outcome.of_interest:
            own = self.predictions.versus(c)
            parts.append(
                metrics.binned(own.probabilities, own.hit, own.weights, units=own.units).assign(
                    **{"class": outcome.classes[c]}
                )
            )
        return pd.concat(parts, ignore_index=True).rename(columns={"x": "predicted"})

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types. An undefined figure is None, and a note says why."""
        outcome = self.fitted.outcome
        by_class = self.per_class.reset_index().assign(**{"class": outcome.classes})
        return plain(
            {
                "source": self.source,
                "description": self.description,
                "n": int(self.n) if self.n.is_integer() else self.n,
                "classes": outcome.classes,
                "event": None if outcome.event is None else outcome.classes[outcome.event],
                "threshold": self.fitted.rule.threshold if self.fitted.has_threshold else None,
                **self.metrics,
                "detail_source": self.detail_source,
                "confusion": self.confusion.to_numpy(),
                "per_class": by_class.to_dict("records"),
                "averages": self.averages.to_dict("index"),
                "calibration": self.calibration().to_dict("records"),
                "notes": self.notes,
            }
        )

    def grids(self) -> list[Grid]:
        outcome, values = self.fitted.outcome, self.metrics
        shown = {key: _shown(values[key]) for key in NAMES if key in values}
        if not np.isnan(values.get("auc_low", np.nan)):
            shown["auc"] += f" (95% interval {values['auc_low']:.3f} to {values['auc_high']:.3f})"
        rows = [[NAMES[key], text] for key, text in shown.items()]
        if outcome.event is None:
            rows.append(["Averaged", "over the classes, each against the rest"])
        elif self.fitted.has_threshold:
            event, threshold = outcome.classes[outcome.event], self.fitted.rule.threshold
            rows.append(["Predicts", f"{event} from a probability of {threshold:.3g}"])
        counts = self.confusion.to_numpy()
        cells = [
            [name, *(f"{n:,.10g}" for n in row)]
            for name, row in zip(outcome.classes, counts, strict=True)
        ]
        keys = [*metrics.RATES, "mcc", "auc"]
        table = pd.concat(
            [
                self.per_class.set_axis(list(outcome.classes)),
                self.averages.rename(index="{} mean".format),
            ]
        )
        by_class = [
            [
                name,
                *("" if i >= len(counts) and key == "mcc" else _shown(row[key]) for key in keys),
            ]
            for i, (name, row) in enumerate(table.iterrows())
        ]
        return [
            Grid([], rows, f"Performance: {self.description}", left=2),
            Grid(
                ["Actual \\ predicted", *outcome.classes],
                cells,
                f"Confusion matrix ({self.detail_source})",
            ),
            Grid(
                ["Class", *(NAMES[key] for key in keys)],
                by_class,
                f"By class ({self.detail_source})",
            ),
        ]
