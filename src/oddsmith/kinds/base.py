"""What a kind of model gives. The defaults suit one score a row, on independent rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Protocol, Self

import numpy as np

from oddsmith.engine.estimates import Estimand, Estimates
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit
from oddsmith.engine.likelihood.rows import RandomRows
from oddsmith.engine.mixed.family import Approximation
from oddsmith.errors import NotValidError, OptionError
from oddsmith.kinds.rule import Rule
from oddsmith.language import later, retold
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array, BoolArray, FloatArray, IndexArray, RowIndex
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.graph import Node
from oddsmith.terms.grouping import Grouping
from oddsmith.terms.outcome import Outcome
from oddsmith.terms.random import RandomTerms

# What a kind may have to refuse.
Feature = Literal[
    "Firth's method",
    "gradient descent",
    "trials",
    "strata",
    "multiple imputation",
    "multiclass",  # that keyword, with any value but its default
    "class pairs",  # a chosen event or reference class
    "joint inference",  # whatever needs the covariance between logits
    "lone probabilities",  # of a row by itself, as marginal effects and effect plots take them
    "thresholds",
    "partitions",
    "matched sets",
    "sampling weights",
    "robust errors",
    "tuned penalty",  # chosen by cross-validation; also its path
    "lasso",
    "constraints",  # bounds and penalty weights
    "bootstrap",
]


class Keywords(Protocol):
    """Those of `fit` that choose a kind or shape it."""

    @property
    def multiclass(self) -> str: ...

    @property
    def alpha(self) -> float | str: ...

    @property
    def event(self) -> str | None: ...

    @property
    def reference(self) -> str | None: ...

    @property
    def order(self) -> tuple[str, ...] | None: ...

    @property
    def matched(self) -> str | None: ...

    @property
    def mixed(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class DeclaredOrder:
    """An order of the classes that came with the data or the formula."""

    levels: Sequence[str] = ()
    is_ranking: bool = False  # from lowest to highest; else it may be only an order of display


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """All that probabilities depend on."""

    values: FloatArray  # (k, n): coef @ X.T with any offset; NaN where a row cannot be scored
    extras: FloatArray  # (e,)
    roles: Mapping[str, Array]  # as in Frame

    def shifted(self, change: FloatArray) -> "Scores":
        return replace(self, values=self.values + change)

    def take(self, rows: RowIndex) -> "Scores":
        roles = {role: values[rows] for role, values in self.roles.items()}
        return Scores(self.values[:, rows], self.extras, roles)


@dataclass(frozen=True, slots=True, eq=False)
class LogOdds:
    """What an odds ratio is of: signs @ scores is the log-odds of `event` rather than `against`."""

    event: str
    against: str
    signs: FloatArray  # (k,)
    own_class: int | None  # the class that is the event, if one is


@dataclass(frozen=True, eq=False)
class Kind(ABC):
    """A kind for one outcome. Its other fields are saved in the model file, by their names."""

    outcome: Outcome
    heading: ClassVar[str] = later("Logistic regression")
    # A formula may drop an intercept that is "shown". A "hidden" one is always fitted, and reported
    # through `ancillary`. Where it is "absent", categories are still coded against a baseline.
    intercept: ClassVar[Literal["shown", "hidden", "absent"]] = "shown"
    ordered: ClassVar[bool] = False  # whether the classes run from lowest to highest
    set_role: ClassVar[str] = ""  # the role whose keys tie rows into sets, which share a likelihood
    captions: ClassVar[Mapping[str, str]] = {}  # of the tables of `ancillary`
    refusals: ClassVar[Mapping[Feature, str]] = {}  # why each is not meaningful

    # Fitting

    @classmethod
    @abstractmethod
    def is_asked_for(cls, keywords: Keywords) -> bool: ...

    @classmethod
    @abstractmethod
    def settled(cls, outcome: Outcome, keywords: Keywords, declared: DeclaredOrder) -> Outcome:
        """With its classes in their order and its baseline chosen, from sorted classes."""

    @classmethod
    def of(cls, outcome: Outcome, keywords: Keywords) -> Self:
        return cls(outcome)

    @classmethod
    def informative(cls, y: IndexArray, sets: IndexArray, place: Callable[[int], str]) -> BoolArray:
        """The rows of the sets that add to the likelihood. `place` names a row, for an error."""
        return np.ones(len(y), dtype=bool)

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """Those that have random effects."""
        return ()

    @property
    def group_columns(self) -> list[str]:
        """The columns of all groupings. The first is that by which rows are held out."""
        first = [self.groupings[t] for own in self.groupings[:1] for t in own.within]
        every = [*sorted(first, key=lambda own: own.n_levels), *self.groupings]
        return list(dict.fromkeys(name for own in every for name in own.columns))

    def with_groups(
        self,
        random: Sequence[RandomTerms],
        frame: Frame,
        weights: Array | None,
        y: Array,
        strict: bool,
        approximation: Approximation | None,
    ) -> "Kind":
        """Knowing the levels and columns of the formula's random effects; see learn_groupings."""
        return self

    def with_effects(self, fit: Fit, random: RandomRows) -> "Kind":
        """Knowing each level's effects too."""
        return self

    def roots(self, extras: FloatArray) -> list[FloatArray]:
        """For each grouping, the U (d, d) for which its effects have the covariance U U'."""
        return []

    @property
    def scoring_keywords(self) -> Mapping[str, object]:
        """Those of `fit` that new rows are read by, restored from the fields of a loaded kind."""
        return {}

    @property
    @abstractmethod
    def family(self) -> Family:
        """The loss, for the engine."""

    @property
    def extras(self) -> tuple[str, ...]:
        """The names of the parameters that belong to no column."""
        return ()

    def offsets(self, offset: FloatArray | None) -> FloatArray | None:
        """(1, n) or (k, n): what an offset adds to the scores."""
        return None if offset is None else offset[None]

    def null_kind(self) -> "Kind":
        """That of the model with no columns, fitted by maximum likelihood."""
        return self

    def nonparallel(self, columns: tuple[int, ...]) -> Family:
        """The loss in which these columns have further extras: a slope at each further cutpoint."""
        raise NotValidError(
            "Only an ordinal model assumes parallel lines. Fit one with multiclass='ordinal'."
        )

    def is_sound(self, extras: FloatArray) -> bool:
        """Whether its fields and extras suit its outcome, once loaded."""
        return True

    def why_not(self, feature: Feature) -> str:
        """Empty if the feature is meaningful."""
        return retold(self.refusals.get(feature, ""))

    # Predicting

    def scores(self, values: FloatArray, extras: FloatArray, frame: Frame) -> Scores:
        """From (k, n) coef @ X.T with any offset."""
        return Scores(values, extras, frame.roles)

    @abstractmethod
    def log_probabilities(self, scores: Scores) -> FloatArray:
        """(K, n)."""

    def probabilities(self, scores: Scores) -> FloatArray:
        return np.exp(self.log_probabilities(scores))

    def judged(self, scores: Scores, y: IndexArray) -> tuple[FloatArray, FloatArray]:
        """The (K, n) log-probabilities that rows are evaluated by, and (n,) their log losses."""
        logs = self.log_probabilities(scores)
        return logs, -logs[y, np.arange(len(y))]

    def sets_of(self, roles: Mapping[str, Array]) -> IndexArray | None:
        return roles.get(self.set_role)

    def decide(
        self,
        rule: Rule,
        probabilities: FloatArray,
        sets: IndexArray | None,
        y: IndexArray | None = None,
    ) -> IndexArray:
        """(n,): each row's class. `y` is given for the probabilities of `judged`."""
        return rule.decide(probabilities, self.outcome.event)

    def relative(self, values: FloatArray, roles: Mapping[str, Array]) -> FloatArray:
        """(n,) linear functions of the rows, less whatever the probabilities do not depend on."""
        return values

    def relative_graph(self, value: Node) -> Node:
        return value

    def decision_graph(self, rule: Rule, probabilities: list[Node]) -> Node:
        return rule.graph(probabilities, self.outcome.event)

    @abstractmethod
    def graph(self, scores: list[Node], extras: FloatArray) -> list[Node]:
        """`probabilities`, for SQL and ONNX, from each logit's score.

        With groupings, the variance that the row's new groups add to it comes last.
        """

    # Inference

    @property
    @abstractmethod
    def equations(self) -> list[LogOdds]:
        """What each logit is the log-odds of."""

    def log_odds(
        self, event: object = None, reference: object = None, pairwise: bool = False
    ) -> list[LogOdds]:
        """Those that odds ratios are given for. The arguments are those of Model.odds_ratios."""
        chosen = event is not None or reference is not None or pairwise
        if chosen and (reason := self.why_not("class pairs")):
            raise NotValidError(reason)
        return self.equations

    def between_two(self, event: object, reference: object) -> LogOdds:
        """Of two classes: the model's own equation, or that turned round."""
        (own,), find = self.equations, self.outcome.find
        asked = {own.own_class} if event is None and reference is None else set()
        asked |= set() if event is None else {find(event, "event")}
        asked |= set() if reference is None else {1 - find(reference, "reference")}
        if len(asked) > 1:
            raise OptionError("event and reference must be different classes.")
        (chosen,) = asked
        return (
            own if chosen == own.own_class else LogOdds(own.against, own.event, -own.signs, chosen)
        )

    def ancillary(self, estimates: Estimates) -> dict[str, tuple[list[str], Estimand]]:
        """Tables of what is estimated beside the coefficients, by title: their terms and values."""
        return {}

    # A kind that refuses "lone probabilities" does without the next three.

    def log_slopes(self, scores: Scores, probabilities: FloatArray, c: int) -> FloatArray:
        """(k + e, n): the derivative of log p_c in each score, and then in each extra."""
        raise NotImplementedError

    def rates(self, scores: Scores, probabilities: FloatArray, speed: FloatArray) -> FloatArray:
        """(K, n): how fast the probabilities change as the scores do at `speed`, which is (k, n)."""
        raise NotImplementedError

    def rate_slopes(
        self,
        scores: Scores,
        probabilities: FloatArray,
        speed: FloatArray,
        rates: FloatArray,
        c: int,
    ) -> FloatArray:
        """(k + e, n): the derivative of rates[c] in each score and extra, at a fixed speed."""
        raise NotImplementedError

    @abstractmethod
    def log_probability_errors(
        self, estimates: Estimates, encoding: Encoding, frame: Frame, scores: Scores
    ) -> FloatArray:
        """(K, n): the standard error of each log-probability."""

    def mean_error(
        self, frame: Frame, scores: Scores, shares: FloatArray, sides: FloatArray
    ) -> FloatArray:
        """(K,): the standard errors of the mean probabilities, from their whitened Jacobian."""
        return np.linalg.norm(sides, axis=1)

    def shifted_means(self, scores: Scores, shifts: FloatArray, shares: FloatArray) -> FloatArray:
        """(m, K): the mean probabilities with each of the (k, m) shifts added to every row."""
        means = []
        for shift in shifts.T:
            progress.tick()
            means.append(self.probabilities(scores.shifted(shift[:, None])) @ shares)
        return np.array(means)

    def leanings(self, scores: FloatArray) -> dict[str, FloatArray]:
        """From (k, m) scores, how much each favours a class or an end of the scale, by its name."""
        (equation,) = self.equations
        return {equation.against: -scores[0], equation.event: scores[0]}

    def decision_values(self, scores: Scores) -> FloatArray:
        """(1, n) or (K, n): what decision_function gives."""
        return scores.values

    # Wording

    @abstractmethod
    def title(self, equation: LogOdds) -> str:
        """The heading of that equation's table of odds ratios."""
