"""New designs from the rows of a design."""

import scipy.sparse as sp

from oddsmith.engine.design.base import Design
from oddsmith.engine.design.dense import DenseDesign
from oddsmith.engine.design.sparse import SparseDesign
from oddsmith.engine.design.split import SplitDesign


def combined(matrix: sp.sparray, design: Design) -> Design:
    """matrix @ Z: sums or differences of rows. Any intercept becomes an ordinary column."""
    if not isinstance(design, SplitDesign):
        return DenseDesign.centred(
            matrix @ design.toarray(), intercept=False, compiled=design.compiled
        )
    dense = DenseDesign.centred(
        matrix @ design.dense.toarray(), intercept=False, compiled=design.compiled
    )
    sparse = sp.csr_array(matrix @ design.sparse.matrix).sorted_indices()
    return SplitDesign(dense, SparseDesign(sparse), design.is_dense)
