"""Two ways to minimise the l1-penalised quadratic model of the loss on a working set of columns."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

import numpy as np
from scipy.linalg import block_diag

from oddsmith.engine.design.columns import Columns
from oddsmith.engine.families import Logits
from oddsmith.engine.likelihood import Likelihood, Rows
from oddsmith.engine.likelihood.plain import score_movement
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers import active_set, coordinate
from oddsmith.engine.solvers.costs import Costs, Shape
from oddsmith.engine.solvers.preconditioners import corrected_sample
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array

MOST_SWEEPS = 25  # of a Hessian, before an active set takes over
COLLINEAR = 1e-4  # a pivot below which single precision and sweeps both fail
DAMPINGS = 1e-12, 1e-9, 1e-6, 1e-3  # shares of the diagonal, tried in turn


@dataclass(frozen=True, slots=True, eq=False)
class Local:
    """The loss at some coefficients. It has either a Point or the rows' scores."""

    loss: float
    gradient: Array
    point: Any = None
    own_scores: Any = None

    @property
    def scores(self) -> Any:
        """None where they are not at hand."""
        return self.own_scores if self.point is None else getattr(self.point, "scores", None)

    def movement(self, other: "Local") -> float:
        if self.point is None:
            return score_movement(self.scores, other.scores)
        return float(self.point.movement(other.point))


class Need(Enum):
    """What the last step showed of the model's curvature."""

    NOTHING = auto()
    BETTER = auto()  # the step disappointed
    FRESH = auto()  # the curvature has drifted, so only a new one can show convergence


class CrawlingError(Exception):
    """Sweeps over these columns gain too slowly. Factoring their Hessian will do better."""


class Quadratic(Protocol):
    safety: float  # the factor by which the model may understate the gain that is left
    diagonal: Array  # (k, m), of the Hessian in use
    epsilon: float  # the relative rounding error of the loss

    def at(self, coef: Array) -> Local: ...

    def minimum(
        self, coef: Array, local: Local, penalty: Penalty, need: Need, enough: float
    ) -> Array:
        """Gains below `enough` do not matter."""


@dataclass(slots=True)
class Lessons:
    """What one working set has shown of the columns, for those that come after it."""

    collinear: bool = False  # so the Hessian needs double precision, and sweeps are of no use
    crawled: bool = False  # sweeps of the columns themselves have proved slow


class GramQuadratic:
    """Forms the Hessian, perhaps from a sample, and corrects it by BFGS for as long as it serves.

    Sweeps then cost nothing per row. Where they crawl, an active set gives the exact minimum.
    """

    def __init__(
        self, likelihood: Likelihood, lessons: Lessons | None = None, *, every_step: bool = False
    ) -> None:
        """`every_step`: the exact Hessian each time, for where a pass costs more than it does."""
        self.likelihood, self.every_step = likelihood, every_step
        self.lessons, self.costs = lessons or Lessons(), Costs(likelihood)
        self.size = likelihood.n_rows if every_step else self.costs.rows(Shape.WHOLE, 1.5)
        self.epsilon = likelihood.epsilon
        self.hessian: Array | None = None
        self.last: tuple[Array, Array] | None = None  # coefficients, and the smooth gradient there
        self.safety, self.diagonal, self.due = 2.0, np.ones(likelihood.shape), 0.0

    def at(self, coef: Array) -> Local:
        point = self.likelihood.at(coef, curved=self.hessian is None and self.size < self.costs.n)
        return Local(point.loss, point.gradient, point)

    def _form(self, local: Local, penalty: Penalty) -> Array:
        likelihood, (k, m) = self.likelihood, self.likelihood.shape
        size, n = self.size, likelihood.n_rows
        self.safety, self.size = max(2.0, n / size), min(n, 2 * size)
        step = 1 + 5 * (k * m) ** 2 / self.costs.one_pass  # a pass, and the sweeps
        self.due = self.costs.passes(Shape.WHOLE, self.size) / (4 * step)
        single = not (self.every_step or self.lessons.collinear)
        stack = corrected_sample(local.point, Shape.WHOLE, size, single, n)
        hessian = stack[0] if len(stack) == 1 else block_diag(*stack)
        diagonal = np.einsum("ii->i", hessian).reshape(k, m)
        diagonal += penalty.l2
        self.diagonal = diagonal.copy()
        if likelihood.family.symmetric:  # pin the sum over classes where nothing else does
            free = (penalty.l1 + penalty.l2 == 0) & np.isinf(penalty.box).all(axis=0)
            for j in np.flatnonzero(free):
                hessian[j::m, j::m] += self.diagonal[:, j].mean() / k
        return hessian

    def minimum(
        self, coef: Array, local: Local, penalty: Penalty, need: Need, enough: float
    ) -> Array:
        flat, slope = coef.ravel(), (local.gradient + penalty.l2 * coef).ravel()
        self.due -= 1  # a dear Hessian is made again only after some steps have gone badly
        stale = need is Need.FRESH or (need is Need.BETTER and self.due <= 0)
        if self.hessian is None or self.last is None or stale or self.every_step:
            self.hessian = self._form(local, penalty)
        else:
            coordinate.secant_update(self.hessian, flat - self.last[0], slope - self.last[1])
        self.last = flat, slope
        kinks = [a if len(coef) == 1 else np.tile(a, len(coef)) for a in (penalty.l1, penalty.box)]
        if not self.lessons.collinear:
            new, moved = flat.copy(), slope.copy()
            if coordinate.gram_sweeps(self.hessian, *kinks, new, moved, 10 * enough, MOST_SWEEPS):
                return self._shifted(new.reshape(coef.shape), penalty)
            shifted = self._shifted(new.reshape(coef.shape), penalty).ravel()
            moved += (shifted - new) * np.tile(penalty.l2, len(coef))
            floor = active_set.minimise(
                self.hessian, *kinks, shifted, moved, enough / 1000, COLLINEAR
            )
            if floor >= COLLINEAR:
                return shifted.reshape(coef.shape)
            self.lessons.collinear = True
            self.hessian = self._form(local, penalty)
        return self._exactly(flat, slope, kinks, enough).reshape(coef.shape)

    def _exactly(self, flat: Array, slope: Array, kinks: list[Array], enough: float) -> Array:
        """By the active set alone. Rounding can leave a singular Hessian indefinite, and a touch
        more on its diagonal mends that: it shortens a step, and never moves the optimum.
        """
        for damping in DAMPINGS:
            hessian, new, moved = np.array(self.hessian), flat.copy(), slope.copy()
            np.einsum("ii->i", hessian)[:] *= 1 + damping
            floor = active_set.minimise(hessian, *kinks, new, moved, enough / 1000, -np.inf)
            if floor > 0 and np.isfinite(new).all():
                break
        return new

    def _shifted(self, coef: Array, penalty: Penalty) -> Array:
        return penalty.shifted(coef) if self.likelihood.family.symmetric else coef


class ColumnQuadratic:
    """Sweeps the columns themselves, with Anderson extrapolation (Bertrand and Massias 2021)."""

    safety, epsilon = 4.0, 0.0
    _DEPTH = 5

    def __init__(self, rows: Rows, family: Logits, columns: Columns, *, may_give_up: bool) -> None:
        self.may_give_up = may_give_up
        self.rows, self.family, self.columns = rows, family, columns
        self.stored = columns.single, columns.indices, columns.spans
        self.squares: Array | None = None
        self.cycles = 1
        self.diagonal = np.ones((family.n_logits, len(columns.spans)))

    def at(self, coef: Array) -> Local:
        rows, scores = self.rows, self.columns.matvec(coef)
        if rows.offset is not None:
            scores += rows.offset
        losses, residuals = self.family.losses(scores, rows.y)
        gradient = self.columns.rmatvec(rows.weighted(residuals))
        return Local(float(rows.weighted(losses).sum()), gradient, own_scores=scores)

    def minimum(
        self, coef: Array, local: Local, penalty: Penalty, need: Need, enough: float
    ) -> Array:
        own, p = self.rows.weighted(self.family.curvature(local.scores)), None
        if self.squares is None or need is not Need.NOTHING:  # these only size the sweeps' moves
            self.squares = self.columns.rmatvec(own, squared=True)
        self.diagonal, number = self.squares + penalty.l2, self.columns.single.dtype
        if self.family.coupled:
            p = self.family.probabilities(local.scores)
            own, p = self.rows.weighted(p), p.astype(number)
        own = np.maximum(own, 1e-30).astype(number)
        fixed = (
            penalty.l1,
            penalty.l2,
            np.ascontiguousarray(penalty.box),
            local.gradient,
            self.squares,
            own,
            p,
        )

        def value(new: Array, products: Array, mean: Array) -> float:
            curvature = np.vdot(products.astype(np.float64) / own - mean, products)
            return float(np.vdot(local.gradient, new - coef) + curvature / 2 + penalty.value(new))

        state = [coef.copy(), np.zeros_like(own), np.zeros_like(own[0])]
        # Column by column, so that one column serves all the classes while it is in cache.
        everything = np.arange(coef.size).reshape(coef.shape).T.ravel()
        total = 0.0
        for cycle in range(300):
            progress.tick()
            gained = coordinate.column_sweep(*self.stored, everything, *fixed, *state)
            total += gained
            # The more cycles a problem has needed, the less one sweep says of the gain that is left.
            self.cycles = max(self.cycles, cycle)
            self.safety = max(4.0, self.cycles - 16.0) if cycle < 299 else 1e6
            # By then the sweeps have cost about as much as the Hessian and its factor would.
            if cycle == min(max(60, coef.size // 6), 250) and self.may_give_up:
                raise CrawlingError
            if gained <= max(1e-3 * total / max(cycle, 1), 1e-2 * enough / self.cycles**2):
                break
            active = everything[(state[0] != 0).ravel()[everything]]
            trail = [[part.copy() for part in state]]
            for _ in range(self._DEPTH):
                total += coordinate.column_sweep(*self.stored, active, *fixed, *state)
                trail.append([part.copy() for part in state])
            guess = _extrapolated(trail, self.diagonal)
            is_inside = penalty.bounds is None or (penalty.inside(guess[0]) == guess[0]).all()
            if is_inside and value(*guess) < value(*state):
                state = guess
        return penalty.shifted(state[0]) if self.family.symmetric else state[0]


def _extrapolated(trail: list[list[Array]], diagonal: Array) -> list[Array]:
    """The mix of the latest iterates whose changes come nearest to cancelling."""
    changes = np.diff([(state[0] * np.sqrt(diagonal)).ravel() for state in trail], axis=0)
    gram = changes @ changes.T
    if not 0 < gram.trace() < np.inf:
        return trail[-1]
    mix = np.linalg.solve(gram / gram.trace() + 1e-12 * np.eye(len(gram)), np.ones(len(gram)))
    mix /= mix.sum()
    return [
        (mix @ np.reshape(parts, (len(mix), -1))).reshape(parts[0].shape).astype(parts[0].dtype)
        for parts in zip(*trail[1:], strict=True)
    ]
