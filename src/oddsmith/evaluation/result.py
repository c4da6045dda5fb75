"""An evaluation, to print, to convert or to plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import NotValidError
from oddsmith.evaluation import metrics
from oddsmith.evaluation.decisions import threshold_table
from oddsmith.evaluation.predictions import Judged, Predictions
from oddsmith.output.text import Grid, Shown, plain
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.training import SAME_ROWS

NAMES = {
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
_AVERAGED = [*metrics.RATES, "auc", "average_precision"]


def confusion_of(record: Record, found: Predictions, predicted: Array | None = None) -> Array:
    predicted = (
        record.rule.decide(found.chance, record.outcome.event) if predicted is None else predicted
    )
    return metrics.confusion(found.y, predicted, found.weights, record.family.n_classes)


def is_training_data(result: "Evaluation") -> bool:
    record = result.record
    same_counts = np.allclose(result.per_class["n"], record.class_totals, rtol=1e-12)
    return same_counts and bool(
        np.isclose(
            result.n * result.metrics["log_loss"], -record.training_log_score, rtol=SAME_ROWS
        )
    )


def figures(
    record: Record, found: Judged, counts: Array, *, brief: bool = False
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The table by class, and the headline figures.

    For two classes those are the event's. For more they are means over the classes.
    """
    event = record.outcome.event
    table = pd.DataFrame(metrics.per_class(found, counts, event if brief else None))
    own = table[_AVERAGED].mean(skipna=False) if event is None else table.iloc[event].drop("n")
    headline = own.to_dict() | metrics.overall(found, counts, record.rule.costs)
    return table, {key: float(value) for key, value in headline.items()}


def _shown(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"


class Evaluation(Shown):
    """`source` is "test", "out-of-fold", "optimism-corrected" or "in-sample".

    `metrics` holds the headline figures, NaN where undefined. The bootstrap corrects only those:
    its tables and curves are in-sample, as `detail_source` says.
    """

    def __init__(
        self,
        record: Record,
        found: Judged,
        counts: Array,
        source: str,
        how: str,
        notes: Sequence[str] = (),
    ) -> None:
        self.record, self.predictions = record, found
        self.source = self.detail_source = source
        self.description, self.n = how, float(counts.sum())
        table, self.metrics = figures(record, found, counts)
        classes = record.outcome.values
        self.confusion = pd.DataFrame(
            counts.astype(int) if (counts % 1 == 0).all() else counts,
            pd.Index(classes, name="actual"),
            pd.Index(classes, name="predicted"),
        )
        self.per_class = table.set_axis(pd.Index(classes, name="class"))
        present = table[table["n"] > 0]
        weighted = present[_AVERAGED].mul(present["n"], axis=0).sum(skipna=False) / self.n
        self.averages = pd.DataFrame(
            {"macro": table[_AVERAGED].mean(skipna=False), "weighted": weighted}
        ).T
        self.notes = [*notes, *self._why_undefined(counts, table)]

    def _why_undefined(self, counts: Array, table: pd.DataFrame) -> list[str]:
        notes = []
        for c, name in enumerate(self.record.outcome.classes):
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

    def thresholds(self, at: Any = None) -> pd.DataFrame:
        """Counts, rates and any cost at each threshold: by default, at every distinct probability."""
        if (event := self.record.outcome.event) is None:
            raise NotValidError("A threshold is for two classes.")
        at = None if at is None else np.atleast_1d(np.asarray(at, dtype=np.float64))
        return threshold_table(self.predictions, event, self.record.rule.costs, at)

    def calibration(self) -> pd.DataFrame:
        """Observed against predicted rates in up to ten groups, for the event or for each class."""
        outcome, parts = self.record.outcome, []
        for c in range(len(outcome.classes)) if outcome.event is None else [outcome.event]:
            own = self.predictions.versus(c)
            parts.append(
                metrics.binned(own.chance, own.hit, own.weights).assign(
                    **{"class": outcome.classes[c]}
                )
            )
        return pd.concat(parts, ignore_index=True).rename(columns={"x": "predicted"})

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types. An undefined figure is None, and a note says why."""
        outcome = self.record.outcome
        binary = outcome.event is not None
        by_class = self.per_class.reset_index().assign(**{"class": outcome.classes})
        return plain(
            {
                "source": self.source,
                "description": self.description,
                "n": int(self.n) if self.n.is_integer() else self.n,
                "classes": outcome.classes,
                "event": None if outcome.event is None else outcome.classes[outcome.event],
                "threshold": self.record.rule.threshold if binary else None,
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
        outcome, values = self.record.outcome, self.metrics
        rows = [[name, _shown(values[key])] for key, name in NAMES.items() if key in values]
        if not np.isnan(values.get("auc_low", np.nan)):
            rows[0][1] += f" (95% interval {values['auc_low']:.3f} to {values['auc_high']:.3f})"
        if outcome.event is None:
            rows.append(["Averaged", "over the classes, each against the rest"])
        else:
            event, threshold = outcome.classes[outcome.event], self.record.rule.threshold
            rows.append(["Predicts", f"{event} from a probability of {threshold:.3g}"])
        counts = self.confusion.to_numpy()
        cells = [
            [name, *(f"{n:,.10g}" for n in row)]
            for name, row in zip(outcome.classes, counts, strict=True)
        ]
        shown = [*metrics.RATES, "mcc", "auc"]
        table = pd.concat(
            [
                self.per_class.set_axis(list(outcome.classes)),
                self.averages.rename(index="{} mean".format),
            ]
        )
        by_class = [
            [
                name,
                *("" if i >= len(counts) and key == "mcc" else _shown(row[key]) for key in shown),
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
                ["Class", *(NAMES[key] for key in shown)],
                by_class,
                f"By class ({self.detail_source})",
            ),
        ]
