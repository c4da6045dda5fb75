"""Hessians of rows in memory: exact, as rows for a QR, or from a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from oddsmith.engine.design import DenseDesign, Design, SplitDesign
from oddsmith.engine.design.products import RowProducts
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import FloatArray, IndexArray, blocks


def exact(rows: Rows, family: Logits, scores: FloatArray, single: bool = False) -> FloatArray:
    """As Point.hessian. The block of logits a and b is Z' diag(w p_a ([a = b] - p_b)) Z."""
    design, (k, n), p = rows.design, scores.shape, rows.design.n_columns
    if isinstance(design, SplitDesign) and design.compiled and family.coupled:
        pairs = ClassPairs(family)

        def of_pairs(span: slice) -> FloatArray:
            return rows.weighted(pairs.products(family.probabilities(scores[:, span])), span)

        return pairs.assemble(design.grams(of_pairs, len(pairs.first)))[None]
    curvature = rows.weighted(family.curvature(scores))
    if not family.coupled:
        return (
            design.gram(curvature[0])[None]
            if k == 1
            else np.stack(list(map(design.gram, curvature)))
        )
    probability = family.probabilities(scores)[list(family.modelled)]
    result = np.zeros((k, p, k, p))
    if isinstance(design, DenseDesign):  # one wide product beats k^2 / 2 narrow ones
        shares = probability if rows.weights is None else probability * np.sqrt(rows.weights)
        dtype: Any = np.float32 if single else np.float64
        own = np.zeros((k, p, p))
        shares, curvature = shares.astype(dtype, copy=False), curvature.astype(dtype, copy=False)
        for span in blocks(n, max(400, min(k * p, 1000))):
            columns = np.ascontiguousarray(design.take(span).toarray().T, dtype)
            wide = (shares[:, None, span] * columns).reshape(k * p, -1)
            result -= _square(wide, design.compiled).reshape(result.shape)
            own += (curvature[:, None, span] * columns) @ columns.T
    else:
        own = np.stack(list(map(design.gram, curvature)))
        for b, a in combinations(range(k), 2):
            weights = rows.weighted(probability[a] * probability[b])
            result[a, :, b] = result[b, :, a] = -design.gram(weights)
    np.einsum("aiaj->aij", result)[...] = own
    return result.reshape(1, k * p, k * p)


def _square(wide: FloatArray, compiled: bool) -> FloatArray:
    """wide @ wide.T."""
    if not compiled:
        return wide @ wide.T
    from oddsmith.engine.design.tiles import square

    return square(wide)


def from_products(
    rows: Rows, family: Logits, scores: FloatArray, products: RowProducts
) -> FloatArray:
    """As `exact`, with every Gram matrix from one pass over the design's `products`."""
    if not family.coupled:
        return products.grams(rows.weighted(family.curvature(scores)))
    pairs = ClassPairs(family)
    weights = rows.weighted(pairs.products(family.probabilities(scores)))
    return pairs.assemble(products.grams(weights))[None]


def root_rows(rows: Rows, family: Logits, scores: FloatArray, logit: int) -> Iterator[FloatArray]:
    """Rows A with A'A the Hessian: of `logit`, or of all logits where they are coupled."""
    matrix = rows.design.toarray()
    if not family.coupled:
        yield matrix * np.sqrt(rows.weighted(family.curvature(scores)[logit]))[:, None]
        return
    # diag(p) - pp' is the sum over classes c of p_c (e_c - p)(e_c - p)'.
    for c, probability in enumerate(family.probabilities(scores)):
        residuals = family.losses(scores, np.full(len(matrix), c))[1]
        side = residuals * np.sqrt(rows.weighted(probability))
        yield (side.T[:, :, None] * matrix[:, None, :]).reshape(len(matrix), -1)


def draw(probability: Callable[[slice], FloatArray], n_rows: int) -> tuple[IndexArray, FloatArray]:
    """Take each row with its own probability, capped at 1. Seeded: the same input, the same rows."""

    def within(span: slice) -> tuple[FloatArray, FloatArray]:
        rates = probability(span)
        uniform = np.random.default_rng(span.start).random(len(rates), dtype=np.float32)
        chosen = np.flatnonzero(uniform < rates)
        return chosen + span.start, np.minimum(rates[chosen], 1)

    chosen, rates = zip(*threads.spread(within, blocks(n_rows, 131_072)), strict=True)
    return np.concatenate(chosen), np.concatenate(rates).astype(np.float64)


@dataclass(frozen=True, slots=True, eq=False)
class Candidates:
    """The rows of a design that a sample may be drawn from: these, or else all."""

    design: Design
    rows: IndexArray | None

    def draw(self, importance: FloatArray, size: int) -> tuple[IndexArray, IndexArray, FloatArray]:
        """About `size` rows, in proportion to `importance`: their places in the design and among
        the candidates, and the chance that each had.
        """
        count = len(importance)
        if 2 * size < count:
            rate = np.float32(size / max(importance.sum(dtype=np.float64), 1e-25))
            chosen, probability = draw(lambda span: importance[span] * rate, count)
        else:
            chosen, probability = np.arange(count), np.ones(count)
        rows = chosen if self.rows is None else self.rows[chosen]
        return rows, chosen, probability * (count / self.design.n_rows)


def _pieces(count: int) -> list[slice]:
    return blocks(count, max(512, min(8192, -(-count // 2)))) or [slice(0, 0)]


def sampled_whole(
    rows: Rows,
    family: Logits,
    scores: FloatArray,
    curvature: FloatArray,
    size: int,
    single: bool,
    pool: Candidates,
) -> FloatArray:
    """The coupled Hessian, from rows drawn by curvature. Each logit counts equally."""
    shares = 1 / np.maximum(curvature.sum(axis=1), 1e-25)
    chosen, places, probability = pool.draw(shares @ curvature, size)

    def part(span: slice) -> FloatArray:
        few = rows.take(chosen[span]).reweighted(1 / probability[span])
        return exact(few, family, scores[:, places[span]], single)

    return threads.total(
        part,
        _pieces(len(chosen))
        if len(chosen) * (len(scores) * rows.design.n_columns) ** 2 > 5e7
        else [slice(None)],
    )


def sampled_blocks(curvature: FloatArray, size: int, single: bool, pool: Candidates) -> FloatArray:
    """Each logit's own Hessian, from rows drawn by that logit's curvature."""

    def block(importance: FloatArray) -> FloatArray:
        chosen, places, probability = pool.draw(importance, size)
        return gram_of_rows(pool.design, chosen, importance[places] / probability, single)

    return np.stack(list(threads.spread(block, list(curvature))))


def gram_of_rows(design: Design, rows: IndexArray, weights: FloatArray, single: bool) -> FloatArray:
    """design.take(rows).gram(weights), in single precision if that is allowed and quicker."""

    def part(span: slice) -> FloatArray:
        if design.compiled and isinstance(design, DenseDesign):
            from oddsmith.engine.design.tiles import gathered_gram

            return gathered_gram(
                design, rows[span], weights[span], np.float32 if single else np.float64
            )
        return design.take(rows[span]).gram(weights[span])

    is_long = len(rows) * (design.cells / design.n_rows + 50) ** 2 > 1.5e8
    return threads.total(part, _pieces(len(rows)) if is_long else [slice(None)])
