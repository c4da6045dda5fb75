"""What `summary(full=True)` adds: all that needs the rows again."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import NotValidError
from oddsmith.evaluation import ranking
from oddsmith.evaluation.predictions import predictions_on
from oddsmith.evaluation.result import confusion_of
from oddsmith.inference import effects, tests, validity
from oddsmith.inference.refits import Refits
from oddsmith.model.base import IN_PARTITIONS
from oddsmith.output.text import Grid, number, p_value
from oddsmith.pipeline.training import Trained


@dataclass(frozen=True, slots=True, eq=False)
class Full:
    profile: Array | None
    tables: dict[str, pd.DataFrame]
    in_sample: dict[str, Any]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            key: table.to_dict("records") for key, table in self.tables.items()
        } | self.in_sample

    def grids(self) -> list[Grid]:
        grids = []
        for key, title in (
            ("term_tests", "Tests of terms (type II)"),
            ("nonlinearity_tests", "Tests of non-linearity"),
        ):
            if len(table := self.tables.get(key, pd.DataFrame())):
                rows = [
                    [r.label, number(r.chi2), str(r.df), p_value(r.p_value)]
                    for r in table.itertuples()
                ]
                grids.append(
                    Grid(["Term", "Chi²", "df", "p-value"], rows, f"{title}: {table['test'][0]}")
                )
        if len(table := self.tables.get("marginal_effects", pd.DataFrame())):
            limits = "low" in table
            rows = [
                [r["label"], r["class"], number(r["estimate"])]
                + ([f"{number(r['low'])} to {number(r['high'])}"] if limits else [])
                for r in table.to_dict("records")
            ]
            header = ["Variable", "Class", "Change in probability", *["95% interval"] * limits]
            grids.append(Grid(header, rows, "Average marginal effects", left=2))
        names = {"auc": "ROC AUC", "brier": "Brier score"}
        rows = [
            [name, number(self.in_sample[key])]
            for key, name in names.items()
            if key in self.in_sample
        ]
        return grids + [Grid([], rows, "In-sample, and so optimistic")] * bool(rows)


def compute(trained: Trained) -> Full:
    record = trained.record
    reason, profile = validity.why_no_profile(record), record.profile
    if profile is None and not reason and not trained.spread:
        profile = Refits(trained).profile()
    tables, notes = {}, [reason] * bool(reason)
    for key, work in {
        "term_tests": lambda: tests.term_tests(record, lambda: trained),
        "nonlinearity_tests": lambda: tests.nonlinearity_tests(record, lambda: trained),
        "marginal_effects": lambda: effects.marginal_effects(trained, 0.95),
    }.items():
        try:
            if not (trained.spread and key == "marginal_effects"):
                tables[key] = work()
        except NotValidError as error:
            notes.append(str(error))
    if trained.spread:
        notes.append(f"Profile intervals, marginal effects and in-sample figures {IN_PARTITIONS}")
        return Full(None, tables, {}, notes)
    found, in_sample = predictions_on(record, trained.dataset), {}
    if (event := record.outcome.event) is not None:
        own = found.versus(event)
        in_sample = dict(
            zip(
                ("auc", "auc_low", "auc_high"),
                ranking.auc(own.scores, own.hit, own.weights),
                strict=True,
            )
        )
    counts = confusion_of(record, found)
    figures = {
        "brier": found.brier,
        "confusion": counts.astype(int) if (counts % 1 == 0).all() else counts,
    }
    return Full(profile, tables, in_sample | figures | {"metrics_from": "in-sample"}, notes)
