"""Profile intervals, and tests of linear hypotheses, by refitting from the estimate."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from oddsmith import fitting
from oddsmith.arrays import Array
from oddsmith.fitting.storage import centred
from oddsmith.inference import validity
from oddsmith.inference.wald import quantile
from oddsmith.likelihood import Factor
from oddsmith.penalties import Penalty
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.training import Trained
from oddsmith.selection.tuning import over_folds
from oddsmith.solvers.base import Objective, State
from oddsmith.solvers.constrained import Surface
from oddsmith.solvers.firth import FirthObjective

ROUTINE_WORK = 5e9  # about rows * columns^3, below which a Firth fit is profiled unasked


class Refits:
    """Hypotheses are rows of `normals`, over the flat coefficients of the columns that were kept.

    Firth's refits keep the penalty of the full model, as logistf's do.
    """

    def __init__(self, trained: Trained) -> None:
        self.record, self.spread = trained.record, trained.spread
        self.rows = trained.rows.select(self.record.kept)

    @cached_property
    def surface(self) -> Surface:
        record, design = self.record, self.rows.design
        likelihood = fitting.likelihood_for(self.rows, record.family)
        plain = Objective(
            self.spread.likelihood(record.kept) if self.spread else likelihood,
            Penalty.none(design.n_columns),
        )
        at = FirthObjective(likelihood).at if record.method == "firth" else plain.at

        def factor_at(state: State) -> Factor:
            return state.factor or plain.factor(state.point)

        best = at(centred(record.coefficients[:, record.kept], design))
        return Surface(at, factor_at, best, factor_at(best))

    def _centred(self, normals: Array) -> Array:
        design = self.rows.design
        by_logit = normals.reshape(len(normals), self.record.family.n_logits, design.n_columns)
        return (by_logit - by_logit[:, :, :1] * design.centre).reshape(normals.shape)

    def _ready(self) -> Surface:
        with fitting.working_on(self.rows.design):
            return self.surface

    def rises(self, hypotheses: list[Array]) -> Array:
        """Twice the fall in log-likelihood under each."""
        surface, label = self._ready(), "Testing terms"
        found = over_folds(
            lambda h: surface.rise(self._centred(h)), hypotheses, self.rows.design, label
        )
        return 2 * np.array(found)

    def limits(self, level: float) -> Array:
        """(2, k * kept): the lower and upper profile limits."""
        surface, z = self._ready(), quantile(level)

        def both(normal: Array) -> list[float]:
            return [surface.limit(normal, -z), surface.limit(normal, z)]

        normals = list(self._centred(np.eye(surface.best.coef.size)))
        return np.transpose(over_folds(both, normals, self.rows.design, "Profiling"))

    def profile(self, level: float = 0.95) -> Array:
        """The limits and, for Firth, a third row: penalised likelihood-ratio p-values."""
        limits = self.limits(level)
        if self.record.method != "firth":
            return limits
        return np.vstack([limits, chdtrc(1, self.rises(list(np.eye(limits.shape[1])[:, None])))])


def with_routine_profile(trained: Trained) -> Trained:
    """Wald inference misleads after separation, so a binary Firth fit carries its profile."""
    record: Record = trained.record
    work = (record.n_rows + 2000) * len(record.kept) ** 3
    if record.method != "firth" or validity.why_no_profile(record) or work > ROUTINE_WORK:
        return trained
    profile = Refits(trained).profile()
    return (
        replace(trained, record=replace(record, profile=profile))
        if np.isfinite(profile).all()
        else trained
    )
