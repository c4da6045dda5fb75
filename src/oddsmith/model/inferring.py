"""The methods of Model that give intervals, tests and effects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from oddsmith.analysis.inference import contrasts, effects, tests, validity
from oddsmith.analysis.inference.diagnostics import Diagnostics, diagnose
from oddsmith.analysis.inference.refits import Refits
from oddsmith.analysis.inference.wald import coefficient_columns
from oddsmith.data.files import as_table
from oddsmith.errors import OptionError, check_choice, check_column_name, check_flag
from oddsmith.model.base import ModelBase
from oddsmith.present.paper import PaperTable, paper_table
from oddsmith.runtime.arrays import Array

INTERVALS = ("wald", "profile")


class Inferring(ModelBase):
    def _profile(self, interval: str | None, level: float, data: Any) -> Array | None:
        """By default Wald, except for a binary Firth fit."""
        fitted = self._fitted
        if interval is not None:
            check_choice("interval", interval, INTERVALS)
        if interval == "wald" or (interval is None and fitted.profile is None):
            return None
        if fitted.profile is not None and level == 0.95:
            return fitted.profile
        validity.require(validity.why_no_profile(fitted))
        return Refits(self._rows(data, "a profile interval")).profile(level)

    def coefficients(
        self, level: float = 0.95, *, interval: str | None = None, data: Any = None
    ) -> pd.DataFrame:
        """On the log-odds scale: a row for each class and term."""
        profile = self._profile(interval, level, data)
        return pd.DataFrame(coefficient_columns(self._fitted, level, profile))

    def covariance(self) -> pd.DataFrame:
        """Of the coefficients, by (class, term)."""
        fitted = self._fitted
        validity.require(validity.why_no_errors(fitted) or validity.why_not_joint(fitted))
        root = fitted.whole_root()
        root = root.reshape(*fitted.coefficients.shape, -1)[:, fitted.kept].reshape(-1, len(root))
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
        """A row for each class and column, but the intercept and those of curves.

        `per={"weight": 10}` changes a unit. `event` and `reference` choose any two classes, and
        `pairwise` gives every pair. `interval` is "wald" or "profile".
        """
        check_flag("pairwise", pairwise)
        if interval is not None:
            check_choice("interval", interval, INTERVALS)
        pairs = contrasts.class_pairs(self._fitted, event, reference, pairwise)
        baseline = self._fitted.family.baseline
        if interval == "profile" and baseline is not None and any(baseline not in p for p in pairs):
            raise OptionError(
                "Profile intervals are against the fit's own baseline. Fit with reference=."
            )
        profile, rows = self._profile(interval, level, data), None
        if interval == "profile" and (data is not None or self._here):
            rows = self._rows(data, "a profile interval")
        return contrasts.odds_ratios(self._fitted, level, per, pairs, profile, rows)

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
        pairs = contrasts.class_pairs(self._fitted, event, reference)
        return contrasts.odds_ratio(self._fitted, variable, (value, versus), at, pairs, level)

    def term_tests(self, data: Any = None) -> pd.DataFrame:
        """Type II likelihood-ratio tests; Wald tests for a robust or multinomial Firth fit."""
        return tests.term_tests(
            self._fitted, lambda: self._rows(data, "a likelihood-ratio test", summed=True)
        )

    def nonlinearity_tests(self, data: Any = None) -> pd.DataFrame:
        """Each spline or polynomial against a straight line."""
        return tests.nonlinearity_tests(
            self._fitted, lambda: self._rows(data, "a likelihood-ratio test", summed=True)
        )

    def compare(self, other: ModelBase, data: Any = None) -> pd.DataFrame:
        """Test the smaller of two nested models against the larger. Their rows must be the same."""
        if not isinstance(other, ModelBase):
            raise OptionError(f"compare takes another fitted model, not {type(other).__name__}.")
        return tests.compare(self._rows(data, "a comparison"), other._rows(data, "a comparison"))

    def marginal_effects(self, level: float = 0.95, *, data: Any = None) -> pd.DataFrame:
        """The average change in probability per unit, or against the baseline level."""
        return effects.marginal_effects(self._rows(data, "a marginal effect"), level)

    def diagnostics(self, data: Any = None) -> Diagnostics:
        """Variance inflation, leverage, Cook's distance, residuals and events per coefficient."""
        return diagnose(self._rows(data, "a diagnosis"))

    def table(
        self,
        *,
        per: Mapping[str, float] | None = None,
        interval: str | None = None,
        data: Any = None,
    ) -> PaperTable:
        """For a paper: a row for each level, with events/N and crude and adjusted odds ratios."""
        trained = self._rows(data, "the table")
        fitted = replace(self._fitted, profile=self._profile(interval, 0.95, data))
        return paper_table(replace(trained, fitted=fitted), per)

    def predict_interval(self, data: Any, level: float = 0.95) -> pd.DataFrame:
        """p_<class>, low_<class> and high_<class> for each row."""
        scored, index = self._score(data)
        limits = effects.probability_intervals(self._fitted, scored.frame, scored.scores, level)
        parts = self._fitted.family.probabilities(scored.scores), *limits
        columns = {
            f"{kind}_{name}": part[c]
            for c, name in enumerate(self._fitted.outcome.classes)
            for kind, part in zip(("p", "low", "high"), parts, strict=True)
        }
        return pd.DataFrame(columns, index)

    def expected(
        self, data: Any, *, weights: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The share and count of each class in a population: the mean of its probabilities.

        `weights` names a column of the number of people that each row stands for.
        """
        check_column_name("weights", weights)
        return effects.population(self._fitted, as_table(data), weights, level)
