"""The methods of Model that evaluate it, set its decision rule, and report."""

from dataclasses import replace
from typing import Any, Self

from oddsmith.errors import OddsmithError, OptionError, check_number, needing
from oddsmith.evaluation import validation
from oddsmith.evaluation.decisions import make_rule
from oddsmith.evaluation.predictions import Predictions, out_of_fold
from oddsmith.evaluation.result import Evaluation, is_training_data
from oddsmith.model.base import ModelBase
from oddsmith.model.summary import Summary
from oddsmith.output.files import PathLike, write_text
from oddsmith.partitioned import is_partitioned
from oddsmith.pipeline.training import Trained
from oddsmith.reading.files import as_table
from oddsmith.reading.table import Table


class Judging(ModelBase):
    @property
    def threshold(self) -> float | None:
        """`predict` gives the event where its probability is at least this. None for more classes."""
        return None if self._record.outcome.event is None else self._record.rule.threshold

    def with_rule(self, threshold: Any = None, costs: Any = None, *, data: Any = None) -> Self:
        """The same model with another decision rule. The arguments are those of `fit`."""

        def held_out() -> Predictions:
            trained = self._rows(data, "a target threshold")
            return out_of_fold(trained, validation.default_folds(trained))

        record = replace(
            self._record, rule=make_rule(threshold, costs, self._record.outcome, held_out)
        )
        return type(self)(
            record, self._trained and replace(self._trained, record=record), self._table
        )

    def evaluate(
        self,
        data: Any = None,
        *,
        weights: str | None = None,
        folds: int | None = None,
        groups: str | None = None,
        time: str | None = None,
        bootstrap: int | None = None,
    ) -> Evaluation:
        """How well the model predicts rows that it has not seen.

        Given test data, it is scored on them, weighted by the column `weights`. Given none, or the
        data that it was fitted to, the whole fit is repeated: in `folds` that are stratified, keep
        `groups` whole or follow `time`; or on `bootstrap` resamples, to correct for optimism.
        """
        for option, count in (("folds", folds), ("bootstrap", bootstrap)):
            if count is not None:
                check_number(option, count, 2, 100_000, whole=True)
        if (time and groups) or (bootstrap and (time or folds)):
            raise OptionError("time cannot go with groups, nor bootstrap with folds or time.")
        usual = not (folds or groups or time or bootstrap)
        if is_partitioned(data):
            if not usual:
                self._rows(data, "validation by refitting")
            with needing("dask"):
                from oddsmith.partitioned.scoring import evaluate_partitioned

            return evaluate_partitioned(self._record, data, weights)
        table, notes = None if data is None else as_table(data), []
        if table is not None and usual:
            result = validation.tested(self._record, table, weights)
            if not is_training_data(result):
                return result
            notes = ["These are the rows that the model was fitted to, so it was cross-validated."]
        elif weights is not None:
            raise OptionError("weights is for test data. A refit uses the model's own weights.")
        if table is None and usual and self._validated is not None:
            return self._validated
        trained = self._rows(table, "validation without test data")
        result = self._by_refitting(trained, table or self._table, folds, groups, time, bootstrap)
        result.notes = [*notes, *result.notes]
        self._validated = result if table is None and usual else self._validated
        return result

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
        from oddsmith.report.page import render

        trained = self._here if data is None else self._rows(data, "the report")
        notes, result = [], test
        if test is not None and not isinstance(test, Evaluation):
            result = self.evaluate(test)
        elif test is None and trained is None:
            notes.append(
                "The rows of the fit are not here, so this report has no validation. Give it test data."
            )
        elif test is None and trained is not None:
            try:
                result = (
                    self.evaluate() if data is None else validation.cross_validated(trained, None)
                )
            except OddsmithError as error:
                notes.append(f"The model could not be validated. {error}")
        return render(self._record, trained, Summary(self._record, trained), result, notes)

    def report(self, path: PathLike, test: Any = None, *, data: Any = None) -> None:
        """Write one offline HTML file. `test` is test data or an Evaluation; by default the model is
        cross-validated.
        """
        write_text(path, self.report_html(test, data=data))
