"""The summary's tables of odds ratios: one for each equation, and the tests of whole terms."""

from typing import Any

import numpy as np

from oddsmith.analysis.inference import work
from oddsmith.analysis.inference.comparisons import Comparisons
from oddsmith.analysis.inference.contrasts import log_odds_ratios
from oddsmith.analysis.inference.terms import Term, whole_term_tests
from oddsmith.errors import counted
from oddsmith.present.text import Grid, number, p_value, ratio, ratio_with_limits
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained

MAX_SHOWN = 150  # coefficients in one printed table
N_LARGEST = 30  # those shown of a longer one
N_WORDS = 12
TEST_WORK = 0.1 * work.SECOND  # printing a model must stay instant
_ROUNDING = 1e-7  # standard errors; a smaller estimate is zero but for the solver's rounding


def _header(fitted: Fitted) -> list[str]:
    if fitted.family.symmetric:
        return ["Term", "Coefficient"]
    if not fitted.has_errors:
        return ["Term", "Odds ratio", "Log-odds"]
    return ["Term", "Odds ratio", "95% interval", "p-value", "Log-odds", "Std. error"]


def _cells(fitted: Fitted, row: dict[str, Any], has_ratio: bool) -> list[str]:
    label, estimate = row["label"], row["estimate"]
    if fitted.family.symmetric:
        return [label, number(estimate)]
    if "std_error" not in row:
        return [label, ratio(estimate) if has_ratio else "", number(estimate)]
    odds = ratio_with_limits(estimate, row["low"], row["high"]) if has_ratio else ("", "")
    tested = p_value(row["p_value"]) if "p_value" in row else ""
    rounded = 0.0 if abs(estimate) < _ROUNDING * row["std_error"] else estimate
    return [label, *odds, tested, number(rounded), number(row["std_error"])]


def _top_words(fitted: Fitted, logit: int) -> Grid:
    weights, labels = fitted.coefficients[logit], fitted.encoding.labels
    words = fitted.encoding.text_columns
    order = words[np.argsort(-weights[words], kind="stable")]

    def cells(j: int, sign: int) -> list[str]:
        return [labels[j], number(weights[j])] if sign * weights[j] > 0 else ["", ""]

    rows = [cells(a, 1) + cells(b, -1) for a, b in zip(order[:N_WORDS], order[::-1], strict=False)]
    header = [f"Most for {fitted.kind.equations[logit].event}", "Weight", "Most against", "Weight"]
    return Grid(header, [row for row in rows if any(row)], f"Top words, of {len(words):,}", left=4)


def equation_grids(
    fitted: Fitted, shown: Comparisons, coefficients: dict[str, Any], trained: Trained | None
) -> list[Grid]:
    """The intercept and a curve's columns have no odds ratio, and show their bare coefficients.

    `coefficients` are from coefficient_columns. `trained` is for profile limits, as in log_odds_ratios.
    """
    encoding = fitted.encoding
    listed = np.setdiff1d(fitted.kept, encoding.text_columns, assume_unique=True)
    place = np.full(len(encoding.names), -1)
    place[shown.columns] = np.arange(len(shown.columns))
    grids = []
    for logit, equation in enumerate(fitted.kind.equations):
        ratios = log_odds_ratios(fitted, shown, equation, 0.95, fitted.profile, trained)
        columns, title = listed, fitted.kind.title(equation)
        if len(listed) > MAX_SHOWN:
            sizes = np.abs(fitted.coefficients[logit])
            sizes[shown.columns] = np.abs(ratios["estimate"])
            columns = listed[np.sort(np.argsort(-sizes[listed], kind="stable")[:N_LARGEST])]
            title += f": the {N_LARGEST} largest of {counted(len(listed), 'coefficient')}"
        rows = []
        for j in columns.tolist():
            if place[j] >= 0:
                row = {key: values[place[j]] for key, values in ratios.items()}
            else:
                at = logit * len(fitted.kept) + np.searchsorted(fitted.kept, j)
                keys = [
                    "label",
                    "estimate",
                    "std_error",
                    *(["p_value"] if j < encoding.intercept else []),
                ]
                row = {key: coefficients[key][at] for key in keys if key in coefficients}
            rows.append(_cells(fitted, row, has_ratio=place[j] >= 0))
        grids.append(Grid(_header(fitted), rows, title))
        if len(encoding.text_columns):
            grids.append(_top_words(fitted, logit))
    return grids


def whole_term_grids(fitted: Fitted, terms: list[Term]) -> list[Grid]:
    """Wald's tests, which need no rows, so that a saved model prints the same."""
    tests, rows = whole_term_tests(fitted, terms, None, work.Budget(TEST_WORK)), []
    for term in terms:
        if (test := tests.get(term.factors)) is not None:
            rows.append([term.label, number(test.chi2), str(test.df), p_value(test.p_value)])
        elif term.factors in tests:
            rows.append([term.label, "", "", "in the full summary"])
    title = "Terms of several columns, each tested as a whole (Wald)"
    return [Grid(["Term", "Chi²", "df", "p-value"], rows, title)] if rows else []
