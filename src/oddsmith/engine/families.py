"""What the engine must know of a loss, and the losses of plain logits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from oddsmith.runtime.arrays import FloatArray, IndexArray

if TYPE_CHECKING:
    from oddsmith.engine.likelihood import Rows


class Family(Protocol):
    """A convex loss of scores that are linear in the columns: Logits, or any OneScore.

    A mixed model's RandomEffects is one too, though it is not convex and has a solver of its own.
    """

    @property
    def n_classes(self) -> int: ...

    @property
    def n_logits(self) -> int: ...

    @property
    def n_extras(self) -> int:
        """Parameters that belong to no column. They are never penalised."""

    @property
    def coupled(self) -> bool:
        """Whether the Hessian has terms between logits."""

    @property
    def symmetric(self) -> bool:
        """Whether the loss is flat along a shift of every logit."""

    @property
    def one_vs_rest(self) -> bool: ...

    def arranged(self, rows: "Rows") -> "Rows":
        """The rows as the loss sees them. Columns that are redundant there have no estimate."""

    def residuals(self, rows: "Rows", coef: FloatArray) -> FloatArray:
        """(k + e, n): each row's part of the gradient in its scores and the extras, unweighted."""

    def null_intercepts(self, totals: FloatArray) -> FloatArray:
        """(k, 1 + e): the optimum with no columns and no offset, from each class's weight."""

    def null_loss(self, totals: FloatArray, intercept: bool) -> float:
        """The loss there or, without an intercept, at zero."""


@dataclass(frozen=True, slots=True)
class Logits:
    """Which classes have a logit, and whether the logits compete.

    Binary has one logit. One-vs-rest has K independent ones. Softmax has K - 1 coupled logits
    against a baseline whose score is zero or, in its symmetric form, K of them.
    """

    n_classes: int
    modelled: tuple[int, ...]
    coupled: bool
    n_extras = 0

    @classmethod
    def against(cls, baseline: int, n_classes: int) -> "Logits":
        """A logit for each class but `baseline`: log(p_c / p_baseline)."""
        return cls(n_classes, tuple(c for c in range(n_classes) if c != baseline), n_classes > 2)

    @classmethod
    def every_class(cls, n_classes: int, *, coupled: bool) -> "Logits":
        """The symmetric softmax if `coupled`, and otherwise one-vs-rest."""
        return cls(n_classes, tuple(range(n_classes)), coupled)

    @property
    def n_logits(self) -> int:
        return len(self.modelled)

    @property
    def baseline(self) -> int | None:
        return next((c for c in range(self.n_classes) if c not in self.modelled), None)

    @property
    def symmetric(self) -> bool:
        return self.coupled and self.n_logits == self.n_classes

    @property
    def one_vs_rest(self) -> bool:
        return not self.coupled and self.n_logits > 1

    def arranged(self, rows: "Rows") -> "Rows":
        return rows

    def residuals(self, rows: "Rows", coef: FloatArray) -> FloatArray:
        return self.losses(rows.scores(coef), rows.y)[1]

    def null_intercepts(self, totals: FloatArray) -> FloatArray:
        totals = np.maximum(totals, 1e-300)
        own = totals[list(self.modelled), None]
        if self.baseline is not None:
            return np.log(own / totals[self.baseline])
        return np.log(own) - np.log(totals.sum() if self.coupled else totals.sum() - own)

    def null_loss(self, totals: FloatArray, intercept: bool) -> float:
        scores = self.null_intercepts(totals) if intercept else np.zeros((self.n_logits, 1))
        classes = np.arange(self.n_classes)
        return float(self.losses(np.tile(scores, len(classes)), classes)[0] @ totals)

    def class_scores(self, scores: FloatArray) -> FloatArray:
        """(K, n): the scores, with zeros for the baseline."""
        if self.n_logits == self.n_classes:
            return scores
        full = np.zeros((self.n_classes, scores.shape[1]))
        full[list(self.modelled)] = scores
        return full

    def log_probabilities(self, scores: FloatArray) -> FloatArray:
        """(K, n). One-vs-rest probabilities are rescaled to sum to 1."""
        full = self.class_scores(scores)
        if self.one_vs_rest:
            full = np.minimum(full, 0) - np.log1p(np.exp(-np.abs(full)))
        full = full - full.max(axis=0)
        return full - np.log(np.exp(full).sum(axis=0))

    def probabilities(self, scores: FloatArray) -> FloatArray:
        """(K, n)."""
        if self.one_vs_rest:
            return np.exp(self.log_probabilities(scores))
        full = self.class_scores(scores)
        odds = np.exp(full - full.max(axis=0))
        odds /= odds.sum(axis=0)
        return odds

    def losses(self, scores: FloatArray, y: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Each row's loss (n,) and its gradient in the scores (k, n), unweighted.

        1 - p is never formed by subtraction: the test for separation needs tiny residuals whole.
        """
        if not self.coupled:
            sign = 1.0 - 2.0 * (y == np.array(self.modelled, y.dtype)[:, None])
            wrong = sign * scores
            small = np.exp(-np.abs(wrong))
            loss = np.maximum(wrong, 0) + np.log1p(small)
            sign *= np.maximum(small, wrong > 0)  # np.where takes five times as long
            sign /= 1 + small
            return loss[0] if len(loss) == 1 else loss.sum(axis=0), sign
        full = self.class_scores(scores)
        own = y, np.arange(len(y))
        full = full - full.max(axis=0)
        odds = np.exp(full)
        mine = odds[own]
        odds[own] = 0
        others = odds.sum(axis=0)
        odds[own] = -others
        odds /= others + mine
        loss = np.log1p(others + (mine - 1)) - full[own]
        return loss, odds if self.symmetric else odds[list(self.modelled)]

    def curvature(self, scores: FloatArray) -> FloatArray:
        """(k, n): p(1 - p). Coupled logits a and b also have the cross term -p_a p_b."""
        if not self.coupled:
            small = np.exp(-np.abs(scores))
            return small / (1 + small) ** 2
        p = self.probabilities(scores)
        likely = p > 0.75
        rest = np.where(likely, np.where(likely, 0, p).sum(axis=0), 1 - p)
        return (p * rest)[list(self.modelled)]
