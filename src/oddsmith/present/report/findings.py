"""The findings in plain sentences. They speak of associations, never of causes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from oddsmith.analysis.inference.comparisons import Comparisons
from oddsmith.analysis.inference.parallel import untested
from oddsmith.analysis.inference.terms import Term
from oddsmith.analysis.inference.typical import variable_named
from oddsmith.data.values import MISSING_LEVEL
from oddsmith.errors import listing
from oddsmith.kinds import LogOdds
from oddsmith.language import later, tr
from oddsmith.present.evaluation import Evaluation
from oddsmith.present.paper import Tests
from oddsmith.present.text import SMALLEST_P, journal_figures, journal_ratio
from oddsmith.present.words import top_words
from oddsmith.terms.factors import Categorical
from oddsmith.training.fitted import Fitted

CLEAR = 0.05  # the p-value that matches the 95% intervals
MOST_RATIOS = 5  # put into sentences
MOST_WORDS = 6  # for one class, and classes that get words
MOST_JOINED = 8  # names in one sentence
_WHERE = {
    "test": later("On the test data"),
    "out-of-fold": later("On rows held out in cross-validation"),
    "optimism-corrected": later("After a bootstrap correction for optimism"),
    "in-sample": later("On its own training rows, which flatter it"),
}
Ratios = Mapping[LogOdds, Mapping[str, Any]]  # log_odds_ratios, for each pair of classes


def performance(result: Evaluation) -> list[str]:
    """Discrimination, then calibration, then what the rule finds."""
    outcome, values = result.fitted.outcome, result.metrics
    where, auc, sentences = _WHERE[result.source], values["auc"], []
    area = f"{auc:.2f}"
    if not np.isnan(values.get("auc_low", np.nan)):
        area = tr(
            "{auc:.2f}, 95% interval {auc_low:.2f} to {auc_high:.2f}",
            auc=auc,
            auc_low=values["auc_low"],
            auc_high=values["auc_high"],
        )
    if outcome.event is None:
        if not np.isnan(agreeing := values.get("concordance", np.nan)):
            sentences.append(
                tr(
                    "{where}, of two rows in different classes the model puts the right one higher in "
                    "{agreeing:.0%} of pairs (concordance {agreeing:.2f}). Chance would give 50%.",
                    where=where,
                    agreeing=agreeing,
                )
            )
        elif not np.isnan(auc):
            sentences.append(
                tr(
                    "{where}, the model tells each class from the rest with a mean AUC of {area}. "
                    "Chance would give 0.50.",
                    where=where,
                    area=area,
                )
            )
        return sentences
    event, other = outcome.classes[outcome.event], outcome.classes[outcome.baseline]
    if np.isnan(auc):
        return []
    if result.fitted.n_sets:
        return [
            tr(
                "{where}, the model ranks “{event}” above “{other}” in {auc:.0%} of pairs from the "
                "same set (AUC {area}). Chance would give 50%.",
                where=where,
                event=event,
                other=other,
                auc=auc,
                area=area,
            )
        ]
    sentences.append(
        tr(
            "{where}, the model ranks “{event}” above “{other}” in {auc:.0%} of pairs (AUC "
            "{area}). Chance would give 50%.",
            where=where,
            event=event,
            other=other,
            auc=auc,
            area=area,
        )
    )
    sentences.append(_calibration(result, event))
    if values["sensitivity"] > 0 and values["specificity"] > 0 and values["ppv"] > 0:
        sentences.append(
            tr(
                "At a threshold of {threshold:.3g} it finds {sensitivity:.0%} of the “{event}” rows, "
                "and {ppv:.0%} of its alarms are right.",
                threshold=result.fitted.rule.threshold,
                sensitivity=values["sensitivity"],
                event=event,
                ppv=values["ppv"],
            )
        )
    return sentences


def _calibration(result: Evaluation, event: str) -> str:
    values = result.metrics
    ratio, slope = values["observed_expected"], values["calibration_slope"]
    text = tr(
        "There are {ratio:.2f} times as many “{event}” rows as it expects", ratio=ratio, event=event
    )
    if values.get("observed_expected_low", 1) > 1:
        text += tr(", so its probabilities run low")
    elif values.get("observed_expected_high", 1) < 1:
        text += tr(", so its probabilities run high")
    if np.isnan(slope):
        return f"{text}."
    return tr(
        "{text}. The calibration slope is {slope:z.2f}: 1 is ideal, and less means too extreme.",
        text=text,
        slope=slope,
    )


@dataclass(frozen=True, slots=True)
class _Ratio:
    """One log odds ratio that stands out from zero."""

    term: Term
    column: int
    pair: LogOdds
    estimate: float
    limits: tuple[float, float] | None
    strength: float  # the highest is told first


def _strength(p: float, z: float) -> float:
    """The normal deviate that has this p-value or, where that has underflowed, about `z`."""
    return float(-ndtri(p / 2)) if p > 1e-300 else max(abs(z), 38)


def _standing_out(term: Term, shown: Comparisons, ratios: Ratios) -> list[_Ratio]:
    """Those whose interval leaves out 1 or, in a penalised fit, that are not 1."""
    first, last = np.searchsorted(shown.columns, [term.columns[0], term.columns[-1] + 1])
    found = []
    for pair, columns in ratios.items():
        for i in range(first, last):
            estimate = columns["estimate"][i]
            limits = (columns["low"][i], columns["high"][i]) if "low" in columns else None
            if (limits[0] > 0 or limits[1] < 0) if limits else estimate != 0:
                strength = (
                    _strength(columns["p_value"][i], estimate / columns["std_error"][i])
                    if limits
                    else abs(estimate)
                )
                found.append(_Ratio(term, int(shown.columns[i]), pair, estimate, limits, strength))
    return found


def associations(
    fitted: Fitted, terms: list[Term], shown: Comparisons, ratios: Ratios, tests: Tests
) -> list[str]:
    """A term with a test in `tests` is judged by it, and any other by its intervals."""
    clear: list[_Ratio] = []
    whole: list[tuple[float, str]] = []  # sentences, with their strengths
    unclear, not_single = [], []
    for term in terms:
        if np.isin(term.columns, fitted.aliased).all():
            continue
        p = np.nan if (test := tests.get(term.factors)) is None else test.p_value
        strength = 0.0 if test is None else _strength(p, test.chi2**0.5)
        if len(term.factors) > 1:
            whole += [] if np.isnan(p) else [(strength, _interaction(fitted, term, p))]
            continue
        if fitted.encoding.factors[term.factors[0]].supervised and not len(term.wider):
            whole += _across_bins(fitted, term)
            continue
        interacts = len(term.wider) > 0 or int(term.columns[0]) in shown.held
        # Of many levels, one often differs by chance alone.
        is_single = not (term.curved or fitted.encoding.factors[term.factors[0]].supervised)
        own = [] if not is_single or p >= CLEAR else _standing_out(term, shown, ratios)
        clear += own
        if p < CLEAR and not own:
            whole.append((strength, _as_a_whole(fitted, term, p)))
        by_interval = (
            np.isnan(p) and fitted.has_errors and len(term.columns) == 1 and not term.curved
        )
        by_interval &= fitted.profile is not None or term.columns[0] not in fitted.infinite
        if not interacts and (p >= CLEAR or (by_interval and not own)):
            unclear.append(term.label)
        if (interacts and not p >= CLEAR) or (term.curved and np.isnan(p)):
            not_single.append(term.label)
    clear.sort(key=lambda found: -found.strength)
    whole += [(found.strength, _sentence(fitted, shown, found)) for found in clear[:MOST_RATIOS]]
    sentences = [sentence for _, sentence in sorted(whole, key=lambda pair: -pair[0])]
    if len(clear) > MOST_RATIOS:
        sentences.append(tr("The table has {count:,} more.", count=len(clear) - MOST_RATIOS))
    if unclear:
        sentences.append(
            tr(
                "The data show no clear association for {unclear}; that does not prove there is none.",
                unclear=_joined(unclear),
            )
        )
    sentences += _words(fitted)
    if not_single:
        sentences.append(
            tr(
                "No single odds ratio describes {not_single}: see the effect plots.",
                not_single=_joined(not_single),
            )
        )
    return sentences


def _across_bins(fitted: Fitted, term: Term) -> list[tuple[float, str]]:
    """Its riskiest bin against its safest, gaps aside. Nothing if it has only one."""
    factor = fitted.encoding.factors[term.factors[0]]
    assert factor.levelled is not None
    effects = factor.by_level(False)[:, 0] * fitted.coefficients[0, term.columns[0]]
    by_bin = dict(zip(factor.levelled.levels, effects, strict=True))
    ranked = sorted(by_bin.keys() - {MISSING_LEVEL}, key=by_bin.__getitem__)
    if not ranked or not (spread := by_bin[ranked[-1]] - by_bin[ranked[0]]):
        return []
    sentence = tr(
        "The odds of “{event}” are {size} times as high where {term} is {high} as where it is {low}.",
        event=fitted.kind.equations[0].event,
        size=journal_ratio(np.exp(spread), np.nan, np.nan, None),
        term=term.label,
        high=listing([ranked[-1]]),
        low=listing([ranked[0]]),
    )
    return [(spread, sentence)]


def _p(value: float) -> str:
    return f"p < {SMALLEST_P}" if value < SMALLEST_P else f"p = {value:.3f}"


def _interaction(fitted: Fitted, term: Term, p: float) -> str:
    first, *others = (fitted.encoding.factors[i].label for i in term.factors)
    name, others_text = fitted.outcome.shown, _joined(others)
    if p < CLEAR:
        return tr(
            "The association of {first} with {name} depends on {others_text} ({p}).",
            first=first,
            name=name,
            others_text=others_text,
            p=_p(p),
        )
    return tr(
        "There is no clear sign that the association of {first} with {name} depends on "
        "{others_text} ({p}).",
        first=first,
        name=name,
        others_text=others_text,
        p=_p(p),
    )


def _as_a_whole(fitted: Fitted, term: Term, p: float) -> str:
    """For a term that matters, but has no odds ratios or none that is clear."""
    if term.curved:
        return tr(
            "The odds change along a curve in {term} ({p}), which no single odds ratio describes: "
            "see its plot.",
            term=term.label,
            p=_p(p),
        )
    factor = fitted.encoding.categories.get(term.factors[0])
    outcome = fitted.outcome
    name = outcome.shown
    if factor is None or outcome.event is None or len(term.wider):
        return tr(
            "As a whole, {term} is associated with {name} ({p}), though no single odds ratio in "
            "the table shows it.",
            term=term.label,
            name=name,
            p=_p(p),
        )
    log_odds = np.zeros(len(factor.levels))
    log_odds[factor.coded(len(term.columns) < len(log_odds))] = fitted.coefficients[0, term.columns]
    return tr(
        "As a whole, {term} is associated with {name} ({p}): the odds of “{classes}” are "
        "highest for “{levels}” and lowest for “{levels2}”.",
        term=term.label,
        name=name,
        p=_p(p),
        classes=outcome.classes[outcome.event],
        levels=factor.levels[log_odds.argmax()],
        levels2=factor.levels[log_odds.argmin()],
    )


def _subject(fitted: Fitted, shown: Comparisons, found: _Ratio) -> str:
    index = found.term.factors[0]
    factor = fitted.encoding.factors[index]
    if isinstance(factor, Categorical):
        columns = found.term.columns
        reduced = len(columns) < len(factor.levels)
        level = factor.levels[factor.coded(reduced)[found.column - columns[0]]]
        if not reduced:
            return tr("{factor} being “{level}”", factor=factor.label, level=level)
        return tr(
            "{factor} “{level}”, compared with “{levels}”,",
            factor=factor.label,
            level=level,
            levels=factor.levels[factor.baseline],
        )
    if factor.unit == "SD":
        return tr("A rise of one standard deviation in {factor}", factor=factor.label)
    if factor.expr.boolean:
        return tr("“{factor}” being true rather than false", factor=factor.label)
    plain = factor.expr.op == "column" and index not in shown.units
    if plain and (variable := variable_named(fitted, factor.expr.name)).binary:
        if variable.kind == "boolean":
            return tr("{factor} being true rather than false", factor=factor.label)
        return tr("{factor} being 1 rather than 0", factor=factor.label)
    return tr(
        "A rise of {index} in {factor}", index=shown.units.get(index, "1"), factor=factor.label
    )


def _sentence(fitted: Fitted, shown: Comparisons, found: _Ratio) -> str:
    outcome = fitted.outcome
    one_of_several = outcome.event is None and found.pair.against in outcome.classes
    where = tr(", at {held}", held=shown.held[found.column]) if found.column in shown.held else ""
    size, interval = journal_ratio(np.exp(min(found.estimate, 700)), np.nan, np.nan, None), ""
    if found.limits is not None:
        a, b, c = np.exp(np.clip([found.estimate, *found.limits], None, 700))
        size, low, high = journal_figures(a, b, c, None)
        interval = tr(" (95% interval {low} to {high})", low=low, high=high)
    event = tr("{outcome} being “{event}”", outcome=outcome.shown, event=found.pair.event)
    if one_of_several:
        event = tr(
            "{outcome} being “{event}” rather than “{against}”",
            outcome=outcome.shown,
            event=found.pair.event,
            against=found.pair.against,
        )
    elif found.pair.own_class is None:
        event = tr("{outcome} being in a higher class", outcome=outcome.shown)
    subject, direction = (
        _subject(fitted, shown, found),
        tr("higher") if found.estimate > 0 else tr("lower"),
    )
    return tr(
        "{subject} goes with {direction} odds of {event}{where}: {size} times as high{interval}.",
        subject=subject,
        direction=direction,
        event=event,
        where=where,
        size=size,
        interval=interval,
    )


def proportional_odds(tests: pd.DataFrame) -> list[str]:
    """`tests` is from parallel_tests. The more terms there are, the more proof each needs."""
    left_out, tests = untested(tests), tests[tests["p_value"].notna()]
    if tests.empty:
        return left_out
    doubtful = tests["label"][tests["p_value"] < CLEAR / len(tests)].tolist()
    if not doubtful:
        return [
            tr(
                "The data give no clear sign that an odds ratio differs from one cutpoint to another."
            ),
            *left_out,
        ]
    return [
        tr(
            "The odds ratio of {doubtful} differs from one cutpoint to another, so the figure "
            "here is only an average. See parallel_tests(), or fit the classes as unordered.",
            doubtful=_joined(doubtful),
        ),
        *left_out,
    ]


def _words(fitted: Fitted) -> list[str]:
    sentences = []
    for term, columns in fitted.encoding.terms.items():
        if (factor := fitted.encoding.factors[term[0]]).words:
            for name, own in list(top_words(fitted, columns, MOST_WORDS).items())[:MOST_WORDS]:
                top = _joined(list(dict.fromkeys(f"“{factor.words[j].strip()}”" for j in own)))
                sentences.append(
                    tr(
                        "In {factor}, {top} point most to “{name}”.",
                        factor=factor.label,
                        top=top,
                        name=name,
                    )
                )
    return sentences


def _joined(names: list[str]) -> str:
    if len(names) > MOST_JOINED:
        names = [
            *names[: MOST_JOINED - 1],
            tr("{count:,} others", count=len(names) - MOST_JOINED + 1),
        ]
    return (
        names[0]
        if len(names) == 1
        else tr("{names} and {names2}", names=", ".join(names[:-1]), names2=names[-1])
    )
