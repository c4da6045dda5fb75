"""The Gibbs sampler: draw the outcome's regression, and then each incomplete variable in turn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.engine.families import Family, Logits
from oddsmith.kinds import Kind, Scores
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array
from oddsmith.training.dataset import Dataset
from oddsmith.training.imputation.completion import Completion, Incomplete
from oddsmith.training.imputation.effects import Effects, offsetting
from oddsmith.training.imputation.proposals import ByLogits, ByResiduals, Proposer
from oddsmith.training.imputation.regression import Logistic
from oddsmith.training.imputation.units import Units
from oddsmith.training.imputation.working import Terms, Working, dense

FEWEST_PROPOSALS, MOST_PROPOSALS = 4, 32  # for each gap
PROPOSED_ROWS = 4000  # in all, which cost little more than the calls that make them
RARE_CLASS = 0.1  # the share of the rows below which a class's gaps get more proposals
CONTRADICTION = 50.0  # what it takes from a log-likelihood to contradict an observed value


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """All that the draws of one variable need."""

    variable: Incomplete
    terms: Terms
    predictors: Array  # the columns of the matrix that do not change with it
    model: ByLogits | ByResiduals


class Chain:
    def __init__(
        self, dataset: Dataset, kind: Kind, completion: Completion, rng: np.random.Generator
    ) -> None:
        self.completion, self.rng, self.units = completion, rng, completion.units
        self.y, self.weights = dataset.y, dataset.weights
        self.working = Working(dataset, completion)
        self.is_rare = (np.bincount(self.y) < RARE_CLASS * len(self.y))[self.y]
        family, log_probabilities = _response(kind)
        self.outcome = Logistic(
            family,
            log_probabilities,
            self.y,
            len(self.working.matrix),
            self.weights,
            self._effects(family.n_logits),
            dataset.offset,
        )
        self.steps = [self._step(v) for v in completion.incomplete if len(v.support) > 1]

    def _effects(self, n_scores: int) -> Effects | None:
        return None if self.units is None else Effects(self.units, n_scores, self.rng)

    def _by_case(self, variable: Incomplete, values: Array) -> Array:
        return self.units.means(values) if variable.shared and self.units else values

    def _step(self, variable: Incomplete) -> Step:
        dependents = {relation.name for relation in self.completion.dependents(variable.name)}
        terms = self.working.terms_of({variable.name, *dependents})
        predictors = np.delete(np.arange(len(self.working.matrix)), terms.columns)
        is_category = self.completion.codings[variable.name].levels is not None
        n_scores = len(variable.support) - 1 if is_category else 1
        model = (ByLogits if is_category else ByResiduals)(
            variable,
            self._by_case(variable, self.working.matrix[predictors]),
            None if self.weights is None else self._by_case(variable, self.weights),
            None if variable.shared else self._effects(n_scores),
        )
        return Step(variable, terms, predictors, model)

    def sweep(self) -> None:
        scores = self.outcome.draw(self.working.matrix, self.y, self.rng)
        for step in self.steps:
            progress.tick()
            variable = step.variable
            columns = self._by_case(variable, self.working.matrix[step.predictors])
            propose = step.model.draw(columns, self.rng)
            self._redraw(step, variable.gaps, propose, FEWEST_PROPOSALS, scores)
            # The values that make a rare class likely are seldom proposed.
            if not variable.shared and len(rare := variable.gaps[self.is_rare[variable.gaps]]):
                self._redraw(step, rare, propose, MOST_PROPOSALS // 2, scores)

    def _redraw(
        self, step: Step, cases: Array, propose: Proposer, fewest: int, scores: Array
    ) -> None:
        """Choose among each case's present value and some proposals, in proportion to the outcome's
        likelihood. However few they are, that leaves the right distribution as it is (Andrieu,
        Doucet and Holenstein 2010). The table, the matrix and the `scores` follow the choice.
        """
        variable, terms, completion = step.variable, step.terms, self.completion
        if variable.shared:
            rows = np.flatnonzero(np.isin(variable.cases, cases))
            within = Units(cases.searchsorted(variable.cases[rows]))
        else:
            rows, within = cases, None
        case_of_row = np.arange(len(rows)) if within is None else within.codes
        count = int(np.clip(PROPOSED_ROWS // len(rows), fewest, MOST_PROPOSALS))
        places = np.vstack([variable.places[cases], propose(cases, count)])

        # Each row is repeated once for each candidate, of which the first is its present value.
        shape, repeated = (len(places), len(rows)), np.tile(rows, len(places))
        values = variable.support[places[:, case_of_row].ravel()]
        columns = completion.with_values(variable.name, values, repeated, terms.variables)
        encoded = dense(terms.encoding, completion.frame(columns)).reshape(-1, *shape)
        encoded = encoded - encoded[:, :1]
        change = np.tensordot(self.outcome.coefficients[:, terms.columns] @ terms.mix, encoded, 1)

        log_weights = np.zeros(places.shape)
        if within and (effects := self.outcome.effects):
            # A unit's effect has absorbed its present value, so the two must move together.
            loadings = self.outcome.loadings(len(self.working.matrix))
            shift = offsetting(loadings, within.sizes, within.means(change))
            change += np.tensordot(loadings, shift, 1)[..., case_of_row]
            moved = effects.values[:, None, cases] + shift
            log_weights -= (moved**2).sum(axis=0) / 2
        proposed = (scores[:, None, rows] + change).reshape(len(scores), -1)
        by_row = self.outcome.log_likelihood(proposed, self.y, repeated)
        by_row -= CONTRADICTION * completion.contradictions(variable.name, columns, repeated)
        for undefined in completion.undefined(columns).values():
            by_row[undefined] = -np.inf
        log_weights += within.sums(by_row.reshape(shape)) if within else by_row.reshape(shape)
        chosen = _choose(log_weights, self.rng)

        variable.places[cases] = places[chosen, np.arange(len(cases))]
        picks = chosen[case_of_row], np.arange(len(rows))
        for name, candidates in columns.items():
            completion.columns[name][rows] = candidates.reshape(shape)[picks]
        self.working.matrix[np.ix_(terms.columns, rows)] += terms.mix @ encoded[:, *picks]
        scores[:, rows] += change[:, *picks]
        if within and effects:
            effects.values[:, cases] = moved[:, chosen, np.arange(len(cases))]


def _choose(log_weights: Array, rng: np.random.Generator) -> Array:
    """A place along the first axis for each case. It is the first where none has any weight."""
    log_weights = np.where(np.isnan(log_weights), -np.inf, log_weights)
    ends = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    return (ends < rng.random(ends.shape[1]) * ends[-1]).sum(axis=0)


def _response(kind: Kind) -> tuple[Family, Callable[[Array, Array], Array]]:
    """The outcome's loss and log-probabilities. One-vs-rest has no likelihood, so softmax stands in."""
    if kind.family.one_vs_rest:
        softmax = Logits.against(kind.outcome.baseline, kind.family.n_classes)
        return softmax, lambda scores, _: softmax.log_probabilities(scores)
    return kind.family, lambda scores, extras: kind.log_probabilities(Scores(scores, extras, {}))
