"""The summary: as plain JSON types, and as tables to read."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.analysis.inference import contrasts, validity
from oddsmith.analysis.inference.comparisons import Comparisons, comparisons_of
from oddsmith.analysis.inference.terms import curve_columns, terms_of
from oddsmith.analysis.inference.units import readable_units
from oddsmith.analysis.inference.wald import coefficient_columns, interval_kind
from oddsmith.present.equations import equation_grids, whole_term_grids
from oddsmith.present.full import Full
from oddsmith.present.text import Grid, Shown, number, plain
from oddsmith.training.fitted import Record
from oddsmith.training.scoring import raw_scores
from oddsmith.training.train import Trained

MOST_CLASSES = 12  # named in the heading
_METHODS = {
    "ml": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "gd": "gradient descent",
    "sgd": "stochastic gradient descent",
}


def _by_row(columns: dict[Any, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Summary(Shown):
    """Print it, show it in a notebook, or call `to_dict`."""

    def __init__(self, record: Record, trained: Trained | None, full: Full | None = None) -> None:
        self._record = record if full is None else replace(record, profile=full.profile)
        self._trained = trained
        self.full = full
        self._columns = coefficient_columns(record, 0.95, self._record.profile)
        notes = [*record.notes, validity.why_no_errors(record), validity.why_not_joint(record)]
        unprofiled = "profile_low" not in self._columns and not validity.why_no_profile(record)
        if record.method == "firth" and unprofiled:
            notes.append(
                "These are Wald intervals. Profile ones are better here, but slow: ask for the full summary."
            )
        notes += [*self.footnotes, *(full.notes if full else [])]
        self.notes = list(dict.fromkeys(filter(None, notes)))

    @cached_property
    def footnotes(self) -> list[str]:
        """Those of the notes that say how to read the tables."""
        record, notes = self._record, []
        if curve_columns(record.encoding).any():
            notes.append(
                "The columns of a curve have no odds ratios of their own. To compare two of its "
                "values, use the table or odds_ratio()."
            )
        if self._shown.summed.any():
            notes.append(
                "Where a number interacts, other effects are shown at its median. coefficients() "
                "and --json have the model's own coefficients, which hold at zero."
            )
            if self.full is None and record.profile is not None:
                notes.append("The rows marked (Wald) have profile intervals in the full summary.")
        return notes

    @cached_property
    def _shown(self) -> Comparisons:
        return comparisons_of(self._record, readable_units(self._record))

    @property
    def _profiled_rows(self) -> Trained | None:
        """Only the full summary refits, so that a saved model prints as it did when fitted."""
        return self._trained if self.full else None

    def _fit_statistics(self) -> dict[str, float]:
        record = self._record
        if record.family.one_vs_rest:
            return {}
        r2 = {"mcfadden_r2": 1 - record.log_likelihood / (record.null_log_likelihood or math.nan)}
        if record.sampling:  # the weighted sum is no likelihood, though the ratio has no scale
            return r2
        found = {
            "log_likelihood": record.log_likelihood,
            "null_log_likelihood": record.null_log_likelihood,
            **r2,
        }
        if not record.penalised:
            count = len(record.kept) * record.family.n_logits
            found["aic"] = 2 * count - 2 * record.log_likelihood
            found["bic"] = math.log(record.n) * count - 2 * record.log_likelihood
        return found

    def _odds_ratios(self) -> list[dict[str, Any]]:
        """As Model.odds_ratios, less the words of a text."""
        record, pairs = self._record, contrasts.class_pairs(self._record, None, None)
        table = contrasts.odds_ratios(record, 0.95, {}, pairs, record.profile, self._profiled_rows)
        words = [record.encoding.names[j] for j in record.encoding.text_columns]
        table = table[~table["term"].isin(words)]
        return _by_row({key: table[key].tolist() for key in table})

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
            "weight_type": record.options.weight_type if record.options.weights else None,
            "offset": record.options.offset,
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
        odds_ratio[np.tile(curve_columns(record.encoding)[record.kept], record.family.n_logits)] = (
            np.nan
        )
        result["coefficients"] = _by_row(self._columns | {"odds_ratio": odds_ratio})
        result["odds_ratios"] = self._odds_ratios()
        if self._trained is not None:
            dataset = self._trained.dataset
            first = dataset.take(np.unique(dataset.positions[:10], return_index=True)[1][:5])
            scores = raw_scores(record, record.recipe.prepare(first.frame), first.offset)
            result["probabilities"] = record.family.probabilities(scores).T
        result |= self.full.to_dict() if self.full else {}
        return plain(result | {"notes": self.notes})

    def grids(self) -> list[Grid]:
        record, full, intercept_p = self._record, self.full, None
        if record.encoding.intercept and "p_value" in self._columns:
            intercept_p = self._columns["p_value"][:: len(record.kept)]
        terms = [t for t in terms_of(record.encoding) if t.curved or len(t.columns) > 1]
        if full is not None and "term_tests" in full.tables:
            # Those leave only curves that the formula spells as several terms, as x + I(x**2).
            own = {tuple(columns) for columns in record.encoding.terms.values()}
            terms = [term for term in terms if tuple(term.columns) not in own]
        return [
            self.heading(),
            *equation_grids(record, self._shown, intercept_p, self._profiled_rows),
            *whole_term_grids(record, terms),
            *(full.grids(record) if full else []),
        ]

    def heading(self) -> Grid:
        record, outcome, options = self._record, self._record.outcome, self._record.options
        rows = [["Formula", record.formula]]
        kind = " weighted" if record.sampling else ""
        shares = [
            f"{name} ({count:,.10g}, {total / record.class_totals.sum():.1%}{kind})"
            for name, count, total in zip(
                outcome.classes, record.class_counts, record.class_totals, strict=True
            )
        ]
        if outcome.event is not None:
            against = outcome.classes[outcome.baseline]
            rows.append(["Event", f"{outcome.name} = {shares[outcome.event]}, against {against}"])
        else:
            more = [f"and {len(shares) - MOST_CLASSES} more"] if len(shares) > MOST_CLASSES else []
            rows.append(["Classes", ", ".join(shares[:MOST_CLASSES] + more)])
        weighted = f" (total weight {record.n:,.10g})" if record.n != record.n_rows else ""
        rows.append(["Rows", f"{record.n_rows:,} used{weighted}, {record.dropped.rows:,} dropped"])
        if options.weights:
            kind = "sampling" if record.sampling else "frequency"
            rows.append(["Weights", f"{options.weights}, as {kind} weights"])
        if options.offset:
            rows.append(["Offset", f"{options.offset}, added to the log-odds"])
        rows.append(["Method", method_text(record)])
        if "std_error" in self._columns:
            rows.append(["Intervals", interval_kind(record, "profile_low" in self._columns)])
        if record.rule.reason:
            cut = "" if outcome.event is None else f"threshold {record.rule.threshold:.3g}: "
            rows.append(["Decision", cut + record.rule.reason])
        found = self._fit_statistics()
        titles = {"log_likelihood": "log-likelihood", "aic": "AIC", "bic": "BIC"}
        if found:
            parts = [f"{title} {found[key]:,.2f}" for key, title in titles.items() if key in found]
            rows.append(["Fit", ", ".join([*parts, f"McFadden's R² {found['mcfadden_r2']:.3f}"])])
        return Grid([], rows, "Logistic regression", left=2)


def method_text(record: Record) -> str:
    text = _METHODS.get(record.method, record.method.replace("_", " "))
    if record.penalised:
        text += f", alpha = {number(record.alpha)}"
    if record.separated:
        text += " (the data are separated)"
    if record.family.n_logits > 1:
        text += ", one-vs-rest" if record.family.one_vs_rest else ", softmax"
    return text if record.converged else f"{text}; NOT CONVERGED"
