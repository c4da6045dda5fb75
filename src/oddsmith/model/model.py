"""A fitted model. Its methods only hand work to the layers below."""

from typing import Any

import numpy as np
import pandas as pd

from oddsmith.errors import OptionError, warn
from oddsmith.inference.wald import coefficient_columns
from oddsmith.model import storage
from oddsmith.model.summary import Summary
from oddsmith.output.files import PathLike
from oddsmith.pipeline import paths
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.scoring import Scored, read_frame, score
from oddsmith.pipeline.training import Trained, reattach
from oddsmith.tables.table import as_table


class Model:
    """Made by `oddsmith.fit` or `oddsmith.load`."""

    def __init__(self, record: Record, trained: Trained | None = None) -> None:
        self._record, self._trained = record, trained

    @property
    def formula(self) -> str:
        return self._record.formula

    @property
    def classes(self) -> list[Any]:
        """The sorted classes, in the type that the data had."""
        return self._record.outcome.values

    @property
    def event(self) -> Any:
        """The class whose odds are modelled; None for more than two classes."""
        event = self._record.outcome.event
        return None if event is None else self.classes[event]

    @property
    def method(self) -> str:
        return self._record.method

    @property
    def converged(self) -> bool:
        return self._record.converged

    @property
    def aliased(self) -> list[str]:
        """The columns that were left out as redundant."""
        return [self._record.encoding.names[j] for j in self._record.aliased]

    @property
    def notes(self) -> list[str]:
        return list(self._record.notes)

    @property
    def alpha(self) -> float:
        """The strength of the penalty, as given or chosen; 0 for none."""
        return self._record.alpha

    @property
    def loss_history(self) -> list[float]:
        """The objective per row: at the solver's start, then after each iteration or epoch."""
        return list(self._record.history)

    def _rows(self, data: Any, purpose: str) -> Trained:
        """The rows of the fit: those in memory or, for a loaded model, those given again."""
        if data is not None:
            return reattach(self._record, as_table(data))
        if self._trained is None:
            raise OptionError(
                f"A saved model holds no rows, and {purpose} needs them. Pass data=, the table "
                "that it was fitted to."
            )
        return self._trained

    def cv_curve(self) -> pd.DataFrame:
        """The cross-validated log loss at each alpha, with the two choices marked."""
        return paths.curve_table(self._record)

    def path(self, data: Any = None) -> pd.DataFrame:
        """The coefficients down the automatic grid: a row for each alpha."""
        return paths.path_table(self._rows(data, "the path"))

    def summary(self, full: bool = False) -> Summary:
        return Summary(self._record, self._trained)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """On the log-odds scale: a row for each class and term."""
        return pd.DataFrame(coefficient_columns(self._record, level))

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each class and term but the intercept. A penalised fit has no intervals."""
        table = self.coefficients(level)
        if self._record.encoding.intercept:
            table = table[table.index % len(self._record.kept) > 0].reset_index(drop=True)
        logs = {"estimate": "odds_ratio", "wald_low": "low", "wald_high": "high"}
        with np.errstate(over="ignore"):
            ratios = np.exp(table.filter(list(logs))).rename(columns=logs)
        return pd.concat(
            [table[["class", "term", "label"]], ratios, table.filter(["p_value"])], axis=1
        )

    def _score(self, data: Any) -> tuple[Scored, pd.Index]:
        table = as_table(data)
        scored = score(self._record, *read_frame(self._record, table))
        if message := scored.warning():
            warn(message)
        return scored, table.index

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """A row for each input row and a column for each class. NaN where a row cannot be scored."""
        scored, index = self._score(data)
        return pd.DataFrame(self._record.family.probabilities(scored.scores).T, index, self.classes)

    def predict(self, data: Any) -> pd.Series:
        """The class of each row. Missing where a row cannot be scored."""
        scored, index = self._score(data)
        return self._predicted(scored, index)

    def _predicted(self, scored: Scored, index: pd.Index) -> pd.Series:
        record = self._record
        chance = record.family.probabilities(scored.scores)
        event = record.outcome.event
        chosen = (
            chance.argmax(axis=0)
            if event is None
            else np.where(chance[event] >= 0.5, event, 1 - event)
        )
        result = pd.Series(pd.Index(self.classes).take(chosen), index, name="predicted")
        return result.convert_dtypes().mask(scored.failed) if scored.failed.any() else result

    def decision_function(self, data: Any) -> pd.Series | pd.DataFrame:
        """The log-odds of the event or, for more classes, each class's score."""
        scored, index = self._score(data)
        if self._record.outcome.event is not None:
            return pd.Series(scored.scores[0], index, name="log_odds")
        scores = np.where(scored.failed, np.nan, self._record.family.class_scores(scored.scores))
        return pd.DataFrame(scores.T, index, self.classes)

    def score_rows(self, data: Any) -> pd.DataFrame:
        """p_<class>, predicted and note for each row. The note says why a row was not scored."""
        scored, index = self._score(data)
        names = [f"p_{name}" for name in self._record.outcome.classes]
        result = pd.DataFrame(self._record.family.probabilities(scored.scores).T, index, names)
        return result.assign(predicted=self._predicted(scored, index).array, note=scored.notes)

    def save(self, path: PathLike) -> None:
        """Write JSON, atomically. The file holds no rows."""
        storage.write(self._record, path)

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
