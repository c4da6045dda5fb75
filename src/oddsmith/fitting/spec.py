"""What is asked of a fit, and what comes of it."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.errors import OddsmithError
from oddsmith.families import Family
from oddsmith.likelihood import Rows

MAX_COVARIANCE = 4000  # coefficients in one exact Hessian
MAX_FIRTH = 500  # coefficients for which separation falls back on Firth


class TooWideError(OddsmithError):
    """The data cannot bear an unpenalised fit of so many coefficients. The message says why."""


@dataclass(frozen=True, slots=True, eq=False)
class FitSpec:
    """Minimise mean log loss + alpha * penalty."""

    rows: Rows
    family: Family
    alpha: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool = False
    method: str = "auto"  # or "ml" or "firth"
    precise: bool = True  # to full precision, with a covariance; else to 0.05 standard errors
    strictness: float = 1.0  # multiplies that distance
    max_iter: int = 200
    start: Array | None = None  # (k, p), on the user's scale
    n_threads: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Separated:
    """Where an equation has no finite maximum-likelihood estimate."""

    logit: int | None  # for one-vs-rest; None where the logits are fitted together
    columns: tuple[int, ...]
    rows: Array  # (n,) True where some probability goes to zero
    complete: bool


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """Everything is on the user's scale, and has a place for every column of the design."""

    coef: Array  # (k, p); zero at aliased columns
    method: str  # "ml", "firth", "ridge", "lasso" or "elastic_net"
    converged: bool
    loss: float  # summed and unpenalised
    history: tuple[float, ...]  # the objective, per unit of weight: the start, then each iteration
    alpha: float = 0.0
    aliased: tuple[int, ...] = ()
    separated: tuple[Separated, ...] = ()
    # Upper triangular F with covariance F F', as a stack of diagonal blocks. Unlike the covariance
    # itself, it gives accurate intervals for combinations of nearly collinear columns.
    root: Array | None = None

    @property
    def kept(self) -> Array:
        return np.delete(np.arange(self.coef.shape[1]), self.aliased)
