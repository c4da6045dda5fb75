"""Whether the data pin the coefficients down: redundant columns, and separation."""

from oddsmith.identification.rank import independent_columns
from oddsmith.identification.separation import Separation, find_separation, has_empty_cell

__all__ = ["Separation", "find_separation", "has_empty_cell", "independent_columns"]
