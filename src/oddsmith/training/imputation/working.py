"""The columns of the imputation's regressions, which follow the values as they are drawn.

They are the model's own terms, with a main effect for each variable that has none. So the outcome's
regression contains the user's model, and every other variable is predicted by its curves too.
"""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.engine.thresholds import REDUNDANT
from oddsmith.runtime.arrays import Array
from oddsmith.terms.calls import Call
from oddsmith.terms.encoding import Encoding, learn_encoding
from oddsmith.terms.expressions import Frame
from oddsmith.training.dataset import Dataset
from oddsmith.training.imputation.completion import Completion, check_size

BULK, BULK_IN_SDS = 0.9, 1.645  # this share of a normal variable lies so near to its median


@dataclass(frozen=True, slots=True, eq=False)
class Terms:
    """Those that change with one variable."""

    encoding: Encoding  # of them alone
    variables: set[str]  # that they are made from
    columns: Array  # of the matrix
    mix: Array  # their columns of the matrix change by mix @ the change in the encoded ones


class Working:
    """`matrix` (q, n) starts with a column of ones.

    Each term with a number in it is made orthogonal to the lower terms of its variables, and given
    a spread of 1. A weak prior on the coefficients is then weak whatever the origin and the unit:
    it does not flatten the square of a year.
    """

    def __init__(self, dataset: Dataset, completion: Completion) -> None:
        terms = dataset.formula.terms
        alone = {tuple(term[0].expr.columns()) for term in terms if len(term) == 1}
        added = [(Call.of_column(name),) for name in completion.columns if (name,) not in alone]
        frame = completion.frame(completion.columns)
        in_order = sorted([*terms, *added], key=len)
        self._encoding = encoding = learn_encoding(in_order, True, frame, None, dataset.y)
        check_size(sum(encoding.widths), frame.n_rows)
        self._variables = [
            {name for part in block.parts for name in encoding.factors[part.factor].expr.columns()}
            for block in encoding.blocks
        ]
        self.matrix = np.vstack([np.ones(frame.n_rows), dense(encoding, frame)])
        self._mix = np.eye(len(self.matrix))
        done: list[int] = []
        for i in sorted(range(len(encoding.blocks)), key=lambda i: len(self._variables[i])):
            if any(encoding.factors[part.factor].dense for part in encoding.blocks[i].parts):
                lower = [j for j in done if self._variables[j] <= self._variables[i]]
                self._standardise(self._columns([i]), np.r_[0, self._columns(lower)])
            done.append(i)

    def _columns(self, blocks: list[int]) -> Array:
        return np.r_[(np.empty(0, np.intp), *(self._encoding.spans[i] for i in blocks))]

    def _standardise(self, columns: Array, lower: Array) -> None:
        for column in columns:
            values, mix = self.matrix[column], self._mix[column]
            largest = np.abs(values).max()
            slopes = np.linalg.lstsq(self.matrix[lower].T, values, rcond=None)[0]
            values -= slopes @ self.matrix[lower]
            mix -= slopes @ self._mix[lower]
            spread = _spread(values, REDUNDANT * largest)
            values /= spread
            mix /= spread
            lower = np.r_[lower, column]

    def terms_of(self, names: set[str]) -> Terms:
        """The terms that have one of these variables."""
        blocks = [i for i, variables in enumerate(self._variables) if variables & names]
        encoding = replace(self._encoding, blocks=tuple(self._encoding.blocks[i] for i in blocks))
        variables = names.union(*(self._variables[i] for i in blocks))
        columns = self._columns(blocks)
        return Terms(encoding, variables, columns, self._mix[np.ix_(columns, columns)])


def _spread(values: Array, negligible: float) -> float:
    """A standard deviation that wild values do not inflate. Infinite for a constant."""
    distances = np.abs(values - np.median(values))
    spreads = np.quantile(distances, BULK) / BULK_IN_SDS, distances.max()
    return next((float(spread) for spread in spreads if spread > negligible), np.inf)


def dense(encoding: Encoding, frame: Frame) -> Array:
    """(columns, n): the encoded frame, without an intercept."""
    encoded = encoding.encode(frame)
    if encoded.sparse is None:
        return encoded.dense.T
    columns = np.empty((len(encoded.is_dense), frame.n_rows))
    columns[encoded.is_dense] = encoded.dense.T
    columns[~encoded.is_dense] = encoded.sparse.toarray().T
    return columns
