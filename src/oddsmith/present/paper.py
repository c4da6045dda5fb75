"""One table for a paper: crude and adjusted odds ratios, a row for each level."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from oddsmith.analysis.inference.units import per_unit, readable_units, straight_numbers
from oddsmith.analysis.inference.wald import interval_kind
from oddsmith.analysis.inference.work import Budget
from oddsmith.errors import NotValidError, OptionError, check_number, listing
from oddsmith.kinds import LogOdds
from oddsmith.language import retold, tr
from oddsmith.present.paper_table import PaperTable, side_by_side
from oddsmith.present.text import LEVEL
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import FloatArray, IndexArray
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors import Categorical, labels_of
from oddsmith.training.fitted import Fitted
from oddsmith.training.separation import NO_WALD_LIMITS
from oddsmith.training.train import Trained

Tests = Mapping[tuple[int, ...], TermTest | None]
Contrasts = Mapping[
    str, list[tuple[float, float]]
]  # by variable: each value, and what it is against
MOST_DIGITS = 10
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


def _curve_lines(trained: Trained, frame: Frame, term: Term, chosen: Contrasts) -> Iterator[_Line]:
    """A curve's own coefficients mean nothing, so it is shown between values: by default its
    quartiles.
    """
    fitted = trained.fitted
    names = fitted.encoding.factors[term.factors[0]].expr.columns()
    if len(term.factors) > 1 or len(names) > 1:
        yield _Line("")
        return
    variable, totals = typical.variable_named(fitted, names[0]), _totals(trained)[0]
    pairs, what = chosen.get(variable.name), ""
    if pairs is None:
        x = np.asarray(frame.columns[variable.name])
        lower, _, upper = typical.quartiles(variable, x, trained.rows.weights)
        pairs = [(variable.high, variable.low) if upper == lower else (upper, lower)]
        what = tr(" (extremes)") if upper == lower else tr(" (quartiles)")
    for pair in pairs:
        value, versus = (typical.value_text(variable, own) for own in pair)
        yield _Line(
            tr("{value} vs {versus}{what}", value=value, versus=versus, what=what),
            totals,
            between=(variable.name, *pair),
        )


def _checked_contrasts(fitted: Fitted, terms: list[Term], given: object) -> Contrasts:
    example = "{'age': [(70, 50), (80, 50)]}"
    if not isinstance(given, Mapping | None):
        raise OptionError(f"contrasts takes pairs of values for each curve, such as {example}.")
    factors = fitted.encoding.factors
    curves = [factors[t.factors[0]].expr.columns() for t in terms if t.curved]
    found = {}
    for name, pairs in (given or {}).items():
        if [typical.variable_named(fitted, name).name] not in curves:
            raise OptionError(f"{name!r} is no curve in this model. For its unit, give per.")
        try:
            values = np.atleast_2d(np.array(pairs, dtype=float))
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape[1:] != (2,) or not np.isfinite(values).all():
            raise OptionError(f"contrasts takes pairs of numbers, such as {example}.")
        found[name] = [(a, b) for a, b in values.tolist()]
    return found


def _lines(
    trained: Trained, frame: Frame, term: Term, shown: Comparisons, chosen: Contrasts
) -> Iterator[_Line]:
    encoding = trained.fitted.encoding
    factor = encoding.factors[term.factors[0]]
    columns = term.columns

    def held(level: str, column: int) -> str:
        return (
            tr("{level}, at {held}", level=level, held=shown.held[column])
            if column in shown.held
            else level
        )

    if term.curved:
        yield from _curve_lines(trained, frame, term, chosen)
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
            names = values.levels
            if factor.expr.op == "column" and trained.dataset.kinds[factor.expr.name] == "boolean":
                names = tuple(str(level == "1") for level in names)
            yield _Line(names[0], totals[0], baseline=True)
            for level, own in zip(names[1:], totals[1:], strict=True):
                yield _Line(held(level, columns[0]), own, encoding.names[columns[0]])
        else:
            level = held(per_unit(unit or factor.unit), columns[0])
            yield _Line(level, _totals(trained)[0], encoding.names[columns[0]])


class _Column:
    """The crude or the adjusted figures of one fit."""

    def __init__(self, trained: Trained, per: Mapping[str, float]) -> None:
        self._fitted = fitted = trained.fitted
        self._trained = trained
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
                fitted, name, (upper, lower), at, [self._pairs[pair.event]], LEVEL, self._trained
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
    between: object = None,
    digits: int | None = None,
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
    chosen = _checked_contrasts(fitted, terms, between)
    check_digits(digits)
    # For the others, the test of the term is that of its one odds ratio.
    tested = [t for t in terms if t.curved or len(t.columns) * fitted.family.n_logits > 1]
    if tests is None:
        tests = whole_term_tests(fitted, tested, trained, Budget())
        tests |= whole_term_tests(fitted, [t for t in terms if t not in tested], trained, Budget())
    pairs = fitted.kind.log_odds()
    adjusted = _Column(trained, units)
    frame = trained.frame
    crude_fits = CrudeFits(trained, frame, crude_budget or Budget(math.inf))
    test_budget = Budget()
    rows: dict[LogOdds, list[dict[str, Any]]] = {pair: [] for pair in pairs}
    test_kinds: dict[str, dict[str, None]] = {}  # by "crude" and "adjusted", as ordered sets
    with progress.task("Fitting each variable alone"):
        for term in terms:
            alone = crude_fits.of(term)
            columns = {"crude": _Column(alone, units) if alone else None, "adjusted": adjusted}
            term_p = dict.fromkeys(columns, np.nan)
            if term.factors in tests:
                own_tests = _crude_test(alone, term, test_budget), tests.get(term.factors)
                for kind, test in zip(columns, own_tests, strict=True):
                    if test is not None:
                        term_p[kind] = test.p_value
                    if test is not None and term in tested:
                        test_kinds.setdefault(kind, {})[retold(test.test)] = None
            # A term is the same in another model if it is of the same expressions.
            key = repr([fitted.encoding.factors[i].expr for i in term.factors])
            layout = {"curve": term.curved, "term": key, "whole": term in tested}
            for line, pair in product(_lines(trained, frame, term, shown, chosen), pairs):
                row = _row(fitted, term, line, pair, columns=columns, term_p=term_p)
                rows[pair].append(row | layout)
    table = pd.DataFrame([row for own in rows.values() for row in own])
    untested = [term.label for term in tested if tests.get(term.factors, 1) is None]
    notes = _notes(fitted) + _crude_notes(crude_fits)
    if (fitted.separated or crude_fits.by_firth) and fitted.profile is None and fitted.has_errors:
        notes.append(retold(NO_WALD_LIMITS))
    notes += _term_notes(fitted, terms, test_kinds, untested)
    each = tr(
        "Odds of each class of {outcome} rather than {against}",
        outcome=fitted.outcome.shown,
        against=pairs[0].against,
    )
    return PaperTable(
        table, fitted.kind.title(pairs[0]) if len(pairs) == 1 else each, notes, digits
    )


def check_digits(digits: int | None) -> None:
    if digits is not None:
        check_number("digits", digits, 0, MOST_DIGITS, whole=True)


def _subject(fitted: Fitted) -> tuple[str, ...]:
    """What the odds ratios are of."""
    pairs = fitted.kind.log_odds()
    return fitted.outcome.name, *(name for pair in pairs for name in (pair.event, pair.against))


def paper_tables(
    models: list[Trained], titles: Sequence[str] | None, per: Any, between: Any, digits: int | None
) -> PaperTable:
    """Several models of one outcome, side by side."""
    titles = titles or [tr("Model {i}", i=i + 1) for i in range(len(models))]
    if not len(titles) == len(set(titles)) == len(models):
        raise OptionError(f"names needs a different name for each of the {len(models)} models.")
    each = dict(zip(titles, models, strict=True))
    fits = [trained.fitted for trained in each.values()]
    if len(set(map(_subject, fits))) > 1:
        raise OptionError("Models side by side must have the same outcome and event.")
    straight = list(map(straight_numbers, fits))
    curved = [
        {v.name for v in fit.variables} - own for fit, own in zip(fits, straight, strict=True)
    ]

    def own(given: Any, takers: list[set[str]], i: int) -> Any:
        """What no model takes goes to each, which refuses it."""
        if not isinstance(given, Mapping):
            return given
        return {k: v for k, v in given.items() if k in takers[i] or k not in set().union(*takers)}

    tables = [
        paper_table(trained, own(per, straight, i), between=own(between, curved, i), digits=digits)
        for i, trained in enumerate(models)
    ]
    sizes = "; ".join(f"{name}: {fit.n:,.10g}" for name, fit in zip(each, fits, strict=True))
    notes = [
        tr(
            "OR, odds ratio; CI, confidence interval. Observations in each model: {sizes}.",
            sizes=sizes,
        )
    ]
    if len({fit.n for fit in fits}) > 1:
        notes.append(
            tr("Counts and crude odds ratios are on the rows of the first model with that term.")
        )
    for note in dict.fromkeys(note for table in tables for note in table.notes[1:]):
        whose = [name for name, table in zip(each, tables, strict=True) if note in table.notes]
        notes.append(note if len(whose) == len(each) else f"{', '.join(whose)}: {note}")
    return side_by_side(tables, list(each), notes)


def _notes(fitted: Fitted) -> list[str]:
    spec = fitted.spec
    notes = [
        tr(
            "OR, odds ratio; CI, confidence interval. Both columns use the same {n:,.10g} "
            "observations.",
            n=fitted.n,
        )
    ]
    if spec.subset:
        notes.append(tr("Only rows where {subset} are used.", subset=spec.subset))
    if count := fitted.estimates.n_imputations:
        notes.append(
            tr(
                "Counts are rounded means over {count} imputations, and odds ratios are pooled.",
                count=count,
            )
        )
    if fitted.sampling and spec.weights:
        notes.append(
            tr(
                "{weights} holds sampling weights: counts are of real rows, and percentages and odds "
                "ratios are weighted.",
                weights=spec.weights,
            )
        )
    elif spec.weights:
        notes.append(
            tr("{weights} holds frequency weights, which the counts add up.", weights=spec.weights)
        )
    if fitted.n_sets:
        sets = spec.roles[fitted.kind.set_role]
        notes.append(
            tr(
                "Both are conditional on the {n_sets:,.10g} sets of {sets}.",
                n_sets=fitted.n_sets,
                sets=sets,
            )
        )
    if names := [own.name for own in fitted.kind.groupings]:
        notes.append(
            tr(
                "Both compare rows within a group of {names}. The crude fits have random intercepts "
                "only.",
                names=", ".join(names),
            )
        )
    if spec.offset:
        notes.append(tr("Both columns have the offset {offset}.", offset=spec.offset))
    notes.append(
        validity.why_no_errors(fitted)
        or tr(
            "Each model's terms are adjusted for one another. Intervals: {fitted}.",
            fitted=interval_kind(fitted),
        )
    )
    if texts := [variable.name for variable in fitted.variables if variable.kind == "text"]:
        notes.append(tr("Also adjusted for the words of {texts}.", texts=listing(texts)))
    if fitted.method == "firth":
        notes.append(tr("Adjusted estimates are by Firth's method."))
    return notes


def _crude_notes(fits: CrudeFits) -> list[str]:
    notes = [
        tr(
            "There are no crude odds ratios for {terms}, as {reason}.",
            terms=listing(terms),
            reason=reason,
        )
        for reason, terms in fits.left_out.items()
    ]
    if fits.by_firth:
        names = ", ".join(fits.by_firth)
        notes.append(
            tr(
                "Crude estimates are by Firth's method, owing to separation, for: {names}.",
                names=names,
            )
        )
    return notes


def _term_notes(
    fitted: Fitted, terms: list[Term], test_kinds: dict[str, dict[str, None]], untested: list[str]
) -> list[str]:
    notes = []
    if test_kinds:
        kinds = {column: ", ".join(found) for column, found in test_kinds.items()}
        how = next(iter(kinds.values()))
        if len(set(kinds.values())) > 1:
            how = tr(
                "crude: {crude}; adjusted: {adjusted}",
                crude=kinds["crude"],
                adjusted=kinds["adjusted"],
            )
        across = tr(", across all classes") if fitted.family.n_logits > 1 else ""
        notes.append(
            tr(
                "An overall p tests a term's columns together{across} ({how}).",
                across=across,
                how=how,
            )
        )
    if untested:
        notes.append(
            tr(
                "The overall test of {untested} is slow: see model.term_tests().",
                untested=listing(untested),
            )
        )
    if any(term.curved for term in terms):
        notes.append(
            tr(
                "A curve has no single OR. It is compared at two values, and may rise and fall "
                "between them, so judge it by its overall test or its plot."
            )
        )
    if any(len(term.factors) > 1 for term in terms):
        notes.append(
            tr(
                "A variable in an interaction has its adjusted OR where the other is at its median, "
                "or its baseline level. An interaction's row is a ratio of odds ratios."
            )
        )
    if fitted.aliased:
        notes.append(tr("An empty adjusted OR rests on a redundant column."))
    return notes
