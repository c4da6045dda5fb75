"""Whether the data pin the coefficients down: redundant columns, and separation."""

from oddsmith.engine.identification.rank import independent_columns
from oddsmith.engine.identification.separation import Separation, find_separation, has_empty_cell

__all__ = ["Separation", "find_separation", "has_empty_cell", "independent_columns"]
