"""Softmax and one-vs-rest: each block of rows goes through both products while it is in cache."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import DenseDesign, SplitDesign
from oddsmith.engine.design.kernels import stored
from oddsmith.engine.design.tiles import add_dots, add_product, aligned, padded, write_columns
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import links
from oddsmith.engine.likelihood.plain import Chunk, RowLikelihood, RowPoint
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import Array, blocks
from oddsmith.runtime.jit import frozen, in_order
from oddsmith.runtime.lanes import LANES, add_to, load, zeros_for

BLOCK_BYTES = 500_000  # of columns and of scores: they stay in the second-level cache
KEPT_SCORES = 10_000_000  # in double precision, however few the columns


@in_order
def _add_scores(data: Array, indices: Array, indptr: Array, table: Array, scores: Array) -> None:
    """scores += table.T @ Z.T, for the (p, k) `table`, which is padded to whole lanes."""
    width = table.shape[1]
    own = np.zeros(width, table.dtype)
    for i in range(len(indptr) - 1):
        for lane in range(0, width, LANES):
            found = zeros_for(table)
            for at in range(indptr[i], indptr[i + 1]):
                found = found + load(table, np.intp(indices[at]) * width + lane) * data[at]
            add_to(own, lane, found)
        for a in range(len(scores)):
            scores[a, i] += own[a]
            own[a] = 0


@in_order
def _add_sums(
    data: Array, indices: Array, indptr: Array, values: Array, squared: bool, table: Array
) -> None:
    """table += (values @ Z).T or, if `squared`, the same of Z**2."""
    width = table.shape[1]
    own = np.zeros(width, table.dtype)
    for i in range(len(indptr) - 1):
        for a in range(len(values)):
            own[a] = values[a, i]
        for lane in range(0, width, LANES):
            these = load(own, lane)
            for at in range(indptr[i], indptr[i + 1]):
                place, value = np.intp(indices[at]) * width + lane, data[at]
                add_to(table, place, these * (value * value if squared else value))


class FusedClasses(RowLikelihood):
    """For several logits and any storage. Products are in `dtype`, and their sums in double.

    Blocks are padded with zeros: to whole tiles of columns and logits, and to whole vectors of rows.
    """

    gives_curvature = True

    def __init__(self, rows: Rows, family: Logits, dtype: Any = np.float64) -> None:
        super().__init__(rows, family)
        self.dtype, self.epsilon = dtype, float(np.finfo(dtype).eps)
        self.split = rows.design if isinstance(rows.design, SplitDesign) else None
        # Each class's row of the scores. A baseline gets a last row of zeros.
        self.places = np.full(family.n_classes, family.n_logits)
        self.places[list(family.modelled)] = np.arange(family.n_logits)
        self.width = (rows.design if self.split is None else self.split.dense).n_columns
        self.tiled = padded(family.n_logits), padded(self.width)
        self._kept: dict[int, list[_Block]] = {}

    @property
    def rough(self) -> "FusedClasses":
        return self if self.dtype == np.float32 else self._single

    @cached_property
    def _single(self) -> "FusedClasses":
        return FusedClasses(self.rows, self.family, np.float32)

    def _blocks(self, chunk: Chunk) -> Iterator["_Block"]:
        """They are kept for the next pass, unless that would take much memory."""
        (span, rows), (k, p), size = chunk, self.tiled, np.dtype(self.dtype).itemsize
        design = rows.design.dense if isinstance(rows.design, SplitDesign) else rows.design
        most = max(256, min(2048, BLOCK_BYTES // size // (p + k)))
        height = padded(-(-design.n_rows // -(-design.n_rows // most)), 16) | 16  # no power of two
        keeps = self.n_rows * p * size <= thresholds.COPIED_BYTES * (1 if size == 4 else 0.05)
        spans, made = blocks(design.n_rows, height), []
        buffers = aligned((len(spans) if keeps else 1, p, height), self.dtype)
        work = aligned((2, padded(len(self.places)), height), self.dtype)
        for i, part in enumerate(spans):
            columns = buffers[i if keeps else 0]
            if not keeps and part.stop - part.start < height:
                columns[:] = 0
            write_columns(cast(DenseDesign, design), part, None, columns)
            made.append(_Block(rows, part, columns, work))
            yield made[-1]
        if keeps:
            self._kept[span.start] = made

    def at(self, coef: Array, *, curved: bool = False) -> RowPoint:
        k, table, dense = len(coef), None, np.zeros(self.tiled, self.dtype)
        if self.split is None:
            dense[:k, : self.width] = coef
        else:
            dense[:k, : self.width], sparse = self.split.split(coef)
            table = aligned((sparse.shape[1], padded(k, LANES)), self.dtype)
            table[:, :k] = sparse.T
        # Scores may far outnumber the columns, and a rough pass seldom needs them again.
        most = max(self.cells, KEPT_SCORES) if self.dtype == np.float64 else self.cells // 16
        keeps = k * self.n_rows <= most
        scores = np.empty((k, self.n_rows)) if keeps else None
        parts = threads.spread(
            lambda chunk: self._pass(dense, table, chunk, scores, curved), self.chunks
        )
        loss, sums, sparse_sums = next(parts)
        for more_loss, more, more_sparse in parts:
            loss += more_loss
            sums += more
            sparse_sums += more_sparse
        sums = sums[:, :k, : self.width]
        if self.split is not None:
            sums = self.split.merge(sums, sparse_sums[:, :, :k].swapaxes(1, 2))
        return RowPoint(self, coef, scores, loss, *sums)

    def _pass(
        self, dense: Array, table: Array | None, chunk: Chunk, scores: Array | None, curved: bool
    ) -> tuple[float, Array, Any]:
        """The loss, and stacks as from `_sums`: of the dense columns, and (transposed) of the sparse."""
        (span, rows), k, tall = chunk, self.shape[0], len(dense)
        loss, sums = 0.0, np.zeros((3 if curved else 1, *dense.shape))
        sparse_sums: Any = 0 if table is None else aligned((len(sums), *table.shape), self.dtype)
        for block in self._kept.get(span.start) or self._blocks(chunk):
            found, curvature, count = *block.work, len(block.y)
            found.fill(0)
            add_product(dense, block.columns, found[:tall])
            if table is not None:
                _add_scores(*block.sparse, table, found[:k])
            if rows.offset is not None:
                found[:k, :count] += rows.offset[:, block.span]
            if scores is not None:
                scores[:, span][:, block.span] = found[:k, :count]
            loss += self._link(block, found, curvature[: k * curved])
            for i, values in enumerate((found, curvature, curvature)[: len(sums)]):
                columns = np.square(block.columns) if i == 1 else block.columns
                add_dots(values[:tall], columns, False, sums[i])
                if table is not None:
                    _add_sums(*block.sparse, values[:k], i == 1, sparse_sums[i])
        return loss, sums, sparse_sums

    def _link(self, block: "_Block", scores: Array, curvature: Array) -> float:
        """The scores become the residuals."""
        y, weights, count = block.y, block.weights, len(block.y)
        if self.family.coupled:
            return float(links.softmax(scores, y, self.places, weights, curvature))
        loss, spare = 0.0, np.empty((2, count), self.dtype)
        for a, own in enumerate(scores[: len(self.places)]):
            own_curvature = curvature[a] if len(curvature) else spare[1]
            loss += links.binary(own[:count], y, a, weights, spare[0], own_curvature)
            own[:count] = spare[0]
        return loss


class _Block:
    """Some of a chunk's rows, as the kernels take them, with room for their scores and curvatures."""

    def __init__(self, rows: Rows, span: slice, columns: Array, work: Array) -> None:
        self.span, self.columns, self.work = span, columns, tuple(work)
        self.y = frozen(rows.y[span])
        self.weights = links.NO_WEIGHTS if rows.weights is None else frozen(rows.weights[span])
        if isinstance(rows.design, SplitDesign):
            data, indices, indptr = stored(rows.design.sparse.matrix)
            self.sparse = data, indices, indptr[span.start : span.stop + 1]
