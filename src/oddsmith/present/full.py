"""What `summary(full=True)` adds: all that needs the rows again."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from oddsmith.analysis.evaluation import ranking
from oddsmith.analysis.evaluation.predictions import predictions_on
from oddsmith.analysis.evaluation.result import Confusion
from oddsmith.analysis.inference import effects, tests, validity
from oddsmith.analysis.inference.refits import Refits
from oddsmith.analysis.inference.typical import variable_named
from oddsmith.analysis.inference.units import POINT, per_unit, readable_units, unit_text
from oddsmith.errors import NotValidError
from oddsmith.present.text import Grid, number, p_value
from oddsmith.runtime.arrays import Array
from oddsmith.training.attaching import IN_PARTITIONS
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained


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

    def grids(self, fitted: Fitted) -> list[Grid]:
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
            grids.append(_effects_grid(fitted, table))
        names = {"auc": "ROC AUC", "brier": "Brier score"}
        rows = [
            [name, number(self.in_sample[key])]
            for key, name in names.items()
            if key in self.in_sample
        ]
        return [*grids, Grid([], rows, "In-sample, and so optimistic")] if rows else grids


def _effects_grid(fitted: Fitted, table: pd.DataFrame) -> Grid:
    """In the units of the odds ratios above it."""
    units = {v.name: POINT for v in fitted.variables if v.percentage} | readable_units(fitted)
    header, rows = ["Variable", "Class", "Change in probability"], []
    for row in table.to_dict("records"):
        label, unit = row["label"], units.get(row["term"], 1.0)
        if row["term"] in units:
            label += ", " + per_unit(unit_text(variable_named(fitted, row["term"]), unit))
        rows.append([label, row["class"], number(unit * row["estimate"])])
        if "low" in row:
            rows[-1].append(f"{number(unit * row['low'])} to {number(unit * row['high'])}")
    header += ["95% interval"] if "low" in table else []
    return Grid(header, rows, "Average marginal effects", left=2)


def compute(trained: Trained) -> Full:
    fitted = trained.fitted
    reason, profile = validity.why_no_profile(fitted), fitted.profile
    if profile is None and not reason and trained.source.whole:
        profile = Refits(trained).profile()
    tables, notes = {}, [reason] if reason else []
    for key, work in {
        "term_tests": lambda: tests.term_tests(fitted, lambda: trained),
        "nonlinearity_tests": lambda: tests.nonlinearity_tests(fitted, lambda: trained),
        "marginal_effects": lambda: effects.marginal_effects(trained, 0.95),
    }.items():
        try:
            if trained.source.whole or key != "marginal_effects":
                tables[key] = work()
        except NotValidError as error:
            notes.append(str(error))
    if not trained.source.whole:
        notes.append(f"Profile intervals, marginal effects and in-sample figures {IN_PARTITIONS}")
        return Full(None, tables, {}, notes)
    found, in_sample = predictions_on(fitted, trained.dataset), {}
    if (event := fitted.outcome.event) is not None:
        own = found.versus(event)
        in_sample = dict(
            zip(
                ("auc", "auc_low", "auc_high"),
                ranking.auc(own.scores, own.hit, own.weights, replace(own.units, clusters=None)),
                strict=True,
            )
        )
    counts = Confusion.of(fitted, found).real_rows
    figures = {
        "brier": found.brier,
        "confusion": counts.astype(int) if (counts % 1 == 0).all() else counts,
    }
    return Full(profile, tables, in_sample | figures | {"metrics_from": "in-sample"}, notes)
