"""Choose the storage, the family and the likelihood."""

from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import scipy.sparse as sp

from oddsmith import threads
from oddsmith.arrays import Array
from oddsmith.design import DenseDesign, Design, SparseDesign, SplitDesign
from oddsmith.families import Family
from oddsmith.likelihood import RowLikelihood, Rows

FUSED_CELLS = 2_000_000  # below this, NumPy is done before Numba has loaded
SMALL_CELLS = 100_000


def design_for(
    dense: Array, sparse: sp.csr_array | None = None, is_dense: Any = None, *, intercept: bool
) -> Design:
    """The columns of `dense` and `sparse`, merged in the order that the mask `is_dense` gives."""
    numbers = DenseDesign.centred(dense, intercept=intercept)
    if sparse is None:
        return numbers
    mask = np.concatenate([np.ones(int(intercept), dtype=bool), is_dense])
    design = SplitDesign(numbers, SparseDesign(sparse), mask)
    if design.n_rows * design.n_columns <= SMALL_CELLS:
        merged = np.empty((design.n_rows, len(is_dense)))
        merged[:, is_dense], merged[:, ~is_dense] = dense, sparse.toarray()
        return DenseDesign.centred(merged, intercept=intercept)
    return design


def family_for(n_classes: int, baseline: int, *, one_vs_rest: bool, penalised: bool) -> Family:
    if n_classes > 2 and (one_vs_rest or penalised):
        return Family.every_class(n_classes, coupled=not one_vs_rest)
    return Family.against(baseline, n_classes)


def is_large(design: Design, family: Family) -> bool:
    return design.cells * family.n_logits >= FUSED_CELLS


def likelihood_for(rows: Rows, family: Family) -> RowLikelihood:
    design = rows.design
    if is_large(design, family) and family.n_logits == 1 and isinstance(design, DenseDesign):
        flags = design.values.flags
        if design.values.size and (flags.c_contiguous or flags.f_contiguous):
            from oddsmith.likelihood.fused_dense import FusedDense

            return FusedDense(rows, family)
    return RowLikelihood(rows, family)


def working_on(design: Design, n_threads: int | None = None) -> AbstractContextManager[Any]:
    """The setting for heavy arithmetic: threads if they pay, and results checked, not warned of."""
    stack = ExitStack()
    stack.enter_context(np.errstate(all="ignore"))
    if design.cells > 20_000:
        stack.enter_context(threads.pool(n_threads))
    return stack


def centred(coef: Array, design: Design) -> Array:
    """Coefficients for the design's centred columns, from those on the user's scale."""
    result = np.array(coef, dtype=np.float64, order="C")
    result[..., 0] += coef @ design.centre
    return result


def uncentred(coef: Array, design: Design) -> Array:
    result = np.array(coef, dtype=np.float64, order="C")
    result[..., 0] -= coef @ design.centre
    return result
