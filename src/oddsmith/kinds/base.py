"""What a kind of model gives. The defaults suit one score a row, on independent rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Protocol, Self

import numpy as np

from oddsmith.engine.estimates import Estimand, Estimates
from oddsmith.engine.families import Family
from oddsmith.kinds.rule import Rule
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array, FloatArray, IndexArray, RowIndex
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.graph import Node
from oddsmith.terms.outcome import Outcome

# What a kind may have to refuse.
Feature = Literal["joint inference", "class pairs"]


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
    refusals: ClassVar[Mapping[Feature, str]] = {}  # why each is not meaningful

    # Fitting

    @classmethod
    @abstractmethod
    def is_asked_for(cls, keywords: Keywords) -> bool: ...

    @classmethod
    @abstractmethod
    def settled(cls, outcome: Outcome, keywords: Keywords, declared: Sequence[str]) -> Outcome:
        """With its classes in their order and its baseline chosen, from sorted classes.

        `declared` is an order that came with the data, or is empty.
        """

    @classmethod
    def of(cls, outcome: Outcome, keywords: Keywords) -> Self:
        return cls(outcome)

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

    def is_sound(self) -> bool:
        """Whether its fields suit its outcome, once loaded."""
        return True

    def why_not(self, feature: Feature) -> str:
        """Empty if the feature is meaningful."""
        return self.refusals.get(feature, "")

    # Predicting

    @abstractmethod
    def log_probabilities(self, scores: Scores) -> FloatArray:
        """(K, n)."""

    def probabilities(self, scores: Scores) -> FloatArray:
        return np.exp(self.log_probabilities(scores))

    def decide(self, rule: Rule, probabilities: FloatArray) -> IndexArray:
        """(n,): each row's class."""
        return rule.decide(probabilities, self.outcome.event)

    @abstractmethod
    def graph(self, scores: list[Node], extras: FloatArray) -> list[Node]:
        """`probabilities`, for SQL and ONNX, from each logit's score."""

    # Inference

    @property
    @abstractmethod
    def equations(self) -> list[LogOdds]:
        """What each logit is the log-odds of."""

    def log_odds(
        self, event: object = None, reference: object = None, pairwise: bool = False
    ) -> list[LogOdds]:
        """Those that odds ratios are given for. The arguments are those of Model.odds_ratios."""
        return self.equations

    def ancillary(self, estimates: Estimates) -> dict[str, tuple[list[str], Estimand]]:
        """Tables of what is estimated beside the coefficients, by title: their terms and values."""
        return {}

    @abstractmethod
    def log_slopes(self, scores: Scores, probabilities: FloatArray, c: int) -> FloatArray:
        """(k + e, n): the derivative of log p_c in each score, and then in each extra."""

    @abstractmethod
    def rates(self, scores: Scores, probabilities: FloatArray, speed: FloatArray) -> FloatArray:
        """(K, n): how fast the probabilities change as the scores do at `speed`, which is (k, n)."""

    @abstractmethod
    def rate_slopes(
        self,
        scores: Scores,
        probabilities: FloatArray,
        speed: FloatArray,
        rates: FloatArray,
        c: int,
    ) -> FloatArray:
        """(k + e, n): the derivative of rates[c] in each score and extra, at a fixed speed."""

    @abstractmethod
    def log_probability_errors(
        self, estimates: Estimates, encoding: Encoding, frame: Frame, scores: Scores
    ) -> FloatArray:
        """(K, n): the standard error of each log-probability."""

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

    def decision_values(self, scores: FloatArray) -> FloatArray:
        """(1, n) or (K, n): what decision_function gives."""
        return scores

    # Wording

    @abstractmethod
    def title(self, equation: LogOdds) -> str:
        """The heading of that equation's table of odds ratios."""
