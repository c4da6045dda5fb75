"""A dense matrix on a device, with its classes and weights. It is its own design."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array, FloatArray, IndexArray, blocks, scattered
from oddsmith.runtime.devices import Device, take_rows

FAR = 2  # widths from zero; short of that, no column is worth the copy that centring takes


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Some rows, in the precision of the work."""

    values: Any  # (m, p), centred, with no column of ones
    y: Any
    weights: Any  # (m,), or None
    offset: Any  # (1, m) or (k, m), or None
    intercept: bool
    xp: Any

    @property
    def matrix(self) -> Any:
        """Z."""
        if not self.intercept:
            return self.values
        ones = self.xp.ones_like(self.y[:, None], dtype=self.values.dtype)
        return self.xp.concat([ones, self.values], axis=1)

    def matvec(self, coef: Any) -> Any:
        if not self.intercept:
            return coef @ self.values.mT
        return coef[:, :1] + (
            coef[:, 1:] @ self.values.mT if coef.shape[1] > 1 else 0 * self.matrix.mT
        )

    def scores(self, coef: Any) -> Any:
        return self.matvec(coef) if self.offset is None else self.matvec(coef) + self.offset

    def rmatvec(self, values: Any, *, squared: bool = False) -> Any:
        slopes = values @ (self.values * self.values if squared else self.values)
        if not self.intercept:
            return slopes
        return self.xp.concat([self.xp.sum(values, axis=1, keepdims=True), slopes], axis=1)

    def weighted(self, values: Any) -> Any:
        return values if self.weights is None else values * self.weights


@dataclass(frozen=True, eq=False)
class DeviceRows:
    """As Rows, and as much of a Design as the solvers read. Row numbers are given on the host."""

    on: Device
    values: Any  # (n, p), float32 or float64
    y: Any
    weights: Any
    offset: Any
    intercept: bool
    shift: FloatArray  # (p,), on the host
    stored: IndexArray | None = None  # the columns of `values` that are used, if not all
    compiled = False

    def __post_init__(self) -> None:
        if self.weights is not None:
            object.__setattr__(self, "weights", self.on.put(self.weights, self.on.double))

    @classmethod
    def of(
        cls, on: Device, X: Any, y: Any, weights: Any, *, intercept: bool, offset: Any = None
    ) -> "DeviceRows":
        """Whatever is not yet on the device goes there."""
        xp, X = on.xp, on.put(X)
        if X.dtype not in (xp.float32, xp.float64):
            X = xp.astype(X, xp.float32 if xp.isdtype(X.dtype, "real floating") else on.double)
        shift = np.zeros(X.shape[1])
        if intercept:
            few = xp.sort(take_rows(X, scattered(X.shape[0], count := min(63, X.shape[0]))), axis=0)
            low, middle, high = on.fetch(*(few[count * eighths // 8, :] for eighths in (1, 4, 7)))
            is_far = np.abs(middle) > np.where(high > low, FAR * (high - low), 1)
            shift = middle if is_far.any() or on.double == xp.float32 else shift
        offset = None if offset is None else on.put(offset, on.double)
        return cls(on, X, on.put(y, on.index), weights, offset, intercept, shift)

    @property
    def design(self) -> "DeviceRows":
        return self

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def n_columns(self) -> int:
        return len(self.shift) + self.intercept

    @property
    def cells(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def centre(self) -> FloatArray:
        return np.r_[np.zeros(int(self.intercept)), self.shift]

    @property
    def epsilon(self) -> float:
        return float(self.on.xp.finfo(self.values.dtype).eps)

    def blocks(self, dtype: Any = None, width: int = 0) -> Iterator[Block]:
        """`width` is how many more values the work holds for each row."""
        on, xp, dtype = self.on, self.on.xp, dtype or self.on.double
        shift = on.put(self.shift, dtype) if self.shift.any() else None
        stored = None if self.stored is None else on.put(self.stored)
        for span in blocks(self.n_rows, thresholds.DEVICE_CELLS // (self.n_columns + width)):
            progress.tick()
            values = self.values[span, :]
            values = values if stored is None else xp.take(values, stored, axis=1)
            values = xp.astype(values, dtype, copy=False)
            yield Block(
                values if shift is None else values - shift,
                self.y[span],
                None if self.weights is None else xp.astype(self.weights[span], dtype),
                None if self.offset is None else xp.astype(self.offset[:, span], dtype),
                self.intercept,
                xp,
            )

    def total(
        self, work: Callable[[Block], Any], width: int = 0, merge: Any = None, dtype: Any = None
    ) -> FloatArray:
        """The sum of work(block), in one pass and with one wait."""
        merge = merge or self.on.xp.add
        return self.on.fetch(reduce(merge, map(work, self.blocks(dtype, width))))[0]

    def _ones(self, block: Block) -> Any:
        return block.weighted(self.on.xp.ones_like(block.y[None, :], dtype=self.on.double))

    @cached_property
    def total_weight(self) -> float:
        return float(self.n_rows if self.weights is None else self.on.xp.sum(self.weights))

    @property
    def mean_offset(self) -> FloatArray:
        if self.offset is None:
            return np.zeros(1)
        weighted = self.offset if self.weights is None else self.offset * self.weights
        return self.on.fetch(self.on.xp.sum(weighted, axis=1))[0] / self.total_weight

    def class_weights(self, n_classes: int) -> FloatArray:
        on, classes = self.on, self.on.put(np.arange(n_classes)[:, None])

        def totals(block: Block) -> Any:
            return on.xp.sum(block.weighted(on.xp.astype(block.y == classes, on.double)), axis=1)

        return self.select(np.arange(int(self.intercept))).total(totals, n_classes)

    def moments(self) -> FloatArray:
        """As column_moments."""

        def sums(block: Block) -> Any:
            ones = self._ones(block)
            return self.on.xp.concat([block.rmatvec(ones), block.rmatvec(ones, squared=True)])

        return self.total(sums) / self.total_weight

    def gram(self) -> FloatArray:
        """Z' diag(weights) Z."""
        return self.total(lambda block: block.weighted((Z := block.matrix).mT) @ Z)

    def root(self, pieces: Callable[[Block], Iterator[Any]], width: int) -> FloatArray:
        """As triangular_root, of the pieces of every block."""
        xp = self.on.xp
        root = self.on.put(np.zeros((width, width)))
        for block in self.blocks(width=3 * width):
            for piece in pieces(block):
                root = xp.linalg.qr(xp.concat([piece, root]))[1]
        return self.on.fetch(root)[0]

    def typical_size(self) -> FloatArray:
        xp = self.on.xp
        few = next(self.take(scattered(self.n_rows, min(self.n_rows, 2000))).blocks())
        sizes = xp.sort(abs(few.matrix), axis=0)
        zeros = xp.sum(
            xp.astype(sizes == 0, self.on.index), axis=0, dtype=self.on.index, keepdims=True
        )
        middle = xp.clip((zeros + sizes.shape[0] - 1) // 2, max=sizes.shape[0] - 1)
        (size,) = self.on.fetch(xp.take_along_axis(sizes, middle, axis=0)[0, :])
        if not size.all():  # too rare for the sample to see
            largest = self.total(lambda block: xp.max(abs(block.matrix), axis=0), merge=xp.maximum)
            size = np.where(size > 0, size, largest)
        return np.where(size > 0, size, 1.0)

    def take(self, rows: Array) -> "DeviceRows":
        xp, rows = self.on.xp, self.on.put(rows)
        return replace(
            self,
            values=xp.take(self.values, rows, axis=0),
            y=xp.take(self.y, rows),
            weights=None if self.weights is None else xp.take(self.weights, rows),
            offset=None if self.offset is None else xp.take(self.offset, rows, axis=1),
        )

    def reweighted(self, factors: Any) -> "DeviceRows":
        return replace(self, weights=factors if self.weights is None else factors * self.weights)

    def select(self, columns: IndexArray) -> "DeviceRows":
        """No copy is kept: each block picks its own."""
        if len(columns) == self.n_columns:
            return self
        kept = columns[int(self.intercept) :] - self.intercept
        stored = kept if self.stored is None else self.stored[kept]
        return replace(self, shift=self.shift[kept], stored=stored)

    def one_against_rest(self, event: int) -> "DeviceRows":
        return replace(self, y=self.on.xp.astype(self.y == event, self.on.index))
