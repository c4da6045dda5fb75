"""One table for a paper: crude and adjusted odds ratios, a row for each level."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.analysis.inference import contrasts, typical, validity
from oddsmith.analysis.inference.comparisons import Comparisons, comparisons_of
from oddsmith.analysis.inference.crude import CrudeFits
from oddsmith.analysis.inference.terms import Term, terms_of, whole_term_tests
from oddsmith.analysis.inference.tests import TermTest
from oddsmith.analysis.inference.units import per_unit, readable_units
from oddsmith.analysis.inference.wald import interval_kind
from oddsmith.analysis.inference.work import Budget
from oddsmith.data.values import quantiles
from oddsmith.errors import NotValidError, OptionError, listing
from oddsmith.kinds import LogOdds
from oddsmith.present.paper_table import PaperTable
from oddsmith.present.text import LEVEL
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import FloatArray, IndexArray
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors import Categorical, labels_of
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained

Tests = Mapping[tuple[int, ...], TermTest | None]
_FIGURES = {"odds_ratio": "or", "low": "low", "high": "high", "p_value": "p"}


@dataclass(frozen=True, slots=True, eq=False)
class _Line:
    """One level of a term. With neither a column nor two values, it has no odds ratio."""

    level: str
    totals: FloatArray | None = None  # (2, K) by class: the counts to show, and the weights
    column: str | None = None
    between: tuple[str, float, float] | None = None  # a curve's variable, and two of its values
    baseline: bool = False


def _totals(
    trained: Trained, codes: Callable[[Frame], IndexArray] | None = None, n_levels: int = 1
) -> FloatArray:
    """(levels, 2, K). Without `codes`, all rows are of one level. Imputations are averaged."""
    rows, n_classes = trained.rows, trained.fitted.family.n_classes
    completed = [(own.frame, own.y) for _, own in trained.completions]
    each = []
    for frame, y in completed or [(trained.frame if codes else trained.dataset.frame, rows.y)]:
        cells = y if codes is None else codes(frame).astype(np.intp) * n_classes + y
        size = n_levels * n_classes
        each.append([np.bincount(cells, w, size) for w in (trained.dataset.counts, rows.weights)])
    both = np.mean(each, axis=0).reshape(2, n_levels, n_classes)
    if completed:
        both[0] = both[0].round()
    return both.swapaxes(0, 1)


def _curve_line(trained: Trained, frame: Frame, term: Term) -> _Line:
    """A curve's own coefficients mean nothing, so it is shown between its quartiles."""
    fitted = trained.fitted
    names = fitted.encoding.factors[term.factors[0]].expr.columns()
    if len(term.factors) > 1 or len(names) > 1:
        return _Line("")
    variable = typical.variable_named(fitted, names[0])
    x = np.asarray(frame.columns[variable.name])
    quartiles = quantiles(x, trained.rows.weights, np.array([0.75, 0.25])).tolist()
    tied = quartiles[0] == quartiles[1]
    upper, lower = (variable.high, variable.low) if tied else quartiles
    level = " vs ".join(typical.value_text(variable, value) for value in (upper, lower))
    level += " (extremes)" if tied else " (quartiles)"
    return _Line(level, _totals(trained)[0], between=(variable.name, upper, lower))


def _lines(trained: Trained, frame: Frame, term: Term, shown: Comparisons) -> Iterator[_Line]:
    encoding = trained.fitted.encoding
    factor = encoding.factors[term.factors[0]]
    columns = term.columns

    def held(level: str, column: int) -> str:
        return f"{level}, at {shown.held[column]}" if column in shown.held else level

    if term.curved:
        yield _curve_line(trained, frame, term)
    elif len(term.factors) > 1:
        labels = dict(zip(shown.columns.tolist(), shown.labels, strict=True))
        for j in columns:
            yield _Line(labels.get(j, encoding.labels[j]), column=encoding.names[j])
    elif isinstance(factor, Categorical):
        totals = _totals(trained, factor.codes, len(factor.levels))
        reduced = len(columns) < len(factor.levels)
        if reduced:
            yield _Line(factor.levels[factor.baseline], totals[factor.baseline], baseline=True)
        for i, j in zip(factor.coded(reduced), columns, strict=True):
            yield _Line(held(factor.levels[i], j), totals[i], encoding.names[j])
    else:
        unit = shown.units.get(term.factors[0])
        if not unit and factor.is_plain and np.isin(factor.columns(frame, False), (0, 1)).all():
            values = labels_of(factor.expr, frame)
            totals = _totals(
                trained, lambda own: labels_of(factor.expr, own).codes, len(values.levels)
            )
            yield _Line(values.levels[0], totals[0], baseline=True)
            for level, own in zip(values.levels[1:], totals[1:], strict=True):
                yield _Line(held(level, columns[0]), own, encoding.names[columns[0]])
        else:
            level = held(per_unit(unit or factor.unit), columns[0])
            yield _Line(level, _totals(trained)[0], encoding.names[columns[0]])


class _Column:
    """The crude or the adjusted figures of one fit."""

    def __init__(self, trained: Trained, per: Mapping[str, float]) -> None:
        self._fitted = fitted = trained.fitted
        own = {v.name: per[v.name] for v in fitted.variables if v.name in per}
        pairs = fitted.kind.log_odds()
        self._pairs = {pair.event: pair for pair in pairs}  # a crude fit may have other logits
        table = contrasts.odds_ratios(fitted, LEVEL, own, pairs, fitted.profile, trained)
        self._ratios = {(row["class"], row["term"]): row for row in table.to_dict("records")}

    def figures(self, line: _Line, pair: LogOdds) -> Mapping[Any, Any]:
        if line.between is None:
            return self._ratios.get((pair.event, line.column), {})
        fitted = self._fitted
        name, upper, lower = line.between
        at = {x: typical.baseline_value(fitted, x) for x in typical.modifiers(fitted, name)}
        try:
            found = contrasts.odds_ratio(
                fitted, name, (upper, lower), at, [self._pairs[pair.event]], LEVEL
            )
        except NotValidError:  # some of its columns are redundant
            return {}
        return found.iloc[0].to_dict()


def _crude_test(crude: Trained | None, term: Term, budget: Budget) -> TermTest | None:
    if crude is None:
        return None
    same = [own for own in terms_of(crude.fitted.encoding) if own.label == term.label]
    return next(iter(whole_term_tests(crude.fitted, same, crude, budget).values()), None)


def _row(
    fitted: Fitted,
    term: Term,
    line: _Line,
    pair: LogOdds,
    columns: Mapping[str, _Column | None],
    term_p: Mapping[str, float],
) -> dict[str, object]:
    """`columns` and `term_p`, of the term's own test, are by "crude" and "adjusted"."""
    row: dict[str, object] = {"class": pair.event, "variable": term.label, "level": line.level}
    unknown = np.full((2, fitted.family.n_classes), np.nan)
    counts, weights = unknown if line.totals is None else line.totals
    if pair.own_class is None:
        row |= {f"n_{name}": n for name, n in zip(fitted.outcome.classes, counts, strict=True)}
    else:
        row["events"] = counts[pair.own_class]
    row["n"] = counts.sum()
    if fitted.sampling and pair.own_class is not None:
        row["weighted_percent"] = 100 * weights[pair.own_class] / weights.sum()
    row["baseline"] = line.baseline
    for kind, column in columns.items():
        found = column.figures(line, pair) if column else {}
        found = {"odds_ratio": 1.0} if line.baseline else found
        row |= {f"{kind}_{short}": found.get(key, np.nan) for key, short in _FIGURES.items()}
        if term.curved:
            row[f"{kind}_p"] = term_p[kind]
    return row | {f"{kind}_term_p": p for kind, p in term_p.items()}


def paper_table(
    trained: Trained,
    per: object,
    *,
    tests: Tests | None = None,
    crude_budget: Budget | None = None,
) -> PaperTable:
    """`tests` are the adjusted terms', if they are already known."""
    fitted = trained.fitted
    units = readable_units(fitted, per)
    shown = comparisons_of(fitted, units)
    terms = terms_of(fitted.encoding)
    if not terms:
        raise OptionError("This model has no terms to put in a table of odds ratios.")
    tested = [term for term in terms if term.curved or len(term.columns) > 1]
    if tests is None:
        tests = whole_term_tests(fitted, tested, trained, Budget())
    pairs = fitted.kind.log_odds()
    adjusted = _Column(trained, units)
    frame = trained.frame
    crude_fits = CrudeFits(trained, frame, crude_budget or Budget(math.inf))
    test_budget = Budget()
    rows: dict[LogOdds, list[dict[str, Any]]] = {pair: [] for pair in pairs}
    test_kinds: dict[str, dict[str, None]] = {}  # by "crude" and "adjusted", as ordered sets
    with progress.task("Fitting each variable alone"):
        for number, term in enumerate(terms):
            alone = crude_fits.of(term)
            columns = {"crude": _Column(alone, units) if alone else None, "adjusted": adjusted}
            term_p = dict.fromkeys(columns, np.nan)
            if term in tested:
                own_tests = _crude_test(alone, term, test_budget), tests.get(term.factors)
                for kind, test in zip(columns, own_tests, strict=True):
                    if test is not None:
                        term_p[kind] = test.p_value
                        test_kinds.setdefault(kind, {})[test.test] = None
            for line, pair in product(_lines(trained, frame, term, shown), pairs):
                row = _row(fitted, term, line, pair, columns=columns, term_p=term_p)
                rows[pair].append(row | {"curve": term.curved, "term": number})
    table = pd.DataFrame([row for own in rows.values() for row in own])
    untested = [term.label for term in tested if tests.get(term.factors, 1) is None]
    notes = _notes(fitted) + _crude_notes(crude_fits)
    notes += _term_notes(fitted, terms, test_kinds, untested)
    each = f"Odds of each class of {fitted.outcome.name} rather than {pairs[0].against}"
    return PaperTable(table, fitted.kind.title(pairs[0]) if len(pairs) == 1 else each, notes)


def _notes(fitted: Fitted) -> list[str]:
    spec = fitted.spec
    notes = [
        "OR, odds ratio; CI, confidence interval. Both columns use the same "
        f"{fitted.n:,.10g} observations."
    ]
    if spec.subset:
        notes.append(f"Only rows where {spec.subset} are used.")
    if count := fitted.estimates.n_imputations:
        notes.append(
            f"Counts are rounded means over {count} imputations, and odds ratios are pooled."
        )
    if fitted.sampling and spec.weights:
        notes.append(
            f"{spec.weights} holds sampling weights: counts are of real rows, and percentages "
            "and odds ratios are weighted."
        )
    elif spec.weights:
        notes.append(f"{spec.weights} holds frequency weights, which the counts add up.")
    if fitted.n_sets:
        sets = spec.roles[fitted.kind.set_role]
        notes.append(f"Both are conditional on the {fitted.n_sets:,.10g} sets of {sets}.")
    if names := [own.name for own in fitted.kind.groupings]:
        notes.append(
            f"Both compare rows within a group of {', '.join(names)}. The crude fits have random "
            "intercepts only."
        )
    if spec.offset:
        notes.append(f"Both columns have the offset {spec.offset}.")
    notes.append(
        validity.why_no_errors(fitted)
        or f"Adjusted for every term shown. Intervals: {interval_kind(fitted)}."
    )
    if texts := [variable.name for variable in fitted.variables if variable.kind == "text"]:
        notes.append(f"Also adjusted for the words of {listing(texts)}.")
    if fitted.method == "firth":
        notes.append("Adjusted estimates are by Firth's method.")
    return notes


def _crude_notes(fits: CrudeFits) -> list[str]:
    notes = [
        f"There are no crude odds ratios for {listing(terms)}, as {reason}."
        for reason, terms in fits.left_out.items()
    ]
    if fits.by_firth:
        names = ", ".join(fits.by_firth)
        notes.append(f"Crude estimates are by Firth's method, owing to separation, for: {names}.")
    return notes


def _term_notes(
    fitted: Fitted, terms: list[Term], test_kinds: dict[str, dict[str, None]], untested: list[str]
) -> list[str]:
    notes = []
    if test_kinds:
        kinds = {column: " or ".join(found) for column, found in test_kinds.items()}
        how = "; ".join(f"{column}: {kind}" for column, kind in kinds.items())
        how = next(iter(kinds.values())) if len(set(kinds.values())) == 1 else how
        across = ", across all classes" if fitted.family.n_logits > 1 else ""
        notes.append(f"An overall p tests a term's columns together{across} ({how}).")
    if untested:
        notes.append(f"The overall test of {listing(untested)} is slow: see model.term_tests().")
    if any(term.curved for term in terms):
        notes.append(
            "A curve has no single OR. It is compared at two values, and may rise and fall between "
            "them, so judge it by its overall test or its plot."
        )
    if any(len(term.factors) > 1 for term in terms):
        notes.append(
            "A variable in an interaction has its adjusted OR where the other is at its median, or "
            "its baseline level. An interaction's row is a ratio of odds ratios."
        )
    if fitted.aliased:
        notes.append("An empty adjusted OR rests on a redundant column.")
    return notes
