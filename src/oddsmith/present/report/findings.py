"""The findings in plain sentences. They speak of associations, never of causes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.analysis.inference.comparisons import Comparisons
from oddsmith.analysis.inference.terms import Term
from oddsmith.analysis.inference.typical import variable_named
from oddsmith.kinds import LogOdds
from oddsmith.present.evaluation import Evaluation
from oddsmith.present.paper import Tests
from oddsmith.present.text import SMALLEST_P, ratio, ratio_with_limits
from oddsmith.present.words import top_words
from oddsmith.terms.factors import Categorical
from oddsmith.training.fitted import Fitted

CLEAR = 0.05  # the p-value that matches the 95% intervals
MOST_RATIOS = 5  # put into sentences
MOST_WORDS = 6  # for one class, and classes that get words
MOST_JOINED = 8  # names in one sentence
Ratios = Mapping[LogOdds, Mapping[str, Any]]  # log_odds_ratios, for each pair of classes


def performance(result: Evaluation) -> list[str]:
    outcome = result.fitted.outcome
    values = result.metrics
    where = {
        "test": "On the test data",
        "out-of-fold": "On rows held out in cross-validation",
        "optimism-corrected": "After a bootstrap correction for optimism",
        "in-sample": "On its own training rows, which flatter it",
    }[result.source]
    if result.fitted.n_sets and outcome.event is not None:
        event, other = outcome.classes[outcome.event], outcome.classes[outcome.baseline]
        return [
            f"{where}, the model ranks “{event}” above “{other}” in {values['auc']:.0%} of pairs "
            f"from the same set (AUC {values['auc']:.2f}). Chance would give 50%."
        ]
    commonest = outcome.classes[int(np.argmax(result.shares))]
    rows = "rows, as weighted" if result.fitted.sampling else "rows"
    right, by_guess = (f"{share:.0%}" for share in (values["accuracy"], result.shares.max()))
    overall = f"{where}, the model is right for {right} of {rows}. "
    if (gain := round(values["accuracy"] - result.shares.max(), 12)) <= 0 or right == by_guess:
        overall += f"That is {'no' if gain <= 0 else 'barely'} better than always answering "
        overall += f"“{commonest}”, which would be right for {by_guess}."
    else:
        overall += f"Always answering “{commonest}” would be right for {by_guess}."
    if outcome.event is None and not np.isnan(agreeing := values.get("concordance", np.nan)):
        overall += (
            f" Of two rows in different classes, it puts the right one higher in {agreeing:.0%} of "
            f"pairs (concordance {agreeing:.2f})."
        )
    if outcome.event is None or np.isnan(auc := values["auc"]):
        return [overall]
    event, other = outcome.classes[outcome.event], outcome.classes[outcome.baseline]
    precision = values["precision"]
    alarms = (
        "raises no alarm" if np.isnan(precision) else f"{precision:.0%} of its alarms are right"
    )
    return [
        f"{overall} It ranks “{event}” above “{other}” in {auc:.0%} of pairs (AUC {auc:.2f}).",
        f"At a threshold of {result.fitted.rule.threshold:.3g} it finds {values['recall']:.0%} "
        f"of the “{event}” rows, and {alarms}.",
    ]


@dataclass(frozen=True, slots=True)
class _Ratio:
    """One log odds ratio that stands out from zero."""

    term: Term
    column: int
    pair: LogOdds
    estimate: float
    limits: tuple[float, float] | None
    rank: float  # the lowest is told first


def _standing_out(term: Term, shown: Comparisons, ratios: Ratios) -> list[_Ratio]:
    """Those whose interval leaves out 1 or, in a penalised fit, that are not 1."""
    first, last = np.searchsorted(shown.columns, [term.columns[0], term.columns[-1] + 1])
    found = []
    for pair, columns in ratios.items():
        for i in range(first, last):
            estimate = columns["estimate"][i]
            limits = (columns["low"][i], columns["high"][i]) if "low" in columns else None
            if (limits[0] > 0 or limits[1] < 0) if limits else estimate != 0:
                rank = columns["p_value"][i] if limits else -abs(estimate)
                found.append(_Ratio(term, int(shown.columns[i]), pair, estimate, limits, rank))
    return found


def associations(
    fitted: Fitted, terms: list[Term], shown: Comparisons, ratios: Ratios, tests: Tests
) -> list[str]:
    """A term with a test in `tests` is judged by it, and any other by its intervals."""
    clear: list[_Ratio] = []
    whole, unclear, not_single = [], [], []
    for term in terms:
        if np.isin(term.columns, fitted.aliased).all():
            continue
        p = np.nan if (test := tests.get(term.factors)) is None else test.p_value
        if len(term.factors) > 1:
            whole += [] if np.isnan(p) else [_interaction(fitted, term, p)]
            continue
        interacts = len(term.wider) > 0 or int(term.columns[0]) in shown.held
        # Of many levels, one often differs by chance alone.
        own = [] if term.curved or p >= CLEAR else _standing_out(term, shown, ratios)
        clear += own
        if p < CLEAR and not own:
            whole.append(_as_a_whole(fitted, term, p))
        by_interval = (
            np.isnan(p) and fitted.has_errors and len(term.columns) == 1 and not term.curved
        )
        if not interacts and (p >= CLEAR or (by_interval and not own)):
            unclear.append(term.label)
        if (interacts and not p >= CLEAR) or (term.curved and np.isnan(p)):
            not_single.append(term.label)
    clear.sort(key=lambda found: found.rank)
    sentences = [_sentence(fitted, shown, found) for found in clear[:MOST_RATIOS]]
    if len(clear) > MOST_RATIOS:
        sentences.append(f"The table has {len(clear) - MOST_RATIOS:,} more.")
    sentences += whole
    if unclear:
        caution = "that does not prove there is none"
        sentences.append(f"The data show no clear association for {_joined(unclear)}; {caution}.")
    sentences += _words(fitted)
    if not_single:
        sentences.append(
            f"No single odds ratio describes {_joined(not_single)}: see the effect plots."
        )
    return sentences


def _p(value: float) -> str:
    return f"p < {SMALLEST_P}" if value < SMALLEST_P else f"p = {value:.3f}"


def _interaction(fitted: Fitted, term: Term, p: float) -> str:
    first, *others = (fitted.encoding.factors[i].label for i in term.factors)
    claim = f"association of {first} with {fitted.outcome.name} depends on {_joined(others)}"
    if p < CLEAR:
        return f"The {claim} ({_p(p)})."
    return f"There is no clear sign that the {claim} ({_p(p)})."


def _as_a_whole(fitted: Fitted, term: Term, p: float) -> str:
    """For a term that matters, but has no odds ratios or none that is clear."""
    if term.curved:
        curve = f"The odds change along a curve in {term.label} ({_p(p)})"
        return f"{curve}, which no single odds ratio describes: see its plot."
    factor = fitted.encoding.categories.get(term.factors[0])
    outcome = fitted.outcome
    claim = f"As a whole, {term.label} is associated with {outcome.name} ({_p(p)})"
    if factor is None or outcome.event is None or len(term.wider):
        return f"{claim}, though no single odds ratio in the table shows it."
    log_odds = np.zeros(len(factor.levels))
    log_odds[factor.coded(len(term.columns) < len(log_odds))] = fitted.coefficients[0, term.columns]
    return (
        f"{claim}: the odds of “{outcome.classes[outcome.event]}” are highest for "
        f"“{factor.levels[log_odds.argmax()]}” and lowest for “{factor.levels[log_odds.argmin()]}”."
    )


def _subject(fitted: Fitted, shown: Comparisons, found: _Ratio) -> str:
    index = found.term.factors[0]
    factor = fitted.encoding.factors[index]
    if isinstance(factor, Categorical):
        columns = found.term.columns
        reduced = len(columns) < len(factor.levels)
        level = factor.levels[factor.coded(reduced)[found.column - columns[0]]]
        against = f", compared with “{factor.levels[factor.baseline]}”," if reduced else ""
        return f"{factor.label} “{level}”{against}"
    if factor.unit == "SD":
        return f"A rise of one standard deviation in {factor.label}"
    if factor.expr.boolean:
        return f"“{factor.label}” being true rather than false"
    plain = factor.expr.op == "column" and index not in shown.units
    if plain and (variable := variable_named(fitted, factor.expr.name)).binary:
        change = "true rather than false" if variable.kind == "boolean" else "1 rather than 0"
        return f"{factor.label} being {change}"
    return f"A rise of {shown.units.get(index, '1')} in {factor.label}"


def _sentence(fitted: Fitted, shown: Comparisons, found: _Ratio) -> str:
    outcome = fitted.outcome
    one_of_several = outcome.event is None and found.pair.against in outcome.classes
    against = f" rather than “{found.pair.against}”" if one_of_several else ""
    where = f", at {shown.held[found.column]}" if found.column in shown.held else ""
    size = f"{ratio(found.estimate)} times as high"
    if found.limits is not None:
        odds, limits = ratio_with_limits(found.estimate, *found.limits)
        size = f"{odds} times as high (95% interval {limits})"
    event = (
        f"“{found.pair.event}”{against}"
        if found.pair.own_class is not None
        else "in a higher class"
    )
    return (
        f"{_subject(fitted, shown, found)} goes with {'higher' if found.estimate > 0 else 'lower'} "
        f"odds of {outcome.name} being {event}{where}: {size}."
    )


def proportional_odds(tests: pd.DataFrame) -> list[str]:
    """`tests` is from parallel_tests. The more terms there are, the more proof each needs."""
    if tests.empty:
        return []
    doubtful = tests["label"][tests["p_value"] < CLEAR / len(tests)].tolist()
    if not doubtful:
        return [
            "The data give no clear sign that an odds ratio differs from one cutpoint to another."
        ]
    return [
        f"The odds ratio of {_joined(doubtful)} differs from one cutpoint to another, so the figure "
        "here is only an average. See parallel_tests(), or fit the classes as unordered."
    ]


def _words(fitted: Fitted) -> list[str]:
    sentences = []
    for term, columns in fitted.encoding.terms.items():
        if (factor := fitted.encoding.factors[term[0]]).words:
            for name, own in list(top_words(fitted, columns, MOST_WORDS).items())[:MOST_WORDS]:
                top = _joined(list(dict.fromkeys(f"“{factor.words[j].strip()}”" for j in own)))
                sentences.append(f"In {factor.label}, {top} point most to “{name}”.")
    return sentences


def _joined(names: list[str]) -> str:
    if len(names) > MOST_JOINED:
        names = [*names[: MOST_JOINED - 1], f"{len(names) - MOST_JOINED + 1:,} others"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
