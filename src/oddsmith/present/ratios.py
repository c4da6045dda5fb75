"""The summary's tables of odds ratios: one for each equation, and the tests of whole terms."""

import math
from typing import Any

import numpy as np

from oddsmith.analysis.inference import work
from oddsmith.analysis.inference.comparisons import Comparisons
from oddsmith.analysis.inference.contrasts import log_odds_ratios
from oddsmith.analysis.inference.terms import Term, whole_term_tests
from oddsmith.analysis.inference.tests import why_undefined
from oddsmith.analysis.inference.wald import ancillary_columns
from oddsmith.errors import counted
from oddsmith.language import later, tr
from oddsmith.present.groups import group_grids
from oddsmith.present.text import (
    LEVEL,
    Grid,
    number,
    number_with_limits,
    p_value,
    ratio,
    ratio_with_limits,
)
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained

MAX_SHOWN = 150  # coefficients in one printed table
N_LARGEST = 30  # those shown of a longer one
N_WORDS = 12
TEST_WORK = 0.1 * work.SECOND  # printing a model must stay instant
FULL_SUMMARY = later("summary(full=True)")
_ROUNDING = 1e-7  # standard errors; a smaller estimate is zero but for the solver's rounding


def _cells(fitted: Fitted, row: dict[str, Any], has_ratio: bool) -> dict[str, str]:
    label, estimate = row["label"], row["estimate"]
    if fitted.family.symmetric:
        return {tr("Term"): label, tr("Coefficient"): number(estimate)}
    if not fitted.has_errors:
        odds = ratio(estimate) if has_ratio else ""
        return {tr("Term"): label, tr("Odds ratio"): odds, tr("Log-odds"): number(estimate)}
    odds, limits = ratio_with_limits(estimate, row["low"], row["high"]) if has_ratio else ("", "")
    cells = {
        tr("Term"): label,
        tr("Odds ratio"): odds,
        tr("95% interval"): limits,
        tr("p-value"): p_value(row["p_value"]) if "p_value" in row else "",
        tr("Log-odds"): number(0.0 if abs(estimate) < _ROUNDING * row["std_error"] else estimate),
        tr("Std. error"): number(row["std_error"]),
    }
    if fitted.estimates.satterthwaite is not None:
        cells["df"] = f"{row['df']:,.1f}"
    if "missing_information" in row:
        cells[tr("Missing info.")] = f"{row['missing_information']:.0%}"
    if fitted.estimates.layout.held and math.isnan(row["std_error"]):
        cells |= {tr("95% interval"): tr("at a bound"), tr("p-value"): "", tr("Std. error"): ""}
    elif has_ratio and fitted.separated and math.isnan(row["low"]):
        cells[tr("95% interval")] = tr("separated")
    return cells


def term_test_header(fitted: Fitted) -> tuple[str, ...]:
    return tr("Term"), tr("Chi²") if math.isinf(fitted.estimates.df) else "F", "df", tr("p-value")


def term_test_cells(chi2: float, df: int, p: float, df_residual: float = math.inf) -> list[str]:
    if not math.isfinite(df_residual):
        return [number(chi2), str(df), p_value(p)]
    return [number(chi2 / max(df, 1)), f"{df}, {df_residual:.0f}", p_value(p)]


def _top_words(fitted: Fitted, logit: int) -> Grid:
    weights = fitted.coefficients[logit]
    words = fitted.encoding.text_columns
    order = words[np.argsort(-weights[words], kind="stable")]

    def cells(j: int, sign: int) -> list[str]:
        return (
            [fitted.encoding.labels[j], number(weights[j])] if sign * weights[j] > 0 else ["", ""]
        )

    rows = [cells(a, 1) + cells(b, -1) for a, b in zip(order[:N_WORDS], order[::-1], strict=False)]
    header = [
        tr("Most for {event}", event=fitted.kind.equations[logit].event),
        tr("Weight"),
        tr("Most against"),
        tr("Weight"),
    ]
    return Grid(
        header,
        [row for row in rows if any(row)],
        tr("Top words, of {count:,}", count=len(words)),
        left=4,
    )


def equation_grids(
    fitted: Fitted, shown: Comparisons, coefficients: dict[str, Any], trained: Trained | None
) -> list[Grid]:
    """The intercept and a curve's columns have no odds ratio, and show their bare coefficients.

    `coefficients` are from coefficient_columns. `trained` is for profile limits, as in log_odds_ratios.
    """
    encoding = fitted.encoding
    kept = fitted.kept[fitted.n_hidden :]
    listed = np.setdiff1d(kept, encoding.text_columns, assume_unique=True)
    place = np.full(len(encoding.names), -1)
    place[shown.columns] = np.arange(len(shown.columns))
    grids = []
    for logit, equation in enumerate(fitted.kind.equations):
        ratios = log_odds_ratios(fitted, shown, equation, LEVEL, fitted.profile, trained)
        columns = listed
        title = fitted.kind.title(equation)
        if len(listed) > MAX_SHOWN:
            sizes = np.abs(fitted.coefficients[logit])
            sizes[shown.columns] = np.abs(ratios["estimate"])
            columns = listed[np.sort(np.argsort(-sizes[listed], kind="stable")[:N_LARGEST])]
            title += tr(
                ": the {n_largest} largest of {count}",
                n_largest=N_LARGEST,
                count=counted(len(listed), "coefficient"),
            )
        rows = []
        for j in columns.tolist():
            if place[j] >= 0:
                row = {key: values[place[j]] for key, values in ratios.items()}
            else:
                at = logit * len(kept) + np.searchsorted(kept, j)
                row = {key: values[at] for key, values in coefficients.items()}
                if j >= encoding.intercept:  # a curve is tested only as a whole
                    row.pop("p_value", None)
            rows.append(_cells(fitted, row, has_ratio=place[j] >= 0))
        if rows:
            grids.append(Grid.of(rows, title))
        if len(encoding.text_columns):
            grids.append(_top_words(fitted, logit))
    return grids


def ancillary_grids(fitted: Fitted) -> list[Grid]:
    """Such as an ordinal model's cutpoints, or a mixed model's variances."""
    grids = group_grids(fitted)
    for title, columns in ancillary_columns(fitted, LEVEL).items():
        rows = []
        for i, term in enumerate(columns["term"][:MAX_SHOWN]):
            row = {tr("Term"): term, tr("Estimate"): number(columns["estimate"][i])}
            if "std_error" in columns:
                values = (columns[key][i] for key in ("estimate", "wald_low", "wald_high"))
                row[tr("Estimate")], row[tr("95% interval")] = number_with_limits(*values)
                row[tr("Std. error")] = number(columns["std_error"][i])
            rows.append(row)
        grids.append(Grid.of(rows, fitted.kind.captions[title]))
    return grids


def _of_several_columns(fitted: Fitted, terms: list[Term]) -> list[Term]:
    redundant = set(fitted.aliased)
    return [t for t in terms if t.curved or len(set(t.columns) - redundant) > 1]


def why_terms_untested(fitted: Fitted, terms: list[Term], *, every: bool) -> str:
    """Give the reason for any undefined test of a term of several columns, or of `every` term."""
    if not (fitted.n_clusters or fitted.spec.variance.by_design):
        return ""
    terms = terms if every else _of_several_columns(fitted, terms)
    tests = whole_term_tests(fitted, terms, None, work.Budget(TEST_WORK))
    return why_undefined(fitted, tests.values())


def whole_term_grids(fitted: Fitted, terms: list[Term]) -> list[Grid]:
    """Wald's tests, which need no rows, so that a saved model prints the same.

    A term with one column that is not redundant is left out: that column's row has its test.
    """
    terms = _of_several_columns(fitted, terms)
    tests = whole_term_tests(fitted, terms, None, work.Budget(TEST_WORK))
    rows = []
    for term in terms:
        if (test := tests.get(term.factors)) is not None:
            rows.append(
                [term.label, *term_test_cells(test.chi2, test.df, test.p_value, test.df_residual)]
            )
        elif term.factors in tests:
            rows.append([term.label, "", "", tr("with {full_summary}", full_summary=FULL_SUMMARY)])
    title = tr("Terms of several columns, each tested as a whole (Wald)")
    return [Grid(term_test_header(fitted), rows, title)] if rows else []
