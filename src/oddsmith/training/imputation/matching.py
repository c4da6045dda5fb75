"""Predictive mean matching: a gap takes the value of a row with a like prediction (Little 1988).

The same drawn coefficients predict for gaps and donors. Were the donors' not drawn too, then with
few distinct predictions every gap would land beside a clump of them, and share the few at its edge.
What is unknown about the donors' own values enters by a Bayesian bootstrap (Rubin 1981).
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from oddsmith.runtime.arrays import Array
from oddsmith.training.imputation.working import Incomplete, Working

RIDGE = 0.01  # of a row's worth, so that redundant columns do no harm
FEWEST_DONORS, MOST_DONORS = 5, 50


class ByMatching:
    def __init__(self, working: Working, variable: Incomplete) -> None:
        self.working, self.variable = working, variable
        self.own = variable.columns.start
        self.others = np.delete(np.arange(len(working.gram)), self.own)
        n = len(variable.observed)
        self.n_donors = min(n, int(np.clip(n**0.4, FEWEST_DONORS, MOST_DONORS)))

    def _coefficients(self, rng: np.random.Generator) -> Array:
        """A draw from the posterior of a linear regression on the rows that have the value."""
        in_gaps, own, others = self.working.in_gaps(self.variable), self.own, self.others
        gram = self.working.gram - in_gaps @ in_gaps.T
        information = gram[np.ix_(others, others)] + RIDGE * np.eye(len(others))
        upper = np.linalg.cholesky(information).T
        mean = cho_solve((upper, False), gram[others, own], check_finite=False)
        squares = max(gram[own, own] - mean @ gram[others, own], 0)
        spread = np.sqrt(squares / rng.chisquare(max(len(self.variable.observed) - len(others), 1)))
        noise = solve_triangular(upper, rng.standard_normal(len(others)), check_finite=False)
        return np.insert(mean + spread * noise, own, 0)

    def donors(self, rng: np.random.Generator) -> Array:
        """A row for each gap."""
        variable, k = self.variable, self.n_donors
        # In single precision, rows that are the same tie exactly.
        predicted = (self.working.matrix @ self._coefficients(rng)).astype(np.float32)
        order = variable.observed.take(predicted.take(variable.observed).argsort())
        known, wanted = predicted.take(order), predicted.take(variable.gaps)
        ends = np.zeros(len(known) + 1)
        np.cumsum(rng.standard_exponential(len(known)), out=ends[1:])

        def draw(first: Array, last: Array) -> Array:
            """A place from each span, by the bootstrap's weights."""
            at = ends[first] + rng.random(len(first)) * (ends[last] - ends[first])
            return np.clip(ends.searchsorted(at, "right") - 1, first, last - 1)

        by_prediction = wanted.argsort()  # searches in order stay in cache
        nearest = ((known[:-k] + known[k:]) / 2).searchsorted(wanted[by_prediction])
        near = known[draw(nearest, nearest + k)]
        # Every row that ties with a near one is as near.
        chosen = draw(known.searchsorted(near), known.searchsorted(near, "right"))
        donors = np.empty_like(chosen)
        donors[by_prediction] = order[chosen]
        return donors
