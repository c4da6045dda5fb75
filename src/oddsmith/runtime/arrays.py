"""Array types and row blocks.

Shapes throughout: n rows, p columns (the intercept included), K classes and k logits.
Coefficients are (k, p) and scores are (k, n).
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
RowIndex = slice | Array


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cover range(n_rows) with consecutive slices of at most `size` rows."""
    size = max(size, 1)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
