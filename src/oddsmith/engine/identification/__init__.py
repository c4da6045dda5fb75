"""Whether the data pin the coefficients down: redundant columns, and separation."""

from oddsmith.engine.identification.separation import Separated, find_separation, has_empty_cell

__all__ = ["Separated", "find_separation", "has_empty_cell"]
