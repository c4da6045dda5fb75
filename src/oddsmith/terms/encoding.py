"""The closed set of terms that fitting, prediction, saving and export all share."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from oddsmith.engine.design.sparse import view
from oddsmith.errors import FormulaError
from oddsmith.language import current, tr
from oddsmith.runtime.arrays import Array
from oddsmith.terms.calls import Call
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors import Categorical, Factor, learn_factor

MAX_COLUMNS = 2_000_000
# A formula may not both multiply the width of the data this many times and exceed this size.
MAX_EXPANSION, MAX_VALUES = 25, 100_000_000


@dataclass(frozen=True, slots=True)
class Part:
    factor: int
    reduced: bool  # whether a category leaves out its baseline


@dataclass(frozen=True, slots=True)
class Block:
    """The products of the columns of its parts. The first part varies fastest."""

    term: tuple[int, ...]  # the factors of the formula term that it belongs to
    parts: tuple[Part, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Encoded:
    """A model's columns, without the intercept. Those of categories stay sparse."""

    dense: Array  # (n, d), in Fortran order
    sparse: sp.csr_array | None
    is_dense: Array  # for each column

    def times(self, coef: Array, intercept: bool) -> Array:
        """(k, n): coef @ X.T, where X starts with a column of ones if `intercept`."""
        slopes = coef[:, int(intercept) :]
        scores = slopes[:, self.is_dense] @ self.dense.T
        if self.sparse is not None:
            scores += (self.sparse @ slopes[:, ~self.is_dense].T).T
        return scores + coef[:, :1] if intercept else scores

    def weighed(self, values: Array, intercept: bool) -> Array:
        """(k, p): values @ X."""
        result = np.empty((len(values), len(self.is_dense)))
        result[:, self.is_dense] = values @ self.dense
        if self.sparse is not None:
            result[:, ~self.is_dense] = (self.sparse.T @ values.T).T
        return np.column_stack([values.sum(axis=1), result]) if intercept else result

    def toarray(self, intercept: bool) -> Array:
        return self.weighed(np.eye(len(self.dense)), intercept)


@dataclass(frozen=True, eq=False)
class Encoding:
    intercept: bool
    factors: tuple[Factor, ...]
    blocks: tuple[Block, ...]

    @cached_property
    def widths(self) -> list[int]:
        return [math.prod(map(self.width, block.parts)) for block in self.blocks]

    def width(self, part: Part) -> int:
        return self.factors[part.factor].width(part.reduced)

    @cached_property
    def categories(self) -> dict[int, Categorical]:
        """The factors that have levels, by their places."""
        return {i: f for i, f in enumerate(self.factors) if isinstance(f, Categorical)}

    @cached_property
    def row_length(self) -> int:
        """How many values a row stores. A category, or a text, counts as one."""
        numeric = [factor.dense for factor in self.factors]
        return sum(
            math.prod(self.width(p) for p in b.parts if numeric[p.factor]) for b in self.blocks
        )

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each block, counting the intercept."""
        edges = list(itertools.accumulate(self.widths, initial=int(self.intercept)))
        return [slice(a, b) for a, b in itertools.pairwise(edges)]

    @cached_property
    def terms(self) -> dict[tuple[int, ...], Array]:
        """The columns of each term of the formula, by its factors."""
        found: dict[tuple[int, ...], list[int]] = {}
        for block, span in zip(self.blocks, self.spans, strict=True):
            found.setdefault(block.term, []).extend(range(span.start, span.stop))
        return {term: np.array(columns, dtype=np.intp) for term, columns in found.items()}

    def columns_of(self, terms: Iterable[tuple[int, ...]]) -> Array:
        return np.concatenate([np.empty(0, dtype=np.intp), *(self.terms[term] for term in terms)])

    @cached_property
    def text_columns(self) -> Array:
        return self.columns_of(term for term in self.terms if self.factors[term[0]].words)

    @property
    def level_columns(self) -> Array:
        """Those of terms with no number in them. Left unscaled, a rare level is shrunk most."""
        return self.columns_of(t for t in self.terms if not any(self.factors[i].dense for i in t))

    @property
    def supervised(self) -> bool:
        return any(factor.supervised for factor in self.factors)

    def term_name(self, term: tuple[int, ...]) -> str:
        return ":".join(self.factors[i].name for i in term)

    def term_label(self, term: tuple[int, ...]) -> str:
        return " × ".join(self.factors[i].label for i in term)

    def _names(self) -> list[tuple[str, str]]:
        result = [("Intercept", tr("Intercept"))] * self.intercept
        for block in self.blocks:
            sides = [self.factors[part.factor].names(part.reduced) for part in block.parts]
            for picks in itertools.product(*reversed(sides)):
                names, labels = zip(*reversed(picks), strict=True)
                result.append((":".join(names), " × ".join(labels)))
        return result

    @cached_property
    def names(self) -> list[str]:
        """formulaic's name for each column."""
        return [name for name, _ in self._names()]

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        return {}

    @property
    def labels(self) -> list[str]:
        """What people read, such as 'race: 2 vs 1'."""
        if current() not in self._labels:
            self._labels[current()] = [label for _, label in self._names()]
        return self._labels[current()]

    def _is_dense(self, block: Block) -> bool:
        return all(self.factors[part.factor].dense for part in block.parts)

    def encode(self, frame: Frame) -> Encoded:
        is_dense = np.repeat(np.array(list(map(self._is_dense, self.blocks)), bool), self.widths)
        dense = np.empty((int(is_dense.sum()), frame.n_rows))
        filled = 0
        sparse: list[Any] = []
        with np.errstate(all="ignore"):
            for block, width in zip(self.blocks, self.widths, strict=True):
                if len(block.parts) == 1 and (first := self.categories.get(block.parts[0].factor)):
                    codes = first.column_codes(frame, block.parts[0].reduced)
                    if codes is not None:
                        sparse.append((codes, width))
                        continue
                sides = [self.factors[p.factor].columns(frame, p.reduced) for p in block.parts]
                if self._is_dense(block):
                    dense[filled : filled + width] = reduce(_dense_product, sides)
                    filled += width
                else:
                    sides = [side if sp.issparse(side) else _stored(side) for side in sides]
                    sparse.append(reduce(sparse_product, sides))
        return Encoded(dense.T, _side_by_side(sparse) if sparse else None, is_dense)

    def with_factor(self, index: int, factor: Factor) -> "Encoding":
        """Only the blocks that have factors[index], with another factor in its place."""
        factors = (*self.factors[:index], factor, *self.factors[index + 1 :])
        return replace(self, factors=factors, blocks=tuple(self.blocks_with(index)))

    def blocks_with(self, index: int) -> dict[Block, slice]:
        """With their columns."""
        blocks = zip(self.blocks, self.spans, strict=True)
        return {b: span for b, span in blocks if any(part.factor == index for part in b.parts)}

    def slopes(self, variable: str, frame: Frame) -> Iterator[tuple[Array, Encoded]]:
        """The product rule's terms, each as the columns that it adds to and their values."""
        for i, factor in enumerate(self.factors):
            if (slope := factor.slope(variable)) and (spans := self.blocks_with(i).values()):
                yield np.r_[tuple(spans)], self.with_factor(i, slope).encode(frame)


def _side_by_side(matrices: list[Any]) -> sp.csr_array:
    """Join sparse matrices and the codes of plain categories, given as (codes, width)."""
    if not all(isinstance(item, tuple) for item in matrices):
        singly = [_side_by_side([item]) if isinstance(item, tuple) else item for item in matrices]
        return sp.hstack(singly, format="csr") if len(singly) > 1 else singly[0]
    n, width = len(matrices[0][0]), 0
    places = np.empty((n, len(matrices)), dtype=np.int32)
    indptr: Array = np.zeros(n + 1, dtype=np.int64 if places.size >= 2**31 else np.int32)
    for i, (codes, count) in enumerate(matrices):
        own = np.arange(width, width + count, dtype=np.int32)
        places[:, i] = np.append(own, np.int32(-1)).take(codes)
        indptr[1:] += codes >= 0
        width += count
    indices = places.ravel().compress(places.ravel() >= 0)
    return view(
        np.ones(len(indices)),
        indices.astype(indptr.dtype, copy=False),
        np.cumsum(indptr, out=indptr),
        width,
    )


def _dense_product(fast: Array, slow: Array) -> Array:
    return (slow[:, None] * fast).reshape(len(slow) * len(fast), fast.shape[1])


def _stored(columns: Array) -> sp.csr_array:
    width, n = columns.shape
    indices = np.tile(np.arange(width), n)
    return sp.csr_array((columns.T.ravel(), indices, np.arange(n + 1) * width), (n, width))


def sparse_product(fast: sp.csr_array, slow: sp.csr_array) -> sp.csr_array:
    """Within each row, every stored value of one matrix times every one of the other."""
    n_fast, n_slow = np.diff(fast.indptr), np.diff(slow.indptr)
    indptr = np.concatenate([[0], np.cumsum(n_fast * n_slow)])
    row = np.repeat(np.arange(len(n_fast)), n_fast * n_slow)
    b, a = np.divmod(np.arange(len(row)) - indptr[row], n_fast[row])
    a, b = a + fast.indptr[row], b + slow.indptr[row]
    indices = slow.indices[b].astype(np.int64) * fast.shape[1] + fast.indices[a]
    shape = len(n_fast), fast.shape[1] * slow.shape[1]
    return sp.csr_array((fast.data[a] * slow.data[b], indices, indptr), shape)


def learn_encoding(
    terms: Sequence[tuple[Call, ...]],
    intercept: bool,
    frame: Frame,
    weights: Array | None,
    y: Array,
    absorbed: Iterable[frozenset[Call]] = (),
) -> Encoding:
    """`absorbed` holds the products of factors that are spanned without columns of their own."""
    calls = list(dict.fromkeys(call for term in terms for call in term))
    place = {call: i for i, call in enumerate(calls)}
    factors = tuple(learn_factor(call, frame, weights, y) for call in calls)
    spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
    spanned |= {frozenset(place[call] for call in part) for part in absorbed}
    blocks = [
        block
        for term in terms
        for block in _blocks(tuple(place[call] for call in term), factors, spanned)
    ]
    encoding = Encoding(intercept, factors, tuple(blocks))
    if sum(encoding.widths) > MAX_COLUMNS:
        widest = encoding.term_name(blocks[int(np.argmax(encoding.widths))].term)
        raise FormulaError(
            f"The formula expands to more than {MAX_COLUMNS:,} columns, most of them from "
            f"{widest}. Drop interactions, or merge levels."
        )
    stored = encoding.row_length
    if (
        stored > max(MAX_EXPANSION * len(frame.columns), 1000)
        and stored * frame.n_rows > MAX_VALUES
    ):
        raise FormulaError(
            f"The formula expands each row to {stored:,} values, and so the table to more than "
            f"{MAX_VALUES:,}. Drop interactions, or lower the degrees."
        )
    return encoding


def subsets(items: list[int]) -> list[frozenset[int]]:
    """All of them, the smallest first."""
    sizes = range(len(items) + 1)
    return [frozenset(some) for size in sizes for some in itertools.combinations(items, size)]


def _blocks(
    term: tuple[int, ...], factors: Sequence[Factor], spanned: set[frozenset[int]]
) -> list[Block]:
    """Code a term so that it adds just what earlier terms do not span, as patsy and R do.

    A category's levels span the constant and the contrasts with its baseline. So a term spans one
    piece for each subset of its categories. Of the pieces that are new, two that differ by one
    category merge into a piece with all of that category's levels.
    """
    categories = [i for i in term if isinstance(factors[i], Categorical)]
    pieces: list[dict[int, bool]] = []  # factor -> reduced
    for subset in subsets(categories):
        piece = {i: i in categories for i in term if i in subset or i not in categories}
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            pieces.append(piece)
    while merge := next(
        (
            (small, large, i)
            for large in pieces
            for small in pieces
            for i in large
            if large[i] and small == {j: r for j, r in large.items() if j != i}
        ),
        None,
    ):
        small, large, i = merge
        large[i] = False
        pieces.remove(small)
    return [Block(term, tuple(Part(*item) for item in piece.items())) for piece in pieces]
