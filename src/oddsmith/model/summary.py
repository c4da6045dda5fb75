"""The summary: as plain JSON types, and as tables to read."""

import math
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.errors import counted
from oddsmith.inference import validity
from oddsmith.inference.wald import coefficient_columns, interval_kind
from oddsmith.model.full import Full
from oddsmith.output.text import Grid, Shown, number, p_value, plain, ratio
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.scoring import raw_scores
from oddsmith.pipeline.training import Trained

MAX_SHOWN = 150  # coefficients in one printed table
_METHODS = {
    "ml": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "gd": "gradient descent",
    "sgd": "stochastic gradient descent",
}


def _by_row(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Summary(Shown):
    """Print it, show it in a notebook, or call `to_dict`."""

    def __init__(self, record: Record, trained: Trained | None, full: Full | None = None) -> None:
        self._record, self._trained, self._full = record, trained, full
        self._columns = coefficient_columns(record, 0.95, full.profile if full else record.profile)
        notes = [*record.notes, validity.why_no_errors(record), validity.why_not_joint(record)]
        unprofiled = "profile_low" not in self._columns and not validity.why_no_profile(record)
        if record.method == "firth" and unprofiled:
            notes.append(
                "These are Wald intervals. Profile ones are better here, but slow: ask for the full summary."
            )
        self.notes = list(dict.fromkeys(filter(None, notes + (full.notes if full else []))))

    def _fit_statistics(self) -> dict[str, float]:
        record = self._record
        if record.family.one_vs_rest:
            return {}
        found = {
            "log_likelihood": record.log_likelihood,
            "null_log_likelihood": record.null_log_likelihood,
            "mcfadden_r2": 1 - record.log_likelihood / (record.null_log_likelihood or math.nan),
        }
        if not record.penalised:
            count = len(record.kept) * record.family.n_logits
            found["aic"] = 2 * count - 2 * record.log_likelihood
            found["bic"] = math.log(record.n) * count - 2 * record.log_likelihood
        return found

    def to_dict(self) -> dict[str, Any]:
        record, outcome = self._record, self._record.outcome
        names, baseline, event = record.encoding.names, record.family.baseline, outcome.event
        dropped = record.dropped
        result: dict[str, Any] = {
            "formula": record.formula,
            "outcome": outcome.name,
            "classes": outcome.classes,
            "event": None if event is None else outcome.classes[event],
            "reference": None if baseline is None else outcome.classes[baseline],
            "n": int(record.n) if record.n.is_integer() else record.n,
            "n_dropped": dropped.rows,
            "dropped_event_rate": dropped.shares[event]
            if dropped.shares and event is not None
            else None,
            "threshold": None if event is None else record.rule.threshold,
            "costs": record.rule.costs,
            "method": record.method,
            "converged": record.converged,
            "aliased": [names[j] for j in record.aliased],
        }
        if record.penalised:
            result |= {"alpha": record.alpha, "l1_ratio": record.options.l1_ratio}
        else:
            result["cov"] = record.options.cov
            result["separated"] = record.separated
            result["infinite_terms"] = [names[j] for j in record.infinite]
        result |= self._fit_statistics()
        with np.errstate(over="ignore"):
            odds_ratio = np.exp(self._columns["estimate"])
        result["coefficients"] = _by_row(self._columns | {"odds_ratio": odds_ratio})
        if self._trained is not None:
            dataset = self._trained.dataset
            first = dataset.take(np.unique(dataset.positions[:10], return_index=True)[1][:5])
            scores = raw_scores(record, record.recipe.prepare(first.frame), first.offset)
            result["probabilities"] = record.family.probabilities(scores).T
        result |= self._full.to_dict() if self._full else {}
        return plain(result | {"notes": self.notes})

    def grids(self) -> list[Grid]:
        return [
            self._heading(),
            *self._coefficient_grids(),
            *(self._full.grids() if self._full else []),
        ]

    def _heading(self) -> Grid:
        record, outcome = self._record, self._record.outcome
        rows = [["Formula", record.formula]]
        shares = [
            f"{name} ({total:,.10g}, {total / record.n:.1%})"
            for name, total in zip(outcome.classes, record.class_totals, strict=True)
        ]
        if outcome.event is not None:
            against = outcome.classes[outcome.baseline]
            rows.append(["Event", f"{outcome.name} = {shares[outcome.event]}, against {against}"])
        else:
            rows.append(["Classes", ", ".join(shares[:12]) + ", ..." * (len(shares) > 12)])
        weighted = f" (total weight {record.n:,.10g})" if record.n != record.n_rows else ""
        rows.append(["Rows", f"{record.n_rows:,} used{weighted}, {record.dropped.rows:,} dropped"])
        rows.append(["Method", method_text(record)])
        if "std_error" in self._columns:
            rows.append(["Intervals", interval_kind(record, "profile_low" in self._columns)])
        if record.rule.reason:
            cut = "" if outcome.event is None else f"threshold {record.rule.threshold:.3g}: "
            rows.append(["Decision", cut + record.rule.reason])
        found = self._fit_statistics()
        titles = {"log_likelihood": "log-likelihood", "aic": "AIC", "bic": "BIC"}
        if parts := [f"{title} {found[key]:,.2f}" for key, title in titles.items() if key in found]:
            rows.append(["Fit", ", ".join([*parts, f"McFadden's R² {found['mcfadden_r2']:.3f}"])])
        return Grid([], rows, "Logistic regression", left=2)

    def _coefficient_grids(self) -> list[Grid]:
        record, columns = self._record, self._columns
        count, tested = len(record.kept), "std_error" in columns
        header = ["Term", "Odds ratio", *["95% interval", "p-value"] * tested, "Log-odds"]
        header = ["Term", "Coefficient"] if record.family.symmetric else header
        grids, worded = [], np.isin(record.kept, record.encoding.text_columns)
        for logit, name in enumerate(record.logit_classes):
            places = np.flatnonzero(~worded) + logit * count
            title = equation_title(record, name)
            if len(places) > MAX_SHOWN:
                largest = np.argsort(-np.abs(columns["estimate"][places]), kind="stable")[:30]
                places = places[np.sort(largest)]
                title += f": the 30 largest of {counted(int((~worded).sum()), 'coefficient')}"
            rows = [
                self._row(i, i % count == 0 and record.encoding.intercept) for i in places.tolist()
            ]
            grids.append(Grid(header + ["Std. error"] * tested, rows, title))
            if worded.any():
                grids.append(self._top_words(name, np.flatnonzero(worded) + logit * count))
        return grids

    def _top_words(self, name: str, places: Array) -> Grid:
        estimates, labels = self._columns["estimate"], self._columns["label"]
        order = places[np.argsort(-estimates[places], kind="stable")]
        rows = [
            [
                cell
                for i, sign in ((a, 1), (b, -1))
                for cell in (
                    [labels[i], number(estimates[i])] if sign * estimates[i] > 0 else ["", ""]
                )
            ]
            for a, b in zip(order[:12], order[::-1], strict=False)
        ]
        header = [f"Most for {name}", "Weight", "Most against", "Weight"]
        return Grid(
            header, [row for row in rows if any(row)], f"Top words, of {len(places):,}", left=4
        )

    def _row(self, i: int, intercept: bool) -> list[str]:
        row = {key: values[i] for key, values in self._columns.items()}
        if self._record.family.symmetric:
            return [row["label"], number(row["estimate"])]
        odds = "" if intercept else ratio(row["estimate"])
        if "std_error" not in row:
            return [row["label"], odds, number(row["estimate"])]
        low, high = (row.get(f"profile_{end}", row[f"wald_{end}"]) for end in ("low", "high"))
        interval = "" if intercept else f"{ratio(low)} to {ratio(high)}"
        tail = [p_value(row["p_value"]), number(row["estimate"]), number(row["std_error"])]
        return [row["label"], odds, interval, *tail]


def method_text(record: Record) -> str:
    text = _METHODS.get(record.method, record.method.replace("_", " "))
    if record.penalised:
        text += f", alpha = {number(record.alpha)}"
    if record.separated:
        text += " (the data are separated)"
    if record.family.n_logits > 1:
        text += ", one-vs-rest" if record.family.one_vs_rest else ", softmax"
    return text if record.converged else f"{text}; NOT CONVERGED"


def equation_title(record: Record, name: str) -> str:
    family, outcome = record.family, record.outcome
    if family.baseline is not None:
        return f"Odds of {outcome.name} = {name} rather than {outcome.classes[family.baseline]}"
    if family.symmetric:
        return f"Score of {outcome.name} = {name} (differences between classes are log-odds)"
    return f"Odds of {outcome.name} = {name} rather than any other class"
