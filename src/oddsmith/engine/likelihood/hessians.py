"""Hessians of rows in memory: exact, as rows for a QR, or from a sample."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from oddsmith.engine.design import DenseDesign, Design
from oddsmith.engine.design.products import RowProducts
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import FloatArray, IndexArray, blocks


def exact(rows: Rows, family: Logits, scores: FloatArray) -> FloatArray:
    """As Point.hessian. The block of logits a and b is Z' diag(w p_a ([a = b] - p_b)) Z."""
    design, (k, n), p = rows.design, scores.shape, rows.design.n_columns
    own = [design.gram(weights) for weights in rows.weighted(family.curvature(scores))]
    if not family.coupled:
        return own[0][None] if k == 1 else np.stack(own)
    probability = family.probabilities(scores)[list(family.modelled)]
    result = np.zeros((k, p, k, p))
    if isinstance(design, DenseDesign):  # one wide product beats k^2 / 2 narrow ones
        shares = (probability if rows.weights is None else probability * np.sqrt(rows.weights)).T
        for span in blocks(n, 1024):
            wide = shares[span, :, None] * design.take(span).toarray()[:, None, :]
            wide = wide.reshape(-1, k * p)
            result -= (wide.T @ wide).reshape(result.shape)
    else:
        for b, a in combinations(range(k), 2):
            weights = rows.weighted(probability[a] * probability[b])
            result[a, :, b] = result[b, :, a] = -design.gram(weights)
    for a in range(k):
        result[a, :, a] = own[a]
    return result.reshape(1, k * p, k * p)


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


def draw(
    probability: Callable[[slice], FloatArray], design: Design
) -> tuple[IndexArray, FloatArray]:
    """Take each row with its own probability, capped at 1. Seeded: the same input, the same rows."""
    # In Fortran order a row's neighbours are read with it anyway, so they are drawn with it.
    by_column = isinstance(design, DenseDesign) and design.values.flags.f_contiguous
    run = 8 if by_column and design.n_rows > 500_000 else 1

    def within(span: slice) -> tuple[FloatArray, FloatArray]:
        rates = probability(span)
        rng = np.random.default_rng(span.start)
        uniform = rng.random(len(rates) // run + 1, dtype=np.float32)
        uniform = uniform.repeat(run) if run > 1 else uniform
        chosen = np.flatnonzero(uniform[: len(rates)] < rates)
        return chosen + span.start, np.minimum(rates[chosen], 1)

    chosen, rates = zip(*threads.spread(within, blocks(design.n_rows, 131_072)), strict=True)
    return np.concatenate(chosen), np.concatenate(rates).astype(np.float64)


def _draw_by(importance: FloatArray, size: int, design: Design) -> tuple[IndexArray, FloatArray]:
    """About `size` rows, with probabilities in proportion to `importance`; and those."""
    if size >= len(importance):
        return np.arange(len(importance)), np.ones(len(importance))
    rate = np.float32(size / max(importance.sum(dtype=np.float64), 1e-25))
    return draw(lambda span: importance[span] * rate, design)


def _pieces(count: int) -> list[slice]:
    return blocks(count, max(2048, min(8192, -(-count // 2)))) or [slice(0, 0)]


def sampled_whole(
    rows: Rows, family: Logits, scores: FloatArray, curvature: FloatArray, size: int
) -> FloatArray:
    """The coupled Hessian, from rows drawn by curvature. Each logit counts equally."""
    shares = 1 / np.maximum(curvature.sum(axis=1), 1e-25)
    chosen, probability = _draw_by(shares @ curvature, size, rows.design)

    def part(span: slice) -> FloatArray:
        few = rows.take(chosen[span]).reweighted(1 / probability[span])
        return exact(few, family, scores[:, chosen[span]])

    return threads.total(part, _pieces(len(chosen)))


def sampled_blocks(design: Design, curvature: FloatArray, size: int, single: bool) -> FloatArray:
    """Each logit's own Hessian, from rows drawn by that logit's curvature."""

    def block(importance: FloatArray) -> FloatArray:
        chosen, probability = _draw_by(importance, size, design)
        weights = importance[chosen] / probability

        def part(span: slice) -> FloatArray:
            if single and isinstance(design, DenseDesign):
                from oddsmith.engine.design.kernels import single_gram

                return single_gram(design, chosen[span], weights[span])
            return design.take(chosen[span]).gram(weights[span])

        return threads.total(part, _pieces(len(chosen)))

    return np.stack(list(threads.spread(block, list(curvature))))
