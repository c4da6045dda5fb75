"""A fitted model. Its methods only hand work to the layers below."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import OptionError, check_choice, warn
from oddsmith.inference import contrasts, effects, tests, validity
from oddsmith.inference.diagnostics import Diagnostics, diagnose
from oddsmith.inference.paper import PaperTable, paper_table
from oddsmith.inference.refits import Refits
from oddsmith.inference.wald import coefficient_columns
from oddsmith.model import storage
from oddsmith.model.full import compute as compute_full
from oddsmith.model.summary import Summary
from oddsmith.output.files import PathLike
from oddsmith.pipeline import paths
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.scoring import Scored, decide, read_frame, score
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

    def summary(self, full: bool = False, *, data: Any = None) -> Summary:
        """`full` adds profile limits, term tests, marginal effects and in-sample metrics."""
        if not full and data is None:
            return Summary(self._record, self._trained)
        trained = self._rows(data, "the full summary")
        return Summary(self._record, trained, compute_full(trained) if full else None)

    def _profile(self, interval: str | None, level: float, data: Any) -> Array | None:
        """By default Wald, except for a binary Firth fit."""
        record = self._record
        if interval is not None:
            check_choice("interval", interval, ("wald", "profile"))
        if interval == "wald" or (interval is None and record.profile is None):
            return None
        if record.profile is not None and level == 0.95:
            return record.profile
        validity.require(validity.why_no_profile(record))
        return Refits(self._rows(data, "a profile interval")).profile(level)

    def coefficients(
        self, level: float = 0.95, *, interval: str | None = None, data: Any = None
    ) -> pd.DataFrame:
        """On the log-odds scale: a row for each class and term."""
        profile = self._profile(interval, level, data)
        return pd.DataFrame(coefficient_columns(self._record, level, profile))

    def covariance(self) -> pd.DataFrame:
        """Of the coefficients, by (class, term)."""
        record = self._record
        validity.require(validity.why_no_errors(record) or validity.why_not_joint(record))
        root = record.whole_root()
        root = root.reshape(*record.coefficients.shape, -1)[:, record.kept].reshape(-1, len(root))
        names = pd.MultiIndex.from_frame(self.coefficients(interval="wald")[["class", "term"]])
        return pd.DataFrame(root @ root.T, names, names)

    def odds_ratios(
        self,
        level: float = 0.95,
        *,
        per: Mapping[str, float] | None = None,
        event: object = None,
        reference: object = None,
        pairwise: bool = False,
        interval: str | None = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """A row for each class and term but the intercept. A penalised fit has no intervals.

        `per={"weight": 10}` changes a unit. `event` and `reference` choose any two classes, and
        `pairwise` gives every pair. `interval` is "wald" or "profile".
        """
        pairs = contrasts.class_pairs(self._record, event, reference, pairwise)
        baseline = self._record.family.baseline
        if interval == "profile" and baseline is not None and any(baseline not in p for p in pairs):
            raise OptionError(
                "Profile intervals are against the fit's own baseline. Fit with reference=."
            )
        return contrasts.odds_ratios(
            self._record, level, per, pairs, self._profile(interval, level, data)
        )

    def odds_ratio(
        self,
        variable: str,
        value: Any,
        versus: Any,
        *,
        at: Mapping[str, Any] | None = None,
        event: object = None,
        reference: object = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Between two values or levels, through splines and interactions, with a Wald interval.

        `at` fixes the variables that it interacts with. Any left open is held at its median or,
        if it is a category, gets a row for each level.
        """
        pairs = contrasts.class_pairs(self._record, event, reference)
        return contrasts.odds_ratio(self._record, variable, (value, versus), at or {}, pairs, level)

    def term_tests(self, data: Any = None) -> pd.DataFrame:
        """Type II likelihood-ratio tests; Wald tests for a robust or multinomial Firth fit."""
        return tests.term_tests(self._record, lambda: self._rows(data, "a likelihood-ratio test"))

    def nonlinearity_tests(self, data: Any = None) -> pd.DataFrame:
        """Each spline or polynomial against a straight line."""
        return tests.nonlinearity_tests(
            self._record, lambda: self._rows(data, "a likelihood-ratio test")
        )

    def compare(self, other: "Model", data: Any = None) -> pd.DataFrame:
        """Test the smaller of two nested models against the larger. Their rows must be the same."""
        return tests.compare(self._rows(data, "a comparison"), other._rows(data, "a comparison"))

    def marginal_effects(self, level: float = 0.95, *, data: Any = None) -> pd.DataFrame:
        """The average change in probability per unit, or against the baseline level."""
        return effects.marginal_effects(self._rows(data, "a marginal effect"), level)

    def diagnostics(self, data: Any = None) -> Diagnostics:
        """Variance inflation, leverage, Cook's distance, residuals and events per coefficient."""
        return diagnose(self._rows(data, "a diagnosis"))

    def table(self, *, per: Mapping[str, float] | None = None, data: Any = None) -> PaperTable:
        """For a paper: a row for each level, with events/N and crude and adjusted odds ratios."""
        return paper_table(self._rows(data, "the table"), per or {})

    def predict_interval(self, data: Any, level: float = 0.95) -> pd.DataFrame:
        """p_<class>, low_<class> and high_<class> for each row."""
        scored, index = self._score(data)
        limits = effects.probability_intervals(self._record, scored.frame, scored.scores, level)
        parts = self._record.family.probabilities(scored.scores), *limits
        columns = {
            f"{kind}_{name}": part[c]
            for c, name in enumerate(self._record.outcome.classes)
            for kind, part in zip(("p", "low", "high"), parts, strict=True)
        }
        return pd.DataFrame(columns, index)

    def expected(
        self, data: Any, *, weights: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The share and count of each class in a population: the mean of its probabilities.

        `weights` names a column of the number of people that each row stands for.
        """
        return effects.population(self._record, as_table(data), weights, level)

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
        chosen = decide(self._record, self._record.family.probabilities(scored.scores))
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
