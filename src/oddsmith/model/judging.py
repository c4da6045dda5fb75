"""The methods of Model that evaluate it, set its decision rule, and report."""

import os
from dataclasses import replace
from typing import Any, Self

from oddsmith.analysis.evaluation import recognition, testing, validation
from oddsmith.analysis.evaluation.decisions import Evidence, make_rule
from oddsmith.analysis.evaluation.refitting import default_folds, out_of_fold
from oddsmith.analysis.evaluation.result import Confusion, Evaluation
from oddsmith.analysis.inference import work
from oddsmith.data.files import as_table
from oddsmith.data.partitioned import is_partitioned
from oddsmith.data.table import Table
from oddsmith.errors import (
    DataError,
    OddsmithError,
    OptionError,
    check_choice,
    check_column_name,
    check_number,
    needing,
)
from oddsmith.model.base import ModelBase
from oddsmith.present.summary import Summary
from oddsmith.runtime.files import PathLike, write_text
from oddsmith.training.train import Trained, reattach
from oddsmith.training.weights import WEIGHT_TYPES

ROUTINE_VALIDATION = 8 * work.SECOND  # what a report spends on folds before it makes do with two


class Judging(ModelBase):
    @property
    def threshold(self) -> float | None:
        """`predict` gives the event where its probability is at least this. None for more classes."""
        return None if self._fitted.outcome.event is None else self._fitted.rule.threshold

    def with_rule(self, threshold: Any = None, costs: Any = None, *, data: Any = None) -> Self:
        """The same model with another decision rule. The arguments are those of `fit`."""

        def evidence() -> Evidence:
            trained = self._rows(data, "a target threshold")
            return out_of_fold(trained, default_folds(trained)).evidence_for(self._fitted)

        fitted = replace(self._fitted, rule=make_rule(threshold, costs, self._fitted, evidence))
        return type(self)(
            fitted, self._trained and replace(self._trained, fitted=fitted), self._table
        )

    def evaluate(
        self,
        data: Any = None,
        *,
        weights: str | None = None,
        weight_type: str | None = None,
        folds: int | None = None,
        groups: str | None = None,
        time: str | None = None,
        bootstrap: int | None = None,
    ) -> Evaluation:
        """How well the model predicts rows that it has not seen.

        Given test data, it is scored on them. `weights` and `weight_type` are as for `fit`, and
        the intervals allow for `groups`; by default the model's own columns are used.

        Given no data, or those that it was fitted to, the whole fit is repeated: in `folds` that
        are stratified, keep `groups` whole or follow `time`; or on `bootstrap` resamples, to
        correct for optimism.
        """
        for option, count in (("folds", folds), ("bootstrap", bootstrap)):
            if count is not None:
                check_number(option, count, 2, 100_000, whole=True)
        for option, name in (("weights", weights), ("groups", groups), ("time", time)):
            check_column_name(option, name)
        if weight_type is not None:
            check_choice("weight_type", weight_type, WEIGHT_TYPES)
        if (time and groups) or (bootstrap and (time or folds)):
            raise OptionError("time cannot go with groups, nor bootstrap with folds or time.")
        if data is not None and not (folds or time or bootstrap):
            if not is_partitioned(data):
                return self._on_table(as_table(data), weights, weight_type, groups)
            with needing("dask"):
                from oddsmith.analysis.evaluation.partitioned import evaluate_partitioned

            return evaluate_partitioned(self._fitted, data, weights, weight_type, groups)
        if weights is not None or weight_type is not None:
            raise OptionError(
                "weights and weight_type are for test data. A refit uses the model's own."
            )
        usual = not (folds or groups or time or bootstrap)
        if usual and self._validated is not None:
            return self._validated
        data = data if data is None or is_partitioned(data) else as_table(data)
        trained = self._rows(data, "validation without test data")
        result = self._by_refitting(trained, data or self._table, folds, groups, time, bootstrap)
        self._validated = result if usual else self._validated
        return result

    def _on_table(
        self, table: Table, weights: str | None, weight_type: str | None, groups: str | None
    ) -> Evaluation:
        fitted = self._fitted
        columns = testing.Columns.of(fitted, table, weights, groups)
        weight_type = testing.known_weight_type(fitted, table, columns.weights, weight_type)
        given = testing.read_given(fitted, table, columns)
        if len(given.positions) == 0:
            raise given.left_out.refusal()
        notes = [*table.notes, *columns.notes, *given.left_out.notes]
        recognised = given.signature.matches(fitted)
        share = given.fitted_weight / given.predictions.weights.sum() if recognised else 0.0
        if share >= recognition.LARGE_OVERLAP and (trained := self._rows_in(table)):
            result = self._by_refitting(trained, table, None, groups, None, None)
            how = " under its own weights" if weights is not None else ""
            note = (
                f"These are the rows that the model was fitted to, so it was cross-validated{how}."
            )
            result.notes.insert(0, note)
            return result
        if weight_type is None and columns.weights is not None:
            weight_type = testing.apparent_weight_type(fitted, table, columns.weights)
        found, rows = given.drawn(sampling=weight_type == "sampling"), given.positions
        if not recognised:
            if recognition.resembles_fit(fitted, table, found.y, rows):
                share = 1.0
            elif self._here is not None:
                share = recognition.overlap(self._here, self._table, table, found, rows)
        return testing.judged(fitted, found, Confusion.of(fitted, found), share, notes)

    def _rows_in(self, table: Table) -> Trained | None:
        """None if the table lacks a column that the fit needs, such as its clusters."""
        try:
            return reattach(self._fitted, table)
        except DataError:
            return None

    def _by_refitting(
        self,
        trained: Trained,
        table: Table | None,
        folds: int | None,
        groups: str | None,
        time: str | None,
        bootstrap: int | None,
    ) -> Evaluation:
        if table is None and (groups or time):
            raise OptionError(
                "groups and time name columns, so pass the table that the model was fitted to."
            )
        if table is not None and groups:
            trained = validation.grouped(trained, table, groups)
        if bootstrap:
            return validation.bootstrapped(trained, bootstrap)
        return validation.cross_validated(trained, folds, (table, time) if table and time else None)

    def report_html(self, test: Any = None, *, data: Any = None) -> str:
        """The page that `report` writes."""
        from oddsmith.present.report.page import render

        trained = self._here if data is None else self._rows(data, "the report")
        notes, result = [], test
        if test is not None and not isinstance(test, Evaluation):
            result = self.evaluate(test)
        elif test is None and trained is None:
            notes.append(
                "The rows of the fit are not here, so this report has no validation. Give it test data."
            )
        elif test is None and trained is not None:
            slow = work.of_validation(self._fitted) > ROUTINE_VALIDATION
            if slow:
                notes.append(
                    "This model is slow to fit, so it was validated in two folds, which understates "
                    "it a little. For more, evaluate it and give the result to the report."
                )
            try:
                if data is None and not slow:
                    result = self.evaluate()
                else:
                    result = validation.cross_validated(trained, 2 if slow else None)
            except OddsmithError as error:
                notes.append(f"The model could not be validated. {error}")
        return render(self._fitted, trained, Summary(self._fitted, trained), result, notes)

    def report(self, path: PathLike, test: Any = None, *, data: Any = None) -> None:
        """Write one offline HTML file. `test` is test data or an Evaluation; by default the model is
        cross-validated.
        """
        if not isinstance(path, str | os.PathLike):
            raise OptionError(f"The path of the report comes first, not {type(path).__name__}.")
        write_text(path, self.report_html(test, data=data))
