"""Dense columns and sparse ones side by side: numbers with categories, or an intercept with text."""

import numpy as np
import scipy.sparse as sp

from oddsmith.arrays import Array, RowIndex
from oddsmith.design.dense import DenseDesign
from oddsmith.design.sparse import SparseDesign


class SplitDesign:
    """Z[:, is_dense] = dense, which holds any intercept, and Z[:, ~is_dense] = sparse."""

    def __init__(self, dense: DenseDesign, sparse: SparseDesign, is_dense: Array) -> None:
        self.dense, self.sparse, self.is_dense = dense, sparse, is_dense
        self.n_rows, self.n_columns = dense.n_rows, len(is_dense)
        self.intercept = dense.intercept
        self.cells = dense.cells + sparse.cells
        self.epsilon = max(dense.epsilon, sparse.epsilon)
        self._dense_at: RowIndex = slice(0, dense.n_columns)
        self._sparse_at: RowIndex = slice(dense.n_columns, None)
        if not is_dense[self._dense_at].all():
            self._dense_at, self._sparse_at = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
        self.centre = self.merge(dense.centre, sparse.centre)

    def split(self, values: Array) -> tuple[Array, Array]:
        return values[..., self._dense_at], values[..., self._sparse_at]

    def merge(self, dense: Array, sparse: Array) -> Array:
        result = np.empty((*dense.shape[:-1], self.n_columns))
        result[..., self._dense_at] = dense
        result[..., self._sparse_at] = sparse
        return result

    def matvec(self, coef: Array) -> Array:
        dense, sparse = self.split(coef)
        scores = self.dense.matvec(dense)
        scores += self.sparse.matvec(sparse)
        return scores

    def rmatvec(self, values: Array) -> Array:
        return self.merge(self.dense.rmatvec(values), self.sparse.rmatvec(values))

    def gram(self, weights: Array) -> Array:
        weighted = self.dense.toarray()
        weighted *= weights[:, None]
        cross = self.sparse.rmatvec(weighted.T)
        result = np.empty((self.n_columns, self.n_columns))
        result[self._dense_at] = self.merge(self.dense.gram(weights), cross)
        result[self._sparse_at] = self.merge(cross.T, self.sparse.gram(weights))
        return result

    def gram_diagonal(self, weights: Array) -> Array:
        return self.merge(self.dense.gram_diagonal(weights), self.sparse.gram_diagonal(weights))

    def row_squares(self, scale: Array) -> Array:
        dense, sparse = self.split(scale)
        return self.dense.row_squares(dense) + self.sparse.row_squares(sparse)

    def typical_size(self) -> Array:
        return self.merge(self.dense.typical_size(), self.sparse.typical_size())

    def take(self, rows: RowIndex) -> "SplitDesign":
        return SplitDesign(self.dense.take(rows), self.sparse.take(rows), self.is_dense)

    def select(self, columns: Array) -> "SplitDesign":
        kept = np.zeros(self.n_columns, dtype=bool)
        kept[columns] = True
        dense = self.dense.select(np.flatnonzero(kept[self._dense_at]))
        sparse = self.sparse.select(np.flatnonzero(kept[self._sparse_at]))
        return SplitDesign(dense, sparse, self.is_dense[columns])

    def toarray(self) -> Array:
        return self.merge(self.dense.toarray(), self.sparse.toarray())

    def by_columns(self, columns: Array) -> sp.csc_array:
        is_dense = self.is_dense[columns]
        within = (
            np.where(self.is_dense, self.is_dense.cumsum(), (~self.is_dense).cumsum())[columns] - 1
        )
        dense = sp.csc_array(self.dense.by_columns(within[is_dense]))
        both = sp.hstack([dense, self.sparse.by_columns(within[~is_dense])], format="csc")
        in_order = is_dense[: dense.shape[1]].all()
        return both if in_order else both[:, np.argsort(np.argsort(~is_dense, kind="stable"))]
