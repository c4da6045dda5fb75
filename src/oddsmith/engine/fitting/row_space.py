"""Ridge with more columns than rows, as a problem with as many columns as rows.

The optimum lies in the span of the rows, and a rotation onto that span leaves the penalty as it is.
With A the columns in units of their penalty, and A A' = L L', the rotation is Q = A' L^-T.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from oddsmith.engine.design import DenseDesign
from oddsmith.engine.families import Family
from oddsmith.engine.fitting.storage import likelihood_for
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import NotFiniteError, Objective
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import FloatArray, blocks

# Added to the diagonal of A A', as a share of its trace, since rows may repeat each other. It stands
# for a faint column of each row's own, so the ridge must be far larger.
JITTER = 1e-15
BLOCK_CELLS = 200_000


class RowSpace:
    """Serves `penalty` and its multiples. Where it has to be `careful`, it finds Q by QR."""

    def __init__(
        self, rows: Rows, family: Family, penalty: Penalty, *, careful: bool = False
    ) -> None:
        design = rows.design
        assert isinstance(design, DenseDesign)
        self.design, first, n = design, design.first, design.n_rows
        self.slopes, self.rotated = slice(first, design.n_columns), slice(first, first + n)
        self.scale = np.sqrt(penalty.l2[self.slopes] / penalty.l2[first])
        self.axes, self.blur = None, 0.0
        if careful:
            self.axes, upper = qr(self._columns(slice(None)).T, mode="economic", overwrite_a=True)
            self.rotated = slice(first, first + len(upper))
        else:
            gram = self._gram()
            if not np.isfinite(jitter := JITTER * gram.trace() + 1e-300):
                raise NotFiniteError
            gram[np.diag_indices(n)] += jitter
            upper, failed = lapack.dpotrf(gram.T, overwrite_a=True)
            self.blur = (
                np.inf if failed else jitter * (1 if rows.weights is None else rows.weights.max())
            )
        self.lower = upper.T
        rotated = DenseDesign(
            self.lower,
            np.zeros(len(upper)),
            intercept=bool(first),
            far=False,
            compiled=design.compiled,
        )
        self.likelihood = likelihood_for(replace(rows, design=rotated), family)

    def _columns(self, span: slice) -> FloatArray:
        columns = self.design.values[:, span] - self.design.shift[span]
        return (
            columns
            if (self.scale[span] == 1).all()
            else np.divide(columns, self.scale[span], out=columns)
        )

    def _gram(self) -> FloatArray:
        """A A', in two halves for two threads."""
        n, p = self.design.values.shape
        spans = blocks(p, max(n, BLOCK_CELLS // n))

        def half(own: list[slice]) -> FloatArray:
            result = np.zeros((n, n))
            for columns in map(self._columns, own):
                result += columns @ columns.T
            return result

        return threads.total(half, [spans[::2], spans[1::2]])

    def serves(self, penalty: Penalty, tolerance: float) -> bool:
        """Whether the jitter changes the fit by less than this share."""
        return self.blur <= tolerance * penalty.l2[self.slopes.start]

    def objective(self, penalty: Penalty) -> Objective:
        scale = np.zeros(self.likelihood.shape[1])
        scale[self.rotated] = 1
        strength = penalty.l2[self.slopes.start]
        return Objective(self.likelihood, Penalty.elastic_net(strength, 0, scale))

    def inward(self, coef: FloatArray) -> FloatArray:
        """Coefficients for the rotated columns: (b * scale) Q."""
        if self.axes is not None:
            return _spliced(coef, self.slopes, coef[:, self.slopes] * self.scale @ self.axes)
        slopes = coef[:, : self.slopes.stop].copy()
        slopes[:, : self.slopes.start] = 0
        scores = self.design.matvec(slopes).T
        return _spliced(
            coef,
            self.slopes,
            solve_triangular(self.lower, scores, lower=True, check_finite=False).T,
        )

    def outward(self, coef: FloatArray) -> FloatArray:
        """The design's coefficients, from those for the rotated columns."""
        if self.axes is not None:
            return _spliced(coef, self.rotated, coef[:, self.rotated] @ self.axes.T / self.scale)
        by_row = solve_triangular(self.lower.T, coef[:, self.rotated].T, check_finite=False).T
        return _spliced(
            coef, self.rotated, self.design.rmatvec(by_row)[:, self.slopes] / self.scale**2
        )


def _spliced(coef: FloatArray, span: slice, values: FloatArray) -> FloatArray:
    return np.hstack([coef[:, : span.start], values, coef[:, span.stop :]])
