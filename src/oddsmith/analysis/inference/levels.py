"""Mean probabilities with every row put at each level of a category in turn.

The rows are encoded once. A column that involves the category is a level's indicator times a column
of its partners: the other parts of that block, or 1 where there are none.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array, blocks
from oddsmith.terms.expressions import Expr, Frame
from oddsmith.terms.factors import Category, Numeric
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import offsets

SAFE_RANGE = 300  # of log-odds, whose exponentials can then be multiplied without underflow


class AtEachLevel:
    """For the category encoding.factors[index], whose variable is in no other factor."""

    def __init__(self, fitted: Fitted, frame: Frame, offset: Array | None, index: int) -> None:
        encoding, category = fitted.encoding, fitted.encoding.factors[index]
        assert isinstance(category, Category)
        self.fitted, self.encoded = fitted, encoding.encode(frame)
        inside, places = [], []
        for block, span in zip(encoding.blocks, encoding.spans, strict=True):
            for axis, part in enumerate(block.parts):
                if part.factor == index:
                    widths = list(map(encoding.width, block.parts))
                    table = np.arange(span.start, span.stop).reshape(widths, order="F")
                    table = np.moveaxis(table, axis, 0)
                    own = np.full((len(category.levels), int(np.prod(table.shape[1:]))), -1)
                    own[category.coded(part.reduced)] = table.reshape(
                        len(table), own.shape[1], order="F"
                    )
                    inside.append(block)
                    places.append(own)
        # (levels, partners): the model's column for each, or -1 where a baseline has none.
        self.places = np.hstack(places)
        self.alone = len(inside) == 1 and len(inside[0].parts) == 1
        factors = list(encoding.factors)
        factors[index] = Numeric("", "", Expr("number", value=1.0))
        self.partners = replace(encoding, factors=tuple(factors), blocks=tuple(inside)).encode(
            frame
        )
        self.own = self.places[self.places >= 0]
        others = fitted.coefficients.copy()
        others[:, self.own] = 0
        self.scores = self.encoded.times(others, encoding.intercept)  # without the category
        if (shift := offsets(offset, fitted.family, fitted.outcome.baseline)) is not None:
            self.scores += shift
        # (k, levels, partners)
        self.coef = np.where(self.places >= 0, fitted.coefficients[:, self.places], 0)

    def _probabilities(self, level: int) -> Array:
        progress.tick()
        added = self.partners.times(self.coef[:, level], False)
        return self.fitted.family.probabilities(self.scores + added)

    def means(self, shares: Array) -> Array:
        """(levels, K)."""
        family, n_levels = self.fitted.family, len(self.places)
        if not self.alone or np.abs(self.coef).max() > SAFE_RANGE:
            return np.array([self._probabilities(level) @ shares for level in range(n_levels)])
        # A level multiplies every row's odds by the same ratios, so the sums are matrix products.
        ratios = np.exp(family.class_scores(self.coef[:, :, 0])).T
        probabilities, sums = family.probabilities(self.scores), np.zeros_like(ratios)
        for rows in blocks(len(shares), 512):
            progress.tick()
            weighted = (probabilities[:, rows] * shares[rows]).T
            for levels in blocks(n_levels, 128):  # a tile stays in cache
                totals = ratios[levels] @ probabilities[:, rows]
                sums[levels] += np.reciprocal(totals, out=totals) @ weighted
        return ratios * sums

    def jacobian(self, level: int, shares: Array) -> Array:
        """(K, k, p): the derivatives of that level's means in the coefficients."""
        fitted, places = self.fitted, self.places[level]
        result = np.empty((fitted.family.n_classes, *fitted.coefficients.shape))
        for c, slopes in enumerate(share_slopes(fitted, self._probabilities(level), shares)):
            result[c] = self.encoded.weighed(slopes, fitted.encoding.intercept)
            result[c][:, self.own] = 0
            result[c][:, places[places >= 0]] = self.partners.weighed(slopes, False)[:, places >= 0]
        return result


def log_slopes(fitted: Fitted, probabilities: Array, c: int) -> Array:
    """(k, n): the derivative of log p_c in each score."""
    modelled = np.array(fitted.family.modelled)
    return (modelled == c)[:, None] - probabilities[modelled]


def share_slopes(fitted: Fitted, probabilities: Array, shares: Array) -> Iterator[Array]:
    """For each class, (k, n): the derivative of its mean probability in each score."""
    return (
        log_slopes(fitted, probabilities, c) * (p * shares) for c, p in enumerate(probabilities)
    )
