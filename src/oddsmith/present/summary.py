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
from oddsmith.present.notes import all_worded
from oddsmith.present.text import Grid, Shown, number, plain
from oddsmith.training.fitted import Fitted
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

    def __init__(self, fitted: Fitted, trained: Trained | None, full: Full | None = None) -> None:
        self._fitted = fitted if full is None else replace(fitted, profile=full.profile)
        self._trained = trained
        self.full = full
        self._columns = coefficient_columns(fitted, 0.95, self._fitted.profile)
        notes = [*all_worded(fitted.notes), validity.why_no_errors(fitted)]
        notes.append(fitted.kind.why_not("joint inference"))
        unprofiled = "profile_low" not in self._columns and not validity.why_no_profile(fitted)
        if fitted.method == "firth" and unprofiled:
            notes.append(
                "These are Wald intervals. Profile ones are better here, but slow: ask for the full summary."
            )
        notes += [*self.footnotes, *(full.notes if full else [])]
        self.notes = list(dict.fromkeys(filter(None, notes)))

    @cached_property
    def footnotes(self) -> list[str]:
        """Those of the notes that say how to read the tables."""
        fitted, notes = self._fitted, []
        if curve_columns(fitted.encoding).any():
            notes.append(
                "The columns of a curve have no odds ratios of their own. To compare two of its "
                "values, use the table or odds_ratio()."
            )
        if self._shown.summed.any():
            notes.append(
                "Where a number interacts, other effects are shown at its median. coefficients() "
                "and --json have the model's own coefficients, which hold at zero."
            )
            if self.full is None and fitted.profile is not None:
                notes.append("The rows marked (Wald) have profile intervals in the full summary.")
        return notes

    @cached_property
    def _shown(self) -> Comparisons:
        return comparisons_of(self._fitted, readable_units(self._fitted))

    @property
    def _profiled_rows(self) -> Trained | None:
        """Only the full summary refits, so that a saved model prints as it did when fitted."""
        return self._trained if self.full else None

    def _fit_statistics(self) -> dict[str, float]:
        fitted = self._fitted
        if fitted.kind.why_not("joint inference"):
            return {}
        r2 = {"mcfadden_r2": 1 - fitted.log_likelihood / (fitted.null_log_likelihood or math.nan)}
        if fitted.sampling:  # the weighted sum is no likelihood, though the ratio has no scale
            return r2
        found = {
            "log_likelihood": fitted.log_likelihood,
            "null_log_likelihood": fitted.null_log_likelihood,
            **r2,
        }
        if not fitted.penalised:
            count = len(fitted.estimates.layout.estimated)
            found["aic"] = 2 * count - 2 * fitted.log_likelihood
            found["bic"] = math.log(fitted.n) * count - 2 * fitted.log_likelihood
        return found

    def _odds_ratios(self) -> list[dict[str, Any]]:
        """As Model.odds_ratios, less the words of a text."""
        fitted, pairs = self._fitted, self._fitted.kind.log_odds()
        table = contrasts.odds_ratios(fitted, 0.95, {}, pairs, fitted.profile, self._profiled_rows)
        words = [fitted.encoding.names[j] for j in fitted.encoding.text_columns]
        table = table[~table["term"].isin(words)]
        return _by_row({key: table[key].tolist() for key in table})

    def to_dict(self) -> dict[str, Any]:
        fitted, outcome = self._fitted, self._fitted.outcome
        names, event, against = (
            fitted.encoding.names,
            outcome.event,
            fitted.kind.equations[0].against,
        )
        dropped = fitted.dropped
        result: dict[str, Any] = {
            "formula": fitted.formula,
            "outcome": outcome.name,
            "classes": outcome.classes,
            "event": None if event is None else outcome.classes[event],
            "reference": None if len(fitted.kind.equations) == len(outcome.classes) else against,
            "n": int(fitted.n) if fitted.n.is_integer() else fitted.n,
            "weight_type": fitted.spec.weight_type if fitted.spec.weights else None,
            "offset": fitted.spec.offset,
            "n_dropped": dropped.rows,
            "dropped_event_rate": dropped.shares[event]
            if dropped.shares and event is not None
            else None,
            "threshold": None if event is None else fitted.rule.threshold,
            "costs": fitted.rule.costs,
            "method": fitted.method,
            "converged": fitted.converged,
            "aliased": [names[j] for j in fitted.aliased],
        }
        if fitted.penalised:
            result |= {"alpha": fitted.alpha, "l1_ratio": fitted.spec.l1_ratio}
        else:
            result["cov"] = fitted.spec.cov
            result["separated"] = fitted.separated
            result["infinite_terms"] = [names[j] for j in fitted.infinite]
        result |= self._fit_statistics()
        with np.errstate(over="ignore"):
            odds_ratio = np.exp(self._columns["estimate"])
        odds_ratio[np.tile(curve_columns(fitted.encoding)[fitted.kept], fitted.family.n_logits)] = (
            np.nan
        )
        result["coefficients"] = _by_row(self._columns | {"odds_ratio": odds_ratio})
        result["odds_ratios"] = self._odds_ratios()
        if self._trained is not None:
            dataset = self._trained.dataset
            first = dataset.take(np.unique(dataset.positions[:10], return_index=True)[1][:5])
            scores = raw_scores(fitted, fitted.recipe.prepare(first.frame))
            result["probabilities"] = fitted.kind.probabilities(scores).T
        result |= self.full.to_dict() if self.full else {}
        return plain(result | {"notes": self.notes})

    def grids(self) -> list[Grid]:
        fitted, full = self._fitted, self.full
        terms = [t for t in terms_of(fitted.encoding) if t.curved or len(t.columns) > 1]
        if full is not None and "term_tests" in full.tables:
            # Those leave only curves that the formula spells as several terms, as x + I(x**2).
            own = {tuple(columns) for columns in fitted.encoding.terms.values()}
            terms = [term for term in terms if tuple(term.columns) not in own]
        return [
            self.heading(),
            *equation_grids(fitted, self._shown, self._columns, self._profiled_rows),
            *whole_term_grids(fitted, terms),
            *(full.grids(fitted) if full else []),
        ]

    def heading(self) -> Grid:
        fitted, outcome, spec = self._fitted, self._fitted.outcome, self._fitted.spec
        rows = [["Formula", fitted.formula]]
        kind = " weighted" if fitted.sampling else ""
        shares = [
            f"{name} ({count:,.10g}, {total / fitted.class_totals.sum():.1%}{kind})"
            for name, count, total in zip(
                outcome.classes, fitted.class_counts, fitted.class_totals, strict=True
            )
        ]
        if outcome.event is not None:
            against = outcome.classes[outcome.baseline]
            rows.append(["Event", f"{outcome.name} = {shares[outcome.event]}, against {against}"])
        else:
            more = [f"and {len(shares) - MOST_CLASSES} more"] if len(shares) > MOST_CLASSES else []
            rows.append(["Classes", ", ".join(shares[:MOST_CLASSES] + more)])
        weighted = f" (total weight {fitted.n:,.10g})" if fitted.n != fitted.n_rows else ""
        rows.append(["Rows", f"{fitted.n_rows:,} used{weighted}, {fitted.dropped.rows:,} dropped"])
        if spec.weights:
            kind = "sampling" if fitted.sampling else "frequency"
            rows.append(["Weights", f"{spec.weights}, as {kind} weights"])
        if spec.offset:
            rows.append(["Offset", f"{spec.offset}, added to the log-odds"])
        rows.append(["Method", method_text(fitted)])
        if "std_error" in self._columns:
            rows.append(["Intervals", interval_kind(fitted, "profile_low" in self._columns)])
        if fitted.rule.reason:
            cut = "" if outcome.event is None else f"threshold {fitted.rule.threshold:.3g}: "
            rows.append(["Decision", cut + fitted.rule.reason])
        found = self._fit_statistics()
        titles = {"log_likelihood": "log-likelihood", "aic": "AIC", "bic": "BIC"}
        if found:
            parts = [f"{title} {found[key]:,.2f}" for key, title in titles.items() if key in found]
            rows.append(["Fit", ", ".join([*parts, f"McFadden's R² {found['mcfadden_r2']:.3f}"])])
        return Grid([], rows, "Logistic regression", left=2)


def method_text(fitted: Fitted) -> str:
    text = _METHODS.get(fitted.method, fitted.method.replace("_", " "))
    if fitted.penalised:
        text += f", alpha = {number(fitted.alpha)}"
    if fitted.separated:
        text += " (the data are separated)"
    if fitted.family.n_logits > 1:
        text += ", one-vs-rest" if fitted.family.one_vs_rest else ", softmax"
    return text if fitted.converged else f"{text}; NOT CONVERGED"
