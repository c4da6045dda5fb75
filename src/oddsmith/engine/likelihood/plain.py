"""The likelihood of rows in memory, for any storage and family, in plain NumPy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import DenseDesign, SplitDesign, chunks, triangular_root
from oddsmith.engine.design.products import RowProducts, row_products
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import hessians
from oddsmith.engine.likelihood.base import InDouble, Point, null_coef
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import FloatArray, IndexArray, blocks, scattered

Chunk = tuple[slice, Rows]

WILD = 1000  # times the length of a typical row


class RowLikelihood(InDouble):
    """Sums over chunks of rows, on the current thread pool. Fused kernels override `_sums`."""

    gives_curvature = False  # whether a `curved` pass brings the diagonal and the intercept row

    def __init__(self, rows: Rows, family: Logits) -> None:
        self.rows, self.family = rows, family
        design = rows.design
        self.shape = (family.n_logits, design.n_columns)
        self.intercept, self.n_rows, self.cells = design.intercept, design.n_rows, design.cells
        spans = chunks(design, family.n_logits)
        self.chunks = [(span, rows.take(span) if len(spans) > 1 else rows) for span in spans]

    @cached_property
    def class_weights(self) -> FloatArray:
        return self.rows.class_weights(self.family.n_classes)

    @cached_property
    def scale(self) -> FloatArray:
        return self.rows.design.typical_size()

    @cached_property
    def products(self) -> RowProducts | None:
        """None if they, or a weight for each row and pair of classes, would take too much memory."""
        n_pairs = math.comb(self.family.n_classes, 2)
        small = n_pairs * self.n_rows <= thresholds.MAX_PRODUCTS
        return row_products(self.rows.design) if small else None

    def _sums(
        self, coef: FloatArray, chunk: Chunk, scores: FloatArray, curved: bool
    ) -> tuple[float, FloatArray]:
        """Write the chunk's scores. Return its loss and a stack: the gradient and then, if they
        come cheaply, the Hessian's diagonal and its intercept row.
        """
        span, rows = chunk
        scores[:, span] = rows.scores(coef)
        losses, residuals = self.family.losses(scores[:, span], rows.y)
        return float(rows.weighted(losses).sum()), rows.design.rmatvec(rows.weighted(residuals))[
            None
        ]

    def at(self, coef: FloatArray, *, curved: bool = False) -> "RowPoint":
        scores = np.empty((self.shape[0], self.n_rows))
        if len(self.chunks) == 1:
            loss, sums = self._sums(coef, self.chunks[0], scores, curved)
            return RowPoint(self, coef, scores, float(loss), *sums)
        parts = threads.spread(lambda chunk: self._sums(coef, chunk, scores, curved), self.chunks)
        loss, sums = next(parts)
        for more_loss, more in parts:
            loss += more_loss
            sums += more
        return RowPoint(self, coef, scores, float(loss), *sums)

    def total(self, work: Callable[[slice, Rows], FloatArray]) -> FloatArray:
        """The sum of work(span, rows) over the chunks."""
        return threads.total(lambda chunk: work(*chunk), self.chunks)

    def diagonals(self, point: "RowPoint") -> tuple[FloatArray, FloatArray | None]:
        """The Hessian's diagonal and, where it comes at no cost, its intercept row."""
        if self.gives_curvature:
            again = self.at(point.coef, curved=True)
            return again.diagonal(), again.intercept_row()
        return self.total(lambda span, rows: rows.design.gram_diagonal(point.curvature(span))), None

    def null_coef(self) -> FloatArray:
        return null_coef(self, self.class_weights, self.rows.mean_offset)

    def null_loss(self) -> float:
        return self.family.null_loss(self.class_weights, self.intercept)

    def sample(self, size: int) -> "RowLikelihood":
        return type(self)(balanced_sample(self.rows, self.class_weights, size), self.family)

    def subset(self, size: int) -> "RowLikelihood":
        return RowLikelihood(self.rows.take(scattered(self.n_rows, size)), self.family)


def balanced_sample(rows: Rows, totals: FloatArray, size: int) -> Rows:
    """About size / K rows of each class, whose weights are `totals`, standing for all the rows."""
    rate = size / len(totals) / np.maximum(totals, 1e-300)
    n = len(rows.y)
    if rows.weights is None and (share := rate.max()) < 0.5:  # no need to look at every row
        candidates = scattered(n, int(n * share) + 1)
        chosen, probability = hessians.draw(
            lambda span: rate.take(rows.y[candidates[span]]) / share, len(candidates)
        )
        return rows.take(candidates[chosen]).reweighted(n / len(candidates) / probability)
    chosen, probability = hessians.draw(
        lambda span: rows.weighted(rate.take(rows.y[span]), span), n
    )
    return rows.take(chosen).reweighted(1 / probability)


def score_movement(now: FloatArray, before: FloatArray) -> float:
    """max |now - before| / (1 + |now| / 100): relative for huge log-odds, which have no curvature."""
    return float((np.abs(now - before) / (1 + np.abs(now) / 100)).max())


def logit_movement(family: Logits, now: FloatArray, before: FloatArray) -> float:
    """The `score_movement` of each class's log-odds against the row's likeliest class.

    Two classes of a wild row may both have huge scores, and yet compete.
    """
    if family.coupled:
        now, before = family.class_scores(now), family.class_scores(before)
        now, before = now - now.max(axis=0), before - before.max(axis=0)
    return score_movement(now, before)


@dataclass(slots=True, eq=False)
class RowPoint:
    """The Point of a RowLikelihood. It keeps the (k, n) scores, which fix every curvature."""

    likelihood: RowLikelihood
    coef: FloatArray
    _scores: FloatArray | None
    loss: float
    gradient: FloatArray
    _diagonal: FloatArray | None = None
    _intercept_row: FloatArray | None = None

    @property
    def scores(self) -> FloatArray:
        if self._scores is None:
            self._scores = np.hstack(list(threads.spread(self._scores_in, self.likelihood.chunks)))
        return self._scores

    def _scores_in(self, chunk: Chunk) -> FloatArray:
        return chunk[1].scores(self.coef) if self._scores is None else self._scores[:, chunk[0]]

    @property
    def largest_score(self) -> float:
        def largest(chunk: Chunk) -> float:
            scores = self._scores_in(chunk)
            return float(max(scores.max(), -scores.min()))

        return float(np.max(list(threads.spread(largest, self.likelihood.chunks))))

    def curvature(self, span: slice = slice(None)) -> FloatArray:
        """(k, rows), weighted."""
        source = self.likelihood
        return source.rows.weighted(source.family.curvature(self.scores[:, span]), span)

    def _products(self) -> RowProducts | None:
        """Storing them pays where each Hessian would take several sparse Gram matrices."""
        source = self.likelihood
        design = source.rows.design
        pays = source.shape[0] > 1 and isinstance(design, SplitDesign) and not design.compiled
        return source.products if pays else None

    def hessian(self, single: bool = False) -> FloatArray:
        source, family = self.likelihood, self.likelihood.family
        if (products := self._products()) is not None:
            return hessians.from_products(source.rows, family, self.scores, products)
        return threads.total(
            lambda c: hessians.exact(c[1], family, self._scores_in(c), single), source.chunks
        )

    def hessian_root(self) -> FloatArray:
        rows, family = self.likelihood.rows, self.likelihood.family
        k, p = self.likelihood.shape
        width = k * p if family.coupled else p

        def pieces(logit: int) -> Iterator[FloatArray]:
            for span in blocks(len(rows.y), max(2048, 4 * p)):
                yield from hessians.root_rows(rows.take(span), family, self.scores[:, span], logit)

        return np.stack([triangular_root(pieces(a), width) for a in range(k * p // width)])

    def without_wild_rows(self) -> tuple["RowPoint", "RowPoint"] | None:
        source, rows = self.likelihood, self.likelihood.rows
        squares = rows.design.row_squares(source.scale)
        is_wild = squares > WILD**2 * np.median(squares)
        if not is_wild.any():
            return None
        parts = rows.reweighted(1.0 - is_wild), rows.take(np.flatnonzero(is_wild))
        tame, wild = (RowLikelihood(part, source.family).at(self.coef) for part in parts)
        return tame, wild

    def diagonal(self) -> FloatArray:
        if self._diagonal is None:
            self._diagonal, self._intercept_row = self.likelihood.diagonals(self)
        return self._diagonal

    def intercept_row(self) -> FloatArray:
        self.diagonal()
        if self._intercept_row is None:
            total = self.likelihood.total
            self._intercept_row = total(lambda at, rows: rows.design.rmatvec(self.curvature(at)))
        return self._intercept_row

    def sampled_hessian(self, size: int, *, whole: bool, single: bool) -> FloatArray:
        source = self.likelihood
        # All the rows, through their products, cost less than a third of them for each logit.
        if 3 * size >= source.n_rows and (products := self._products()) is not None:
            return self.hessian() if whole else products.grams(self.curvature())
        single = single and source.rows.design.compiled
        # Only dense rows of one logit are quicker gathered, in single precision.
        gathered = single and source.n_rows >= 1000 and isinstance(source.rows.design, DenseDesign)
        if whole and size >= source.n_rows and (source.family.coupled or not gathered):
            return self.hessian(single)
        candidates = self._candidates(size)
        if candidates is None or self._scores is not None:
            scores = self.scores if candidates is None else self.scores.take(candidates, axis=1)
        else:
            scores = source.rows.take(candidates).scores(self.coef)
        curvature = np.empty(scores.shape, dtype=np.float32)
        unit = source.n_rows / source.rows.total_weight

        def fill(span: slice) -> None:  # candidates have no weights
            curvature[:, span] = (
                source.rows.weighted(source.family.curvature(scores[:, span]), span) * unit
            )

        list(threads.spread(fill, blocks(scores.shape[1], max(256, 65_536 // len(scores)))))
        pool = hessians.Candidates(source.rows.design, candidates)
        if whole and source.family.coupled:
            return hessians.sampled_whole(
                source.rows, source.family, scores, curvature, size, single, pool
            )
        return hessians.sampled_blocks(curvature, size, single, pool) / unit

    def _candidates(self, size: int) -> IndexArray | None:
        """Evenly spread rows that hold the curvature of `size` of the most curved; None for all."""
        source = self.likelihood
        if source.rows.weights is not None or not source.intercept:
            return None
        count = size * source.n_rows / max(4 * float(self.diagonal()[:, 0].min()), 1e-9)
        return scattered(source.n_rows, int(count) + 1) if count < 0.8 * source.n_rows else None

    def movement(self, other: Point) -> float:
        family, now, before = self.likelihood.family, self.scores, cast(RowPoint, other).scores
        if before.size < 65_536:
            return logit_movement(family, now, before)

        def largest(span: slice) -> float:
            return logit_movement(family, now[:, span], before[:, span])

        return float(max(threads.spread(largest, blocks(now.shape[1], 65_536 // len(now)))))
