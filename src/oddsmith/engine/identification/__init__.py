"""Whether the data pin the coefficients down: redundant columns, and separation."""

from oddsmith.engine.identification.separation import (
    Separated,
    empty_levels,
    find_separation,
    has_empty_cell,
)

__all__ = ["Separated", "empty_levels", "find_separation", "has_empty_cell"]
