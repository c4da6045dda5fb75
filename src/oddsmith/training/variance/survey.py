"""The linearised covariance of a stratified sample of units, drawn with replacement (Binder 1983).

A stratum of m units adds the cross-products of their scores about its mean, times m / (m - 1). Here
m counts every unit in the file: one with no row in the fit has a score of zero.

That covariance is noisy and too small where there are few units. It stays as R's svyglm has it, and
the degrees of freedom allow for that instead, unless cov="cluster" asks for the plain design's.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from oddsmith.engine.estimates import Estimates
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.satterthwaite import Satterthwaite
from oddsmith.engine.sources import RowSource
from oddsmith.errors import DataError
from oddsmith.language import later, tr
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.notes import note
from oddsmith.training.design import SurveyDesign
from oddsmith.training.variance.base import Covariance, Keywords, Variance
from oddsmith.training.variance.leverage import MOST_CLUSTERS, Leverages
from oddsmith.training.variance.scores import (
    added,
    by_cluster,
    fit_scores,
    sandwiched,
    separated_directions,
)

FEW_DF = 14  # a design with fewer gets Satterthwaite's degrees of freedom
FEW_UNITS = 10  # so does one where a coefficient rests, in effect, on fewer units than this
DF_PER_SQUARE = 1.5  # with fewer than this times q², Wald's F of q values rejects over 8%


@dataclass(frozen=True, slots=True, eq=False)
class Sums:
    """Over units that have rows in the fit."""

    squares: Array  # the cross-products of their scores, each times its stratum's m / (m - 1)
    totals: pd.DataFrame  # of their scores, by stratum
    count: int

    @classmethod
    def of(cls, scores: Array, strata: Array, sizes: "pd.Series[int]") -> "Sums":
        m = sizes.reindex(strata).to_numpy()
        scaled = scores * np.sqrt(m / np.maximum(m - 1, 1))[:, None]
        totals = pd.DataFrame(scores, copy=False).groupby(strata).sum()
        return cls(scaled.T @ scaled, totals, len(scores))

    def __add__(self, other: "Sums") -> "Sums":
        totals = added(self.totals, other.totals)
        return Sums(self.squares + other.squares, totals, self.count + other.count)


class Survey(Variance):
    why_no_likelihood = later(
        "Sampling weights give no true likelihood, so intervals and tests are Wald's."
    )
    by_design = samples_covariates = True

    @classmethod
    def is_asked_for(cls, keywords: Keywords) -> bool:
        return keywords.sampling and keywords.cov in (None, "cluster") and not keywords.matched

    @property
    def cov(self) -> str | None:
        return "cluster" if self.keywords.cluster else None

    @property
    def _is_corrected(self) -> bool:
        """Whether few units are allowed for."""
        return bool(self.keywords.cluster) and not self.keywords.cov

    def needs_hotelling(self, n_tested: int, df: float) -> bool:
        return self._is_corrected and df < max(FEW_DF, DF_PER_SQUARE * n_tested**2)

    def name(self, n_clusters: int, estimates: Estimates) -> str:
        if estimates.satterthwaite is None:
            return tr("Wald, linearised for the design ({df:,.0f} df)", df=estimates.df)
        return tr(
            "Wald, linearised for the design (df by estimate, at most {df:,.0f})", df=estimates.df
        )

    def covariance(
        self, fit: Fit, family: Family, source: RowSource, design: SurveyDesign
    ) -> Covariance:
        assert fit.root is not None
        sizes, clustered = design.sizes, bool(self.keywords.cluster)
        if clustered and not source.whole:  # a unit may span partitions
            whole_units = partial(_of_clusters, design)
            sums = source.reduce(partial(_by_cluster, fit, family), added, whole_units)
        else:
            sums = source.reduce(partial(_of_units, fit, family, sizes))
        if (df := sums.count - len(sums.totals)) < 1:
            raise DataError(
                "The design leaves no degrees of freedom: no stratum has two sampling units among "
                "the rows used. Check which columns are strata and cluster, or merge strata."
            )
        m = sizes.reindex(sums.totals.index).to_numpy()
        # A lone unit is measured from the mean of all, which is zero.
        totals = sums.totals.to_numpy()[m > 1] / np.sqrt(m[m > 1] - 1)[:, None]
        meat = sums.squares - totals.T @ totals
        notes = [note("lone units", count=int((m == 1).sum()))] if (m == 1).any() else []
        if fit.separated:
            meat += _along_separation(fit, source.sample)
            notes.append(note("separated in a survey"))
        satterthwaite = self._satterthwaite(fit, family, source, sums.count, df)
        root = sandwiched(fit.root, meat)
        return Covariance(root, df, sums.count * clustered, tuple(notes), satterthwaite)

    def _satterthwaite(
        self, fit: Fit, family: Family, source: RowSource, n_units: int, df: int
    ) -> Satterthwaite | None:
        """Return None where the design's own degrees of freedom serve every coefficient."""
        if not self._is_corrected or (df >= FEW_DF and n_units > MOST_CLUSTERS):
            return None
        unstratified = Leverages.of(fit, family, source, n_units).satterthwaite(fit, source)
        if df >= FEW_DF and unstratified.df.min() >= FEW_UNITS:
            return None
        return replace(unstratified, df=np.maximum(unstratified.df * df / (n_units - 1), 1))


def _of_units(fit: Fit, family: Family, sizes: "pd.Series[int]", rows: Rows) -> Sums:
    strata = rows.units.get("strata", np.zeros(len(rows.y), np.int64))
    blocks = fit_scores(fit, family, rows, rows.weighted(np.ones(len(rows.y))))
    first, *others = (Sums.of(scores, strata[own], sizes) for own, scores in blocks)
    return sum(others, first)


def _by_cluster(fit: Fit, family: Family, rows: Rows) -> pd.DataFrame:
    return by_cluster(fit_scores(fit, family, rows, rows.weighted(np.ones(len(rows.y)))), rows)


def _of_clusters(design: SurveyDesign, scores: pd.DataFrame) -> Sums:
    return Sums.of(scores.to_numpy(), design.units.reindex(scores.index).to_numpy(), design.sizes)


def _along_separation(fit: Fit, rows: Rows) -> Array:
    """What to add to the meat where residuals vanish: the variance that the model itself expects."""
    weights, meat = rows.weighted(np.ones(len(rows.y))), np.zeros((fit.coef.size, fit.coef.size))
    for separated in fit.separated:
        basis, own = separated_directions(fit, separated), weights[separated.rows]
        meat += basis.T @ basis * max(1.0, own @ own / own.sum())
    return meat
