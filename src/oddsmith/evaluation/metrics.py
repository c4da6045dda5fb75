"""Figures from probabilities and outcomes. NaN means undefined."""

import numpy as np

from oddsmith.arrays import Array


def confusion(y: Array, predicted: Array, weights: Array, n_classes: int) -> Array:
    """Rows are actual classes and columns predicted ones."""
    cells = y.astype(np.intp) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def brier(chance: Array, y: Array, weights: Array) -> float:
    """For two classes, of the event alone; for more, summed over the classes."""
    squares = (chance**2).sum(axis=0) - 2 * chance[y, np.arange(len(y))] + 1
    return float(np.average(squares, weights=weights)) / (2 if len(chance) == 2 else 1)
