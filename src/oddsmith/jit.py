"""How kernels are compiled. Importing this module loads Numba, so small fits never do."""

from collections.abc import Callable
from typing import Any

import numba

from oddsmith.arrays import Array

# These let sums vectorise. Full fastmath would also assume that no value is NaN or infinite.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
}


def kernel(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder for the cache is writable
        return numba.njit(**_OPTIONS)(function)


@numba.njit(fastmath=False)
def less(value: float, shift: float) -> float:
    """value - shift, kept out of the reordering that would undo the centring of a timestamp."""
    return value - shift


def frozen(array: Array) -> Array:
    """A read-only view. Numba would compile again for each mix of writable and read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def unsigned(indices: Array) -> Array:
    """A view as unsigned integers, which spares Numba its test for negative indices."""
    return frozen(indices.view(f"u{indices.itemsize}"))
