"""Propose values for a variable from its distribution given the other predictors.

The outcome plays no part here. Each model is fitted to every case, with the values that the gaps
hold for the moment, since the observed cases alone may have been selected by their outcome.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from oddsmith.engine.families import Logits
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array
from oddsmith.training.imputation.completion import Incomplete
from oddsmith.training.imputation.effects import Effects
from oddsmith.training.imputation.regression import Linear, Logistic

MOST_COEFFICIENTS = 2000
FEWEST_DONORS = 20
DONORS_POWER = 0.6  # of the number of cases: more donors, and yet nearer ones, as the table grows
HEAP = 0.1  # the share of the cases at one value, such as zero, from which it is never shifted
TIE_BREAK = 1e-7  # in standard deviations

# From m cases and a count, the (count, m) places of proposed values in the variable's support.
Proposer = Callable[[Array, int], Array]


class ByLogits:
    """A category is drawn from a multinomial logistic regression."""

    def __init__(
        self, variable: Incomplete, columns: Array, weights: Array | None, effects: Effects | None
    ) -> None:
        self.variable, self.family = variable, Logits.against(0, len(variable.support))
        if self.family.n_logits * max(len(columns), self.family.n_logits / 4) > MOST_COEFFICIENTS:
            raise DataError(
                f"{variable.name!r} has too many levels to impute: its model would have over "
                f"{MOST_COEFFICIENTS:,} coefficients. Merge levels, or use missing='impute'."
            )
        self.regression = Logistic(
            self.family,
            lambda scores, _: self.family.log_probabilities(scores),
            variable.places,
            len(columns),
            weights,
            effects,
        )

    def draw(self, columns: Array, rng: np.random.Generator) -> Proposer:
        scores = self.regression.draw(columns, self.variable.places, rng)

        def propose(cases: Array, count: int) -> Array:
            below = self.family.probabilities(scores[:, cases])[:-1].cumsum(axis=0)
            return (below[:, None] < rng.random((count, len(cases)))).sum(axis=0)

        return propose


class ByResiduals:
    """A number is its prediction plus the residual of a case with a like prediction, moved to the
    nearest observed value: a local residual draw (Schenker and Taylor 1996).

    So skew, bounds and whole numbers survive. What is unknown about the residuals' distribution
    enters by a Bayesian bootstrap of the donors (Rubin 1981).
    """

    def __init__(
        self, variable: Incomplete, columns: Array, weights: Array | None, effects: Effects | None
    ) -> None:
        self.variable, self.weights = variable, weights
        self.regression = Linear(len(columns), weights, effects)
        observed = np.delete(np.arange(len(variable.places)), variable.gaps)
        places = variable.places[observed]
        shares = np.bincount(places) / len(places)
        self.is_heap = shares >= HEAP
        self.scale = _working_scale(variable.support, shares, places, columns[:, observed])
        self.borders = (self.scale[1:] + self.scale[:-1]) / 2
        n = len(variable.places)
        self.n_donors = min(n, max(FEWEST_DONORS, int(n**DONORS_POWER)))

    def draw(self, columns: Array, rng: np.random.Generator) -> Proposer:
        places, k = self.variable.places.copy(), self.n_donors
        predicted = self.regression.draw(columns, self.scale[places], rng)[0]
        predicted += TIE_BREAK * rng.random(len(places))
        order = predicted.argsort()
        rising = predicted[order]
        bootstrap = rng.standard_exponential(len(order))
        bootstrap *= 1 if self.weights is None else self.weights[order]
        ends = np.r_[0, bootstrap.cumsum()]
        middles = (rising[:-k] + rising[k:]) / 2

        def propose(cases: Array, count: int) -> Array:
            first = middles.searchsorted(predicted[cases])  # of the k nearest
            at = ends[first] + rng.random((count, len(cases))) * (ends[first + k] - ends[first])
            donors = order[np.clip(ends.searchsorted(at, "right") - 1, first, first + k - 1)]
            given = places[donors]
            shifted = self.scale[given] + predicted[cases] - predicted[donors]
            return np.where(self.is_heap[given], given, self.borders.searchsorted(shifted))

        return propose


def _working_scale(support: Array, shares: Array, places: Array, columns: Array) -> Array:
    """The values standardised, or their normal scores: whichever leaves residuals of less kurtosis."""
    values = support / np.abs(support).max()  # squares must not overflow
    values = values - shares @ values
    scales = np.array([values / np.sqrt(shares @ values**2), ndtri(shares.cumsum() - shares / 2)])
    responses = scales[:, places]
    slopes = np.linalg.lstsq(columns @ columns.T, columns @ responses.T, rcond=None)[0]
    squares = (responses - slopes.T @ columns) ** 2
    return scales[np.argmin((squares**2).mean(axis=1) / squares.mean(axis=1) ** 2)]
