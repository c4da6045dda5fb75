"""The loss and its derivatives as sums over rows: all that a solver sees of the data."""

from oddsmith.likelihood.base import Likelihood, Point
from oddsmith.likelihood.factor import Factor
from oddsmith.likelihood.plain import RowLikelihood, RowPoint
from oddsmith.likelihood.rows import Rows

__all__ = ["Factor", "Likelihood", "Point", "RowLikelihood", "RowPoint", "Rows"]
