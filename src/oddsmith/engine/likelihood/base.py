"""The seam between solvers and data. Only coefficient-sized float64 arrays cross it."""

from typing import Protocol, cast

import numpy as np

from oddsmith.engine.families import Family
from oddsmith.engine.likelihood.rows import Rows
from oddsmith.runtime.arrays import FloatArray


class Point(Protocol):
    """A likelihood at some coefficients: loss and gradient now, curvature on request.

    A Hessian is a stack of diagonal blocks over the flattened coefficients: (1, kp, kp) where
    logits are coupled and (k, p, p) where they are not.
    """

    loss: float
    gradient: FloatArray  # (k, p)

    @property
    def largest_score(self) -> float:
        """In absolute value."""

    def hessian(self) -> FloatArray:
        """Exact, from all rows."""

    def hessian_root(self) -> FloatArray:
        """Upper triangular R with R'R = hessian(), by QR: slow, but it loses half the digits."""

    def without_wild_rows(self) -> tuple["Point", "Point"] | None:
        """The same point for the ordinary rows, and for those with a value far beyond the others'.

        None if there are no such rows, or they cannot be picked out.
        """

    def diagonal(self) -> FloatArray:
        """(k, p): the diagonal of each logit's Hessian."""

    def intercept_row(self) -> FloatArray:
        """(k, p): the first row of each logit's Hessian, if the first column is an intercept."""

    def sampled_hessian(self, size: int, *, whole: bool, single: bool) -> FloatArray:
        """From about `size` rows. Unless `whole`, without the terms between logits.

        If `single`, single precision will do.
        """

    def movement(self, other: "Point") -> float:
        """The largest change of any row's score from `other`, as in `score_movement`."""


class Likelihood(Protocol):
    """Weighted negative log-likelihood, summed over rows, unpenalised."""

    shape: tuple[int, int]  # (k, p + e)
    intercept: bool
    n_rows: int
    cells: int  # stored values: the cost of a pass
    epsilon: float  # the relative rounding error of its arithmetic

    @property
    def family(self) -> Family: ...

    @property
    def scale(self) -> FloatArray:
        """(p + e,): the size of a typical value in each column, and 1 for each extra."""

    @property
    def rough(self) -> "Likelihood":
        """The same in single precision, if that is quicker; else itself."""

    def at(self, coef: FloatArray, *, curved: bool = False) -> Point:
        """`curved` says that the Hessian's diagonal will be wanted, and may come in the same pass."""

    def null_coef(self) -> FloatArray:
        """Zero slopes, and intercepts near their optimum."""

    def null_loss(self) -> float:
        """The loss at null_coef(), without a pass over the rows, so ignoring any offset."""

    def sample(self, size: int) -> "LikelihoodOfRows":
        """About `size` rows, rich in rare classes, and weighted to stand for all of them."""

    def subset(self, size: int) -> "Likelihood":
        """About `size` rows at their own weights, so that its Hessian is a floor under this one's.

        Where rows cannot be picked out cheaply, it is this likelihood itself.
        """


class LikelihoodOfRows(Likelihood, Protocol):
    """One whose rows are in memory."""

    rows: Rows


class InDouble:
    """For a Likelihood that has no quicker form."""

    epsilon = float(np.finfo(np.float64).eps)

    @property
    def rough(self) -> Likelihood:
        return cast(Likelihood, self)


def null_coef(likelihood: Likelihood, totals: FloatArray, mean_offset: FloatArray) -> FloatArray:
    """Likelihood.null_coef, from the weight of each class."""
    family, coef = likelihood.family, np.zeros(likelihood.shape)
    if likelihood.intercept:
        intercepts = family.null_intercepts(totals)
        coef[:, 0] = intercepts[:, 0] - mean_offset
        coef[:, coef.shape[1] - family.n_extras :] = intercepts[:, 1:]
    return coef - coef.mean(axis=0) if family.symmetric else coef
