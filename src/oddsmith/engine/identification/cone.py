"""The directions in which no row's fit gets worse.

There is one constraint for each row and each class that the row is not: its own score must not
fall against that class's (Albert and Anderson 1984; Konis 2007). A set of constraints is a mask
(K, n). They are the rows of a matrix A, which is never formed whole.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from oddsmith.engine import thresholds
from oddsmith.engine.design import DenseDesign, SplitDesign
from oddsmith.engine.design.products import RowProducts, row_products
from oddsmith.engine.families import Logits
from oddsmith.engine.identification import rank
from oddsmith.engine.likelihood import Factor, Rows
from oddsmith.engine.likelihood.pairs import ClassPairs
from oddsmith.runtime.arrays import Array, FloatArray, IndexArray, blocks


class Cone:
    """The constraints, in coordinates where the columns are comparable and not collinear."""

    def __init__(self, rows: Rows, family: Logits) -> None:
        self.rows, self.family = replace(rows, offset=None), family
        self.design = design = rows.design
        self.size = size = design.typical_size()
        self.lengths = np.sqrt(np.maximum(design.row_squares(size), 1e-300))
        weights = self.lengths**-2 / design.n_rows * design.n_columns
        factor = Factor.cholesky(rank.gram(design, weights)[None])
        if isinstance(design, SplitDesign) and factor.floor > thresholds.COLLINEAR:
            self.basis = sp.diags_array(1 / size).tocsr()  # keeps the program sparse
        else:
            if factor.floor < thresholds.COLLINEAR:
                factor = Factor.from_root(rank.root(design, weights)[None])
            self.basis = factor.inverse_root()[0]
        self.own = rows.y, np.arange(design.n_rows)
        self.real = np.ones((family.n_classes, design.n_rows), dtype=bool)
        self.real[self.own] = False

    def gains(self, direction: FloatArray) -> FloatArray:
        """(K, n): how far each row's own score gains on each class's, for (k, p) coefficients."""
        scores = self.family.class_scores(self.design.matvec(direction))
        return scores[self.own] - scores

    def margins(self, direction: FloatArray) -> FloatArray:
        """The gains over the rows' lengths."""
        return self.gains(direction) / self.lengths

    def total(self, weights: Array) -> FloatArray:
        """A' w, for (K, n) weights that are zero at each row's own class."""
        by_class = -weights.astype(np.float64)
        by_class[self.own] = weights.sum(axis=0)
        sums = self.design.rmatvec(by_class[list(self.family.modelled)] / self.lengths)
        return (sums @ self.basis).ravel()

    @cached_property
    def _classes(self) -> list[tuple[IndexArray, RowProducts | None]]:
        """The rows of each class and, if they are sparse and have several rivals, their products."""
        members = [np.flatnonzero(self.rows.y == c) for c in range(self.family.n_classes)]
        if len(members) > 2 and sp.issparse(self.basis) and self.design.cells < 1_000_000:
            return [(rows, row_products(self.design.take(rows))) for rows in members]
        return [(rows, None) for rows in members]

    def gram(self, weights: Array) -> FloatArray:
        """A' diag(w) A, for weights as in `total`."""
        n_classes, p = self.family.n_classes, self.design.n_columns
        weights = weights / self.lengths**2
        grams = np.zeros((n_classes, n_classes, p, p))
        for own, (members, products) in enumerate(self._classes):
            if products is not None:
                grams[own] = products.grams(weights[:, members])
                continue
            members = members[weights[:, members].any(axis=0)]
            for span in blocks(len(members), 32_768):
                part = self.design.take(members[span])
                if not sp.issparse(self.basis):
                    part = DenseDesign.centred(part.toarray() @ self.basis, intercept=False)
                for rival in np.delete(np.arange(n_classes), own):
                    grams[own, rival] += part.gram(weights[rival, members[span]])
        if sp.issparse(self.basis):
            grams /= np.outer(self.size, self.size)
        pairs = ClassPairs(self.family)
        return pairs.assemble(grams[pairs.first, pairs.second] + grams[pairs.second, pairs.first])

    def spaces(self, chosen: Array, within: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Split the orthonormal columns `within` into the part that the chosen constraints span,
        and the part that leaves them unchanged.
        """
        gram = self.gram(chosen)
        values, vectors = np.linalg.eigh(within.T @ gram @ within)
        n_free = int(np.sum(values <= 1e-13 * max(values[-1], gram.diagonal().max(), 1)))
        vectors = within @ vectors
        return vectors[:, n_free:], vectors[:, :n_free]

    def constraints(self, chosen: Array) -> sp.csr_array:
        """The rows of A at these flat indices."""
        rivals, rows = np.divmod(chosen, self.design.n_rows)
        values = sp.csr_array(self.design.take(rows).toarray() @ self.basis)
        sides = [
            ((self.rows.y[rows] == c) * 1.0 - (rivals == c)) / self.lengths[rows]
            for c in self.family.modelled
        ]
        return sp.hstack([sp.diags_array(side) @ values for side in sides], format="csr")

    def coefficients(self, coordinates: FloatArray) -> FloatArray:
        """(k, p) from the (kp,) coordinates of a direction."""
        return coordinates.reshape(self.family.n_logits, -1) @ self.basis.T

    def coordinates(self, coefficients: FloatArray) -> FloatArray:
        """The inverse of `coefficients`."""
        if sp.issparse(self.basis):
            return (coefficients * self.size).ravel()
        return np.linalg.solve(self.basis, coefficients.T).T.ravel()
