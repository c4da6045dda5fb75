"""Two classes, with normal random effects for groups of rows.

A row's score holds the effects of those of its groups that the fit has seen. Its probability is
the mean over the effects of the others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np

from oddsmith.engine.estimates import Estimates
from oddsmith.engine.families import Family, Logits
from oddsmith.engine.fitting import Fit
from oddsmith.engine.likelihood.rows import RandomRows
from oddsmith.engine.mixed.family import Approximation, RandomEffects
from oddsmith.errors import DataError, OptionError, listing
from oddsmith.kinds.base import DeclaredOrder, Feature, Keywords, Kind, LogOdds, Scores
from oddsmith.kinds.mixed import averaging
from oddsmith.language import later, tr
from oddsmith.runtime.arrays import Array, FloatArray, blocks
from oddsmith.terms import graph
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.graph import Node
from oddsmith.terms.grouping import NEW, Grouping, learn_groupings
from oddsmith.terms.outcome import Outcome, with_baseline
from oddsmith.terms.random import RandomTerms

UNSEEN = "unseen"  # in Scores.roles: (n, D) the random columns, with zeros for a known level
BLOCK_CELLS = 500_000  # of Jacobians, held at once
EXTRAPOLATION = 1.5  # how much further than in training a slope may spread a row's log-odds
MOST_INTEGRATED = 4  # random columns: each makes quadrature about 25 times the work
_RIDGE = "A mixed model takes only a ridge penalty of a given strength, such as alpha=0.001."
_CLUSTER = "Or leave out the random effects, and give cluster='group'."


def _require_nested(groupings: Sequence[Grouping]) -> None:
    for (s, one), (t, other) in combinations(enumerate(groupings), 2):
        if s not in other.within and t not in one.within:
            raise OptionError(
                f"approximation='quadrature' is for nested groupings, and {one.name!r} is crossed "
                f"with {other.name!r}. Leave it out, for the closest approximation that serves."
            )
    if (count := sum(own.width for own in groupings)) > MOST_INTEGRATED:
        raise OptionError(
            f"approximation='quadrature' takes up to {MOST_INTEGRATED} random columns, and the "
            f"model has {count}. Leave it out, for the closest approximation that serves."
        )


@dataclass(frozen=True, eq=False)
class Mixed(Kind):
    groupings: tuple[Grouping, ...] = ()
    widest: float = 0.0  # the standard deviation up to which means over new groups are exact
    approximation: Approximation | None = None  # before the fit, None leaves the choice to it
    heading = later("Mixed-effects logistic regression")
    refusals: ClassVar[Mapping[Feature, str]] = {
        "multiclass": f"Random effects are for an outcome of two classes. Merge classes. {_CLUSTER}",
        "matched sets": "Give either matched or random effects: both allow for the same groups.",
        "sampling weights": "A mixed model takes only frequency weights, and fractions are taken "
        f"for sampling weights unless weight_type='frequency'. {_CLUSTER}",
        "robust errors": "Random effects already allow for the groups, so a mixed model takes no "
        "cov or cluster. To keep other groups whole in folds, give groups.",
        "Firth's method": f"Firth's method is not offered with random effects. {_RIDGE}",
        "tuned penalty": _RIDGE,
        "lasso": _RIDGE,
        "gradient descent": "Gradient descent is for teaching, with independent rows.",
        "constraints": "A mixed model takes no bounds or penalty weights.",
        "multiple imputation": "Imputation and pooling here do not know of groups, so a mixed "
        "model takes missing='drop' or 'impute'.",
        "bootstrap": "A refit knows the effects of the groups that it drew, so the bootstrap cannot "
        "measure a mixed model's optimism. Use folds, which hold out whole groups.",
        "partitions": "A group may lie in several partitions, so a mixed model needs its rows in "
        "memory.",
    }

    @classmethod
    def is_asked_for(cls, keywords: Keywords) -> bool:
        return keywords.mixed

    @classmethod
    def settled(cls, outcome: Outcome, keywords: Keywords, declared: DeclaredOrder) -> Outcome:
        if len(outcome.classes) > 2:
            raise DataError(
                f"{outcome.name!r} has {listing(outcome.classes)}. {cls.refusals['multiclass']}"
            )
        return with_baseline(outcome, keywords.event, keywords.reference, declared.levels)

    def with_groups(
        self,
        random: Sequence[RandomTerms],
        frame: Frame,
        weights: Array | None,
        y: Array,
        strict: bool,
        approximation: Approximation | None,
    ) -> "Mixed":
        groupings = learn_groupings(random, frame, weights, y, strict)
        if approximation == "quadrature" and strict:
            _require_nested(groupings)
        return replace(self, groupings=groupings, approximation=approximation)

    def with_effects(self, fit: Fit, random: RandomRows) -> "Mixed":
        groupings = tuple(
            replace(
                own,
                effects=found.modes,
                covariances=found.covariances.reshape(len(own.keys), -1),
                owed=found.owed.reshape(len(own.keys), -1),
            )
            for own, found in zip(self.groupings, fit.effects, strict=True)
        )
        root = self._effects.root(fit.coef[0, -self._effects.n_extras :])
        widest = float(np.linalg.norm(random.columns @ root, axis=1).max())
        widest *= 1 if all(own.only_intercept for own in groupings) else EXTRAPOLATION
        widest = min(widest, averaging.LARGEST_DEVIATION)
        return replace(self, groupings=groupings, widest=widest, approximation=fit.approximation)

    @property
    def scoring_keywords(self) -> dict[str, object]:
        return {"mixed": True}

    @property
    def _event(self) -> int:
        return 1 - self.outcome.baseline

    @cached_property
    def _effects(self) -> RandomEffects:
        widths = tuple(own.width for own in self.groupings)
        keys = [(t, block) for t, own in enumerate(self.groupings) for block in own.blocks]
        return RandomEffects(
            Logits.against(self.outcome.baseline, 2),
            widths,
            tuple(map(keys.index, keys)),
            self.approximation,
        )

    @property
    def family(self) -> Family:
        return self._effects if self.groupings else self._effects.given

    def null_kind(self) -> "Mixed":
        return Mixed(self.outcome)

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(f"U[{a}, {b}]" for a, b in np.argwhere(self._effects.free))

    def roots(self, extras: FloatArray) -> list[FloatArray]:
        root = self._effects.root(extras)
        return [root[span, span] for span in self._effects.spans]

    def is_sound(self, extras: FloatArray) -> bool:
        count = len(self.groupings)
        return (
            len(self.outcome.classes) == 2
            and 0 <= self.widest <= averaging.LARGEST_DEVIATION
            and count > 0
            and all(g.is_sound() and all(t < count for t in g.within) for g in self.groupings)
        )

    # Predicting

    def scores(self, values: FloatArray, extras: FloatArray, frame: Frame) -> Scores:
        unseen = []
        for grouping in self.groupings:
            codes, columns = grouping.codes(frame), grouping.values(frame)
            is_new = (codes == NEW)[:, None]
            with np.errstate(all="ignore"):
                values = values + (columns * grouping.effects[codes] * ~is_new).sum(axis=1)
                unseen.append(columns * is_new)
        return Scores(values, extras, {**frame.roles, UNSEEN: np.hstack(unseen)})

    def _loadings(self, scores: Scores) -> FloatArray:
        return scores.roles[UNSEEN] @ self._effects.root(scores.extras)

    def _means(self, scores: Scores, order: int = 0) -> FloatArray:
        with np.errstate(all="ignore"):
            variances = np.square(self._loadings(scores)).sum(axis=1)
            return averaging.means(scores.values[0], variances, self.widest, order)

    def probabilities(self, scores: Scores) -> FloatArray:
        return self._means(scores)[:: 1 if self._event else -1]

    def log_probabilities(self, scores: Scores) -> FloatArray:
        return np.log(self.probabilities(scores))

    def decision_values(self, scores: Scores) -> FloatArray:
        no, yes = self._means(scores)
        return np.where(self._loadings(scores).any(axis=1), np.log(yes / no), scores.values)

    def graph(self, scores: list[Node], extras: FloatArray) -> list[Node]:
        p = averaging.mean_graph(scores[0], scores[1], self.widest)
        return [graph.node(1) - p, p][:: 1 if self._event else -1]

    # Inference

    @property
    def equations(self) -> list[LogOdds]:
        classes = self.outcome.classes
        return [LogOdds(classes[self._event], classes[1 - self._event], np.ones(1), self._event)]

    def log_odds(
        self, event: object = None, reference: object = None, pairwise: bool = False
    ) -> list[LogOdds]:
        return [self.between_two(event, reference)]

    def title(self, equation: LogOdds) -> str:
        event = f"{self.outcome.shown} = {equation.event}"
        return tr(
            "Odds of {event} rather than {against}, within a group",
            event=event,
            against=equation.against,
        )

    def _in_parameters(self, scores: Scores, first: FloatArray, second: FloatArray) -> FloatArray:
        """(1 + e, n), from a mean's first two derivatives in the score. Its derivative in the
        variance is half the second, as for any mean over a normal.
        """
        a, b = np.nonzero(self._effects.free)
        of_half_variance = scores.roles[UNSEEN][:, a] * self._loadings(scores)[:, b]
        return np.vstack([first, second * of_half_variance.T])

    def _sign(self, c: int) -> int:
        return 1 if c == self._event else -1

    def log_slopes(self, scores: Scores, probabilities: FloatArray, c: int) -> FloatArray:
        first, second = self._means(scores, 2)[2:] * (self._sign(c) / probabilities[c])
        return self._in_parameters(scores, first, second)

    def rates(self, scores: Scores, probabilities: FloatArray, speed: FloatArray) -> FloatArray:
        return np.outer([self._sign(0), self._sign(1)], self._means(scores, 1)[2] * speed[0])

    def rate_slopes(
        self,
        scores: Scores,
        probabilities: FloatArray,
        speed: FloatArray,
        rates: FloatArray,
        c: int,
    ) -> FloatArray:
        return self._in_parameters(scores, *self._means(scores, 3)[3:] * speed * self._sign(c))

    def known_parts(self, frame: Frame, extras: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(n,) each: the variance that is left in a row's known effects, and the share of an error
        in the overall level that remains once those effects have taken up theirs.
        """
        left, remaining = np.zeros(frame.n_rows), np.ones(frame.n_rows)
        for grouping, root in zip(self.groupings, self.roots(extras), strict=True):
            codes, columns = grouping.codes(frame), grouping.values(frame)
            covariances = grouping.covariances[codes].reshape(-1, *root.shape)
            after = np.einsum("na,nab,nb->n", columns, covariances, columns)
            before = np.square(columns @ root).sum(axis=1)
            informed = (codes != NEW) & (before > 0)
            left[informed] += after[informed]
            if grouping.encoding.intercept:
                remaining[informed] = np.minimum(remaining, after / (before + 1e-300))[informed]
        return left, remaining

    def log_probability_errors(
        self, estimates: Estimates, encoding: Encoding, frame: Frame, scores: Scores
    ) -> FloatArray:
        """The root is upper triangular, so its first column moves the overall level alone."""
        assert estimates.root is not None
        of_columns, of_extras = np.split(estimates.root[0], [estimates.layout.n_columns])
        errors = np.empty((2, frame.n_rows))
        left, remaining = self.known_parts(frame, scores.extras)
        for span in blocks(frame.n_rows, BLOCK_CELLS // estimates.layout.size):
            own = scores.take(span)
            means = self._means(own, 2)
            slopes = self._in_parameters(own, *means[2:])
            sides = encoding.encode(frame.take(np.r_[span])).times(of_columns.T, encoding.intercept)
            sides[0] *= remaining[span] if encoding.intercept else 1
            sides = slopes[0] * sides + of_extras.T @ slopes[1:]
            errors[:, span] = (
                np.sqrt((sides**2).sum(axis=0) + means[2] ** 2 * left[span]) / means[:2]
            )
        return errors[:: 1 if self._event else -1]

    def mean_error(
        self, frame: Frame, scores: Scores, shares: FloatArray, sides: FloatArray
    ) -> FloatArray:
        rates = self._means(scores, 1)[2] * shares
        variance, remaining = 0.0, self.known_parts(frame, scores.extras)[1]
        for grouping in self.groupings:
            codes, count, d = grouping.codes(frame), len(grouping.keys), grouping.width
            sums = np.array(
                [np.bincount(codes + 1, z * rates, count + 1)[1:] for z in grouping.values(frame).T]
            )
            variance += np.einsum("ag,gab,bg->", sums, grouping.covariances.reshape(-1, d, d), sums)
        sides = sides.copy()
        sides[:, 0] *= remaining @ rates / rates.sum()
        return np.sqrt((sides**2).sum(axis=1) + variance)
