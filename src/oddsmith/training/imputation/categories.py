"""Draw a category from a logistic model of it, whose coefficients are drawn first."""

import numpy as np

from oddsmith.engine import fitting
from oddsmith.engine.design import DenseDesign
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.storage import pays_for_kernels
from oddsmith.engine.likelihood import Factor, Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, line_search
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array
from oddsmith.training.imputation.working import Incomplete, Working

MOST_COEFFICIENTS = 2000
PRIOR_SD = 2.5  # of a slope, which keeps it finite where a level is predicted perfectly
HELD_AT_ZERO = 1e14  # the ridge on the variable's own columns
CHEAP_HESSIAN = 3e6  # rows times squared coefficients, up to which it is made afresh for each draw
FRESH_EVERY = 25  # draws, otherwise: it changes little along the chain
NEAR = 1.0  # squared standard errors from the mode, from which one more step all but reaches it
MOST_STEPS = 100


class ByLogits:
    def __init__(self, working: Working, variable: Incomplete, n_imputations: int) -> None:
        assert variable.codes is not None
        self.working, self.variable = working, variable
        levels, first = np.unique(variable.codes[variable.observed], return_index=True)
        self.examples = variable.observed[first]  # a row of each level
        n, q = working.matrix.shape
        if (len(levels) - 1) * q > MOST_COEFFICIENTS:
            raise DataError(
                f"{variable.name!r} has too many levels to impute: its model would have over "
                f"{MOST_COEFFICIENTS:,} coefficients. Merge levels, or use missing='impute'."
            )
        self.family = Logits.against(0, max(len(levels), 2))
        compiled = pays_for_kernels(n * q * self.family.n_logits * 10 * n_imputations)
        # It is a view, so it follows the chain. Rows with a gap have no weight.
        columns = working.matrix[:, 1:]
        design = DenseDesign(columns, np.zeros(q - 1), intercept=True, far=False, compiled=compiled)
        y = np.maximum(variable.codes, 0).astype(np.uint8)  # the limit leaves under 256 levels
        self.rows = Rows(design, y, (variable.codes >= 0) * 1.0)
        ridge = np.r_[0, np.full(q - 1, PRIOR_SD**-2)]
        ridge[variable.columns] = HELD_AT_ZERO
        self.penalty = Penalty(np.zeros(q), ridge)
        self.mode = np.zeros((self.family.n_logits, q))
        self.factor: Factor | None = None
        self.is_cheap, self.n_draws = n * self.mode.size**2 <= CHEAP_HESSIAN, 0

    def _settle(self) -> Factor:
        """Move to the posterior's mode from the last one, with the last Hessian while that serves."""
        objective = Objective(fitting.likelihood_for(self.rows, self.family), self.penalty, False)
        state, factor, before = objective.at(self.mode), self.factor, np.inf
        wants_fresh = self.is_cheap or self.n_draws % FRESH_EVERY == 0 or self.n_draws < 3
        for _ in range(MOST_STEPS):
            fresh = factor is None
            factor = factor or objective.factor(state.point)
            step = -factor.solve(state.gradient)
            left = -float(np.vdot(state.gradient, step))
            if left <= NEAR and (fresh or not wants_fresh):
                break
            trial = line_search(objective.at, state, step)
            if trial is None and fresh:
                break
            if trial is None or left <= NEAR or left > before / 10:
                factor = None
            state, before = trial or state, left
        self.mode = state.coef + step * (left <= NEAR)
        self.factor = factor or objective.factor(state.point)
        self.n_draws += 1
        return self.factor

    def donors(self, rng: np.random.Generator) -> Array:
        """A row of the drawn level, for each gap."""
        count = len(self.variable.gaps)
        if len(self.examples) == 1:
            return self.examples.repeat(count)
        noise = self._settle().inverse_root()[0] @ rng.standard_normal(self.mode.size)
        scores = (self.mode + noise.reshape(self.mode.shape)) @ self.working.in_gaps(self.variable)
        below = self.family.probabilities(scores)[:-1].cumsum(axis=0)
        return self.examples[(below < rng.random(count)).sum(axis=0)]
