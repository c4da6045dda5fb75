"""A mixed model: the ordinary fit first, for its checks and as a start, and then the full one."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.linalg import rq

from oddsmith.engine.fitting.penalised import fit_path, penalty_scale
from oddsmith.engine.fitting.spec import Fit, FitSpec
from oddsmith.engine.fitting.storage import centred, uncentred, with_extras
from oddsmith.engine.fitting.unpenalised import fit_unpenalised
from oddsmith.engine.likelihood import Factor
from oddsmith.engine.mixed.family import RandomEffects
from oddsmith.engine.mixed.likelihood import Marginal
from oddsmith.engine.mixed.surface import MixedObjective, descend
from oddsmith.engine.solvers.base import State
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import FloatArray

MOST_COLUMNS = 500  # each costs one evaluation, for the Hessian
FIRST_DEVIATION = 0.7
LOGIT_VARIANCE = 2.89  # of the normal curve that is nearest the logistic (Zeger et al. 1988)
RUNAWAY = 20.0  # a standard deviation of the log-odds
# Decrements, which are squared distances in standard errors.
PRECISE, FOR_PREDICTING, UNCHANGED = 1e-11, 1e-6, 1e-9
ZERO = 1e-3  # a smaller entry of U is tried at zero
FLAT = 1e-5  # curvature, beside the rough Hessian's
MAX_ROUNDS = 8


def fit_mixed(spec: FitSpec, family: RandomEffects) -> Fit:
    """Separated data give the ordinary fit, which says so."""
    p = spec.rows.design.n_columns
    if p > MOST_COLUMNS:
        raise DataError(
            f"The model has {p:,} coefficients, and a mixed one takes at most {MOST_COLUMNS}. Merge "
            "levels, or make a large category a random effect: (1 | column)."
        )
    plain = replace(spec, family=family.given, method="ml", precise=False, start=None)
    first = next(fit_path(plain, [spec.alpha])) if spec.alpha else fit_unpenalised(plain)
    root = FIRST_DEVIATION * np.diag(np.repeat(family.widths, family.widths) ** -0.5)
    widened = first.coef * np.sqrt(1 + (root**2).sum() / LOGIT_VARIANCE)
    start = np.c_[widened, root[family.free][None]]
    if first.separated:
        return replace(first, coef=start, root=None)
    if spec.start is not None and spec.start.shape == start.shape:
        start = spec.start
    rows, places = spec.rows.select(first.kept), with_extras(first.kept, p, family)
    ridge = spec.alpha * rows.total_weight * penalty_scale(spec)[places] ** 2 if spec.alpha else 0.0
    search = _Search(MixedObjective(Marginal(rows, family), ridge))
    search.run(centred(start[:, places], rows.design), PRECISE if spec.precise else FOR_PREDICTING)
    covariance = None
    if spec.precise and not spec.alpha:
        covariance = np.zeros((1, start.size, start.size))
        sides = uncentred(search.covariance_root().T, rows.design).T
        covariance[0][np.ix_(places, places)] = rq(sides, mode="r")
    coef = np.zeros_like(start)
    coef[:, places] = uncentred(search.state.coef, rows.design)
    return replace(
        first,
        coef=coef,
        converged=search.converged,
        loss=search.state.point.loss,
        history=tuple(value / rows.total_weight for value in search.history),
        root=covariance,
        effects=search.objective.likelihood.effects(search.state.coef),
    )


class _Search:
    state: State
    factor: Factor  # the latest rough one

    def __init__(self, objective: MixedObjective) -> None:
        self.objective, self.converged = objective, True
        self.history: list[float] = []

    def _at(self, coef: FloatArray) -> State:
        state = self.objective.at(coef)
        if state.finite and (not self.history or state.value < self.history[-1]):
            self.state = state
            self.history.append(state.value)
            if np.abs(self.objective.likelihood.root_of(coef)).max() > RUNAWAY:
                raise DataError(
                    "A random effect's variance has no finite estimate: within the groups, the "
                    "outcome hardly varies or the predictors give it exactly. Drop that effect, or "
                    "fit one row for each group."
                )
        return state

    def _factor_at(self, state: State) -> Factor:
        self.factor = self.objective.rough_factor(state)
        return self.factor

    def _decrement(self, state: State) -> float:
        return float(np.vdot(state.gradient, self.factor.solve(state.gradient)))

    def run(self, start: FloatArray, decrement: float) -> None:
        """Quadrature gets more nodes until they no longer change the answer."""
        likelihood = self.objective.likelihood
        state = self.state = self._at(self.objective.lifted(start))
        self._factor_at(state)
        for _ in range(MAX_ROUNDS):
            found = descend(self._at, self._factor_at, state, self.factor, decrement)
            self.converged, self.state = found is not None, found or self.state
            if found is None or likelihood.family.approximation != "quadrature":
                break
            likelihood.fineness *= 1.5
            state = self.objective.at(found.coef)
            same_loss = abs(state.value - found.value) < 1e-6 + 1e-11 * found.value
            if same_loss and self._decrement(state) < decrement + UNCHANGED:
                likelihood.fineness /= 1.5
                break
        else:
            self.converged = False
        self._round_to_zero(decrement)

    def _round_to_zero(self, decrement: float) -> None:
        likelihood, coef = self.objective.likelihood, self.state.coef
        root = likelihood.root_of(coef)
        if (tiny := (np.abs(root) < ZERO) & (np.abs(root.diagonal()) < ZERO) & (root != 0)).any():
            state = self.objective.at(likelihood.with_root(coef, np.where(tiny, 0, root)))
            if state.value <= self.state.value * (1 + 1e-12) + decrement:
                self.state = state

    def covariance_root(self) -> FloatArray:
        """Not triangular. Where the Hessian shows a saddle, the search goes on from beside it."""
        for _ in range(MAX_ROUNDS):
            point = cast(Any, self.state.point)
            axes, curvatures = self.objective.likelihood.curvature(point, self.factor)
            if curvatures[0] > -FLAT:
                break
            before = self.state
            self.run(before.coef + 0.1 * axes[:, 0], PRECISE)
            if self.state.value > before.value - UNCHANGED:
                self.state = before
                break
        # At a variance of zero, some of U can be turned without any effect.
        return axes / np.sqrt(np.where(curvatures > FLAT, curvatures, 1))
