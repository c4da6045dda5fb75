"""Firth's objective from sums alone: one pass for the information, and one for its slope."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from oddsmith.engine.likelihood import Likelihood, RowLikelihood
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, Solution, State
from oddsmith.engine.solvers.firth import settle
from oddsmith.engine.solvers.firth_objective import FirthObjective, excess_of, slopes_by_root
from oddsmith.engine.sources.likelihood import PartitionedLikelihood
from oddsmith.runtime.arrays import FloatArray


def _slopes(coef: FloatArray, root: FloatArray, part: Any) -> FloatArray:
    return part.total(partial(slopes_by_root, part.at(coef), root))


class BySums(ABC):
    """Firth's objective, for any likelihood that can sum the slopes of its log-determinant."""

    likelihood: Likelihood

    @abstractmethod
    def slopes(self, coef: FloatArray, root: FloatArray) -> FloatArray:
        """Of log det(information), where root @ root.T is the covariance."""

    def at(self, coef: FloatArray, *, careful: bool = True) -> State:
        point = self.likelihood.at(coef)
        factor = Objective(self.likelihood, Penalty.none(coef.shape[1]), careful).factor(point)
        if not factor.floor > 1e-30:
            return State(coef, np.inf, point.gradient, point)
        slopes = self.slopes(coef, factor.inverse_root()[0])
        value = point.loss - factor.log_determinant() / 2
        return State(coef, value, point.gradient - slopes / 2, point, factor)


@dataclass(frozen=True, slots=True, eq=False)
class _InPartitions(BySums):
    likelihood: PartitionedLikelihood
    sample: RowLikelihood

    def slopes(self, coef: FloatArray, root: FloatArray) -> FloatArray:
        return self.likelihood.total(partial(_slopes, coef, root))

    def excess(self, state: State, step: FloatArray) -> float:
        """By the sample, which has every level and the extremes of every column."""
        rows = self.sample.rows
        return excess_of(rows.design.matvec(step), rows.scores(state.coef))


def firth_in_partitions(likelihood: PartitionedLikelihood) -> Solution:
    """From the sample's own estimate."""
    sample = cast(RowLikelihood, likelihood.sample(0))
    start = settle(FirthObjective(sample), likelihood.null_coef()).coef
    return settle(_InPartitions(likelihood, sample), start)
