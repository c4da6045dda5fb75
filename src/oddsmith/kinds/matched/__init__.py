"""Matched sets and discrete choice, by the conditional likelihood (Breslow and Day 1980, ch. 7).

Each set has an intercept of its own, which drops out once its number of events is given. So only
comparisons within a set can be estimated or predicted.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.estimates import Estimates
from oddsmith.engine.likelihood import Rows
from oddsmith.errors import DataError, listing
from oddsmith.kinds.base import DeclaredOrder, Feature, Keywords, Kind, LogOdds, Scores
from oddsmith.kinds.matched.loss import Conditional
from oddsmith.kinds.matched.sets import ROLE
from oddsmith.kinds.rule import Rule
from oddsmith.language import later, tr
from oddsmith.runtime.arrays import Array, BoolArray, FloatArray, IndexArray
from oddsmith.terms import graph
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.graph import Node
from oddsmith.terms.outcome import Outcome, with_baseline

MAX_SET_WORK = 10_000_000  # a set's rows times its events, or its other rows if those are fewer
TIE = 1 - 1e-12  # equal rows can differ in the last bits of their probabilities
_NO_LEVEL = later(
    "A matched model has no intercept, so it gives no probability to a row by itself, "
    "only beside the other rows of its set."
)


@dataclass(frozen=True, eq=False)
class Matched(Kind):
    column: str  # of the sets
    heading = later("Conditional logistic regression")
    intercept = "absent"
    set_role = ROLE
    refusals: ClassVar[Mapping[Feature, str]] = {
        "lone probabilities": later(
            "{no_level} So it has no marginal effects, expected shares or probability plots. Use "
            "its odds ratios, or predict whole sets.",
            no_level=_NO_LEVEL,
        ),
        "thresholds": "A matched model predicts the likeliest row of each set, so it takes no "
        "threshold or costs.",
        "partitions": "A matched set may lie in several partitions, so its rows must be in memory.",
        "class pairs": "A matched model gives the odds of its event. For the other class, fit again "
        "with event=.",
        "Firth's method": "Firth's method is not offered for matched sets. Use a penalty, such as "
        "alpha='cv'.",
        "gradient descent": "Gradient descent is for teaching, with independent rows.",
        "trials": "With matched, give a row to each member of a set, not counts of trials.",
        "strata": "strata are a survey's. The sets of a matched study, which R calls strata, are "
        "given by matched alone.",
        "multiple imputation": "Imputation here does not know of sets. Impute elsewhere, fit each "
        "table with matched, and join the fits with oddsmith.pool.",
        "multiclass": "With matched, the outcome has two classes. For a choice among several, give "
        "a row to each alternative, and mark the one that was chosen.",
    }

    @classmethod
    def is_asked_for(cls, keywords: Keywords) -> bool:
        return keywords.matched is not None

    @classmethod
    def settled(cls, outcome: Outcome, keywords: Keywords, declared: DeclaredOrder) -> Outcome:
        if len(outcome.classes) > 2:
            raise DataError(
                f"{outcome.name!r} has {listing(outcome.classes)}. {cls.refusals['multiclass']}"
            )
        return with_baseline(outcome, keywords.event, keywords.reference, declared.levels)

    @classmethod
    def of(cls, outcome: Outcome, keywords: Keywords) -> "Matched":
        return cls(outcome, str(keywords.matched))

    @classmethod
    def informative(cls, y: IndexArray, sets: IndexArray, place: Callable[[int], str]) -> BoolArray:
        """The rows of the sets in which the outcome varies."""
        sizes, one_class = np.bincount(sets), np.empty(sets.max(initial=-1) + 1, dtype=y.dtype)
        one_class[sets] = y
        alike = np.bincount(sets, y == one_class[sets])
        work = sizes * np.minimum(alike, sizes - alike)
        if work.max(initial=0) > MAX_SET_WORK:
            worst = int(work.argmax())
            raise DataError(
                f"The set of {place(int((sets == worst).argmax()))} has {sizes[worst]:,} rows, which "
                f"is too many with so many events: rows times events may reach {MAX_SET_WORK:,}. Sets "
                "that large need no conditioning. Leave out matched, and add the sets as a term, "
                "in C()."
            )
        return (work > 0)[sets]

    @property
    def scoring_keywords(self) -> dict[str, str]:
        return {ROLE: self.column}

    @property
    def _event(self) -> int:
        return 1 - self.outcome.baseline

    @cached_property
    def family(self) -> Conditional:
        return Conditional(self._event)

    def is_sound(self, extras: FloatArray) -> bool:
        return len(self.outcome.classes) == 2

    def _by_class(self, of_event: Array, of_other: Array) -> Array:
        return np.array([of_other, of_event] if self._event else [of_event, of_other])

    def relative(self, values: FloatArray, roles: Mapping[str, Array]) -> FloatArray:
        return values - _highest_in_set(values, _codes(roles))

    def log_probabilities(self, scores: Scores) -> FloatArray:
        """That each row is the event, if its set has one. Rows with no score are not in the set."""
        codes, below_top = _codes(scores.roles), self.relative(scores.values[0], scores.roles)
        odds, is_top = np.exp(below_top), below_top == 0
        of_top, of_rest = (
            np.bincount(codes, np.where(own, odds, 0))[codes] for own in (is_top, below_top < 0)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            total, others = np.log(of_top + of_rest), np.log((of_top - odds) + of_rest)
        return self._by_class(below_top - total, others - total)

    def judged(self, scores: Scores, y: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Given each set's number of events, which must be neither none nor all of its rows."""
        no_columns = DenseDesign.centred(np.empty((len(y), 0)), intercept=False)
        rows = Rows(no_columns, y, offset=scores.values, units={ROLE: _codes(scores.roles)})
        yes, no, losses = self.family.by_row(rows, np.empty((1, 0)))
        return np.log(np.maximum(self._by_class(yes, no), 1e-300)), losses

    def decide(
        self,
        rule: Rule,
        probabilities: FloatArray,
        sets: IndexArray | None,
        y: IndexArray | None = None,
    ) -> IndexArray:
        """The likeliest row of each set or, given `y`, as many as it has events; ties included."""
        assert sets is not None
        p, codes = probabilities[self._event], pd.factorize(sets)[0]
        if y is None:
            least = _highest_in_set(p, codes)
        else:
            sizes, n_events = np.bincount(codes), np.bincount(codes, y == self._event).astype(int)
            least = p[np.lexsort([-p, codes])][np.cumsum(sizes) - sizes + n_events - 1][codes]
        return np.where(p >= least * TIE, self._event, 1 - self._event)

    def relative_graph(self, value: Node) -> Node:
        return value - graph.over_set("max", value, self.column)

    def graph(self, scores: list[Node], extras: FloatArray) -> list[Node]:
        odds = graph.exp(self.relative_graph(scores[0]))
        p = odds / graph.over_set("sum", odds, self.column)
        return [graph.node(1) - p, p][:: 1 if self._event else -1]

    def decision_graph(self, rule: Rule, probabilities: list[Node]) -> Node:
        p = probabilities[self._event]
        least = graph.over_set("max", p, self.column) * TIE
        return graph.case((p >= least, self._event), (p < least, 1 - self._event))

    @property
    def equations(self) -> list[LogOdds]:
        classes = self.outcome.classes
        return [LogOdds(classes[self._event], classes[1 - self._event], np.ones(1), self._event)]

    def title(self, equation: LogOdds) -> str:
        return tr(
            "Odds of {outcome} = {event} rather than {against}, within a set",
            outcome=self.outcome.shown,
            event=equation.event,
            against=equation.against,
        )

    def log_probability_errors(
        self, estimates: Estimates, encoding: Encoding, frame: Frame, scores: Scores
    ) -> FloatArray:
        """log p has the gradient x less its set's mean x, and log(1 - p) that times the odds."""
        assert estimates.root is not None
        probabilities, codes = self.probabilities(scores), _codes(scores.roles)
        p, encoded, squares = (
            probabilities[self._event],
            encoding.encode(frame),
            np.zeros(len(codes)),
        )
        for direction in estimates.root[0].T:
            side = encoded.times(direction[None], False)[0]
            squares += (side - np.bincount(codes, np.nan_to_num(p * side))[codes]) ** 2
        error, rest = np.sqrt(squares), probabilities[1 - self._event]
        return self._by_class(error, np.where(rest > 0, error * p / rest, 0))


def _codes(roles: Mapping[str, Array]) -> IndexArray:
    return pd.factorize(roles[ROLE])[0]


def _highest_in_set(values: FloatArray, codes: IndexArray) -> FloatArray:
    """For each row. NaN is passed over."""
    highest = np.full(codes.max(initial=-1) + 1, -np.inf)
    np.maximum.at(highest, codes, np.where(np.isnan(values), -np.inf, values))
    return highest[codes]
