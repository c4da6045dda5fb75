"""Storages for the matrix of predictors. A Design knows no outcome."""

from oddsmith.engine.design.base import Design, chunks, triangular_root
from oddsmith.engine.design.dense import DenseDesign
from oddsmith.engine.design.sparse import SparseDesign
from oddsmith.engine.design.split import SplitDesign

__all__ = ["DenseDesign", "Design", "SparseDesign", "SplitDesign", "chunks", "triangular_root"]
