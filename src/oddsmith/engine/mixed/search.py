"""The search for a mixed model's estimates, and the evidence that it has found them."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.linalg import rq

from oddsmith.engine import thresholds
from oddsmith.engine.likelihood import Factor
from oddsmith.engine.mixed.likelihood import Marginal, MarginalPoint
from oddsmith.engine.mixed.surface import MixedObjective, descend
from oddsmith.engine.solvers.base import State
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import FloatArray

RUNAWAY = 20.0  # a standard deviation of the log-odds
# Decrements, which are squared distances in standard errors.
PRECISE, FOR_PREDICTING, UNCHANGED = 1e-11, 1e-6, 1e-9
MARGIN = 0.01  # the share of the promise that a decrement may use, as the curvature is not constant
# A step that moves a row's log-odds by less than the first of these, or by less than the second
# times their size, leaves that row's curvature about as it was, or negligible.
SMALL_MOVE, SMALL_SHARE = 0.1, 1e-4
ZERO = 1e-3  # a smaller entry of U is tried at zero
FLAT = 1e-5  # curvature, beside the rough Hessian's
BESIDE_SADDLE = 0.1  # standard errors
FINER = 1.5  # the factor by which nodes are added
PILOT_SAVING = 5  # how many times quicker a pilot's evaluations must be
MAX_ROUNDS = 12
MAX_DOUBLINGS = 60


class RunawayError(DataError):
    """A variance grows without limit."""


class Quadratic:
    """The objective about one point, from the gradient and the Hessian that were evaluated there."""

    def __init__(self, objective: MixedObjective, state: State, *, exact: bool) -> None:
        self.state, self.rough = state, objective.rough_factor(state)
        self.axes = self.rough.inverse_root()[0]
        self.curvatures: FloatArray = np.ones(len(self.axes))
        if exact:
            self.axes, self.curvatures = objective.curvature(state, self.axes)

    @cached_property
    def root(self) -> FloatArray:
        """F, with the covariance F F'. At a variance of zero, some of U has no effect or error."""
        return self.axes / np.sqrt(np.where(self.curvatures > FLAT, self.curvatures, 1))

    @property
    def factor(self) -> Factor:
        return Factor.from_root(np.linalg.inv(rq(self.root, mode="r"))[None])

    def distance(self, gradient: FloatArray) -> float:
        """How many standard errors the minimum is from a point with that gradient.

        No estimate, and no combination of estimates, is further from it in its own errors.
        """
        return float(np.linalg.norm(gradient @ self.root))

    def step(self, gradient: FloatArray) -> FloatArray:
        """Newton's step from such a point."""
        return -(gradient @ self.root) @ self.root.T


class Search:
    """L-BFGS on the exact gradient, which goes on until `_is_minimum` or it can do no more.

    Unless it is `precise`, the estimates are only for predicting, and the rough Hessian stands in
    for the exact one, at a decrement 2,500 times smaller than the promise needs.
    """

    state: State  # the lowest so far
    quadratic: Quadratic  # about it

    def __init__(self, objective: MixedObjective, start: FloatArray, *, precise: bool) -> None:
        self.objective, self.precise = objective, precise
        self.decrement = PRECISE if precise else FOR_PREDICTING
        self.history: list[float] = []
        pilot = self._pilot(start)
        self.state = self._at(objective.lifted(start) if pilot is None else pilot.state.coef)
        if not self.state.finite:
            raise np.linalg.LinAlgError
        self._factor = objective.rough_factor(self.state) if pilot is None else pilot.factor
        self.converged = self._run()

    @property
    def likelihood(self) -> Marginal:
        return self.objective.likelihood

    @property
    def point(self) -> MarginalPoint:
        return cast(MarginalPoint, self.state.point)

    def _pilot(self, start: FloatArray) -> Quadratic | None:
        """The minimum by expectation propagation, which spares a slow integral most of its steps."""
        quick = self.likelihood.by("expectation propagation")
        if self.precise and self.likelihood.integral.work > PILOT_SAVING * quick.integral.work:
            with suppress(RunawayError, np.linalg.LinAlgError):
                pilot = Search(replace(self.objective, likelihood=quick), start, precise=True)
                return pilot.quadratic if pilot.converged else None
        return None

    def _at(self, coef: FloatArray) -> State:
        state = self.objective.at(coef)
        if state.finite and (not self.history or state.value < self.history[-1]):
            self.state = state
            self.history.append(state.value)
            if np.abs(self.likelihood.root_of(coef)).max() > RUNAWAY:
                raise RunawayError(
                    "A random effect's variance has no finite estimate: within the groups, the "
                    "outcome hardly varies or the predictors give it exactly. Drop that effect, or "
                    "fit one row for each group. An extreme value in a slope's column can do this too."
                )
        return state

    def _factor_at(self, state: State) -> Factor:
        self._factor = self.objective.rough_factor(state)
        return self._factor

    def _run(self) -> bool:
        start = self.state
        for _ in range(MAX_ROUNDS):
            found = descend(self._at, self._factor_at, start, self._factor, self.decrement)
            self.state = found or self.state
            if (finer := self._with_more_nodes()) is not None:
                start = self.state = finer
                continue
            self._round_to_zero()
            self.quadratic = quadratic = Quadratic(self.objective, self.state, exact=self.precise)
            self._factor = quadratic.rough
            if quadratic.curvatures[0] < -FLAT:
                start = self._beside_saddle(quadratic.axes[:, 0])
                if start is not self.state:
                    continue
            if self._is_minimum(quadratic):
                return True
            if (start := self._along(quadratic.step(self.state.gradient))) is quadratic.state:
                return False
        self.quadratic = Quadratic(self.objective, self.state, exact=self.precise)
        return False

    def _is_minimum(self, quadratic: Quadratic) -> bool:
        """Whether Newton's decrement d = g' H^-1 g keeps the promise, and can be believed.

        The minimum is about sqrt(d) standard errors away and d / 2 lower. That holds only if the
        curvature lasts for the length of the step. A wild cell's does not: it can make up nearly all
        of H, and vanish a few units of log-odds further on. So no row's log-odds may move far.
        """
        state = quadratic.state
        allowed = MARGIN * min(
            thresholds.STANDARD_ERRORS**2, 2 * thresholds.RELATIVE_GAP * state.value
        )
        scores = self.likelihood.scores(state.coef)
        moves = self.likelihood.scores(state.coef + quadratic.step(state.gradient)) - scores
        is_steady = np.abs(moves) <= np.maximum(SMALL_MOVE, SMALL_SHARE * np.abs(scores))
        return quadratic.distance(state.gradient) ** 2 <= allowed and bool(is_steady.all())

    def _along(self, step: FloatArray) -> State:
        """Double the step for as long as the objective still falls at its end."""
        origin = state = self.state
        for doublings in range(MAX_DOUBLINGS):
            trial = self._at(origin.coef + 2.0**doublings * step)
            if not trial.value <= state.value * (1 + 1e-12):
                break
            state = trial
            if not np.vdot(trial.gradient, step) < 0:
                break
        self.state = state
        return state

    def _beside_saddle(self, axis: FloatArray) -> State:
        """A lower point along an axis that curves downwards or, if there is none, this one."""
        here = self.state
        for length in BESIDE_SADDLE * np.array([1, -1, 0.1, -0.1]):
            if (trial := self._at(here.coef + length * axis)).value < here.value - UNCHANGED:
                return trial
        self.state = here
        return here

    def _with_more_nodes(self) -> State | None:
        """The same point under a finer rule, which is then kept. None if that changes nothing."""
        if self.likelihood.approximation == "laplace":
            return None
        self.likelihood.integral.fineness *= FINER
        finer = self.objective.at(self.state.coef)
        change = finer.gradient - self.state.gradient
        same_loss = abs(finer.value - self.state.value) < 1e-6 + 1e-10 * finer.value
        same_minimum = np.vdot(change, self._factor.solve(change)) < self.decrement + UNCHANGED
        if finer.finite and not (same_loss and same_minimum):
            return finer
        self.likelihood.integral.fineness /= FINER
        return None

    def _round_to_zero(self) -> None:
        root = self.likelihood.root_of(self.state.coef)
        if (tiny := (np.abs(root) < ZERO) & (np.abs(root.diagonal()) < ZERO) & (root != 0)).any():
            coef = self.likelihood.with_root(self.state.coef, np.where(tiny, 0, root))
            state = self.objective.at(coef)
            if state.value <= self.state.value * (1 + 1e-12) + self.decrement:
                self.state = state
