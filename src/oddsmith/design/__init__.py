"""Storages for the matrix of predictors. A Design knows no outcome."""

from oddsmith.design.base import Design, chunks, triangular_root
from oddsmith.design.dense import DenseDesign
from oddsmith.design.sparse import SparseDesign
from oddsmith.design.split import SplitDesign

__all__ = ["DenseDesign", "Design", "SparseDesign", "SplitDesign", "chunks", "triangular_root"]
