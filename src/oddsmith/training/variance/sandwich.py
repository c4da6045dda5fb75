"""Sandwich covariances (White 1980; Liang and Zeger 1986)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from oddsmith.engine.estimates import Estimates
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.sources import RowSource
from oddsmith.errors import DataError
from oddsmith.language import later, tr
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.notes import note
from oddsmith.training.design import SurveyDesign
from oddsmith.training.variance.base import Covariance, Keywords, Variance
from oddsmith.training.variance.scores import added, by_cluster, fit_scores, sandwiched

FEW_CLUSTERS = 30  # with fewer, the plain sandwich is too small
Meat = tuple[Array, float]  # the cross-products of the units' scores, and the number of units


class Sandwich(Variance):
    why_not_separated = later(
        "Robust standard errors are built from residuals, which vanish under separation, so "
        "they would be far too small and none are given. Merge the separating levels."
    )

    def __init__(self, keywords: Keywords) -> None:
        super().__init__(keywords)
        cause = tr("The likelihood takes no account of a robust covariance")
        cause = tr("Sampling weights give no true likelihood") if keywords.sampling else cause
        self.why_no_likelihood = tr("{cause}, so intervals and tests are Wald's.", cause=cause)

    @classmethod
    def is_asked_for(cls, keywords: Keywords) -> bool:
        return bool(keywords.cov) or keywords.sampling

    def name(self, n_clusters: int, estimates: Estimates) -> str:
        if self.keywords.cluster:
            return tr(
                "Wald, robust to {n_clusters:,} clusters of {cluster}",
                n_clusters=n_clusters,
                cluster=self.keywords.cluster,
            )
        return tr("Wald, robust ({value})", value=self.keywords.cov or tr("for sampling weights"))

    def covariance(
        self, fit: Fit, family: Family, source: RowSource, design: SurveyDesign
    ) -> Covariance:
        assert fit.root is not None
        meat, count = self.meat(fit, family, source)
        meat = meat * count / (count - self._n_spent(fit))
        n_clusters = int(count) if self.keywords.cluster else 0
        notes = (note("few clusters", count=n_clusters),) if 0 < n_clusters < FEW_CLUSTERS else ()
        root = None if fit.separated else sandwiched(fit.root, meat)
        return Covariance(root, n_clusters=n_clusters, notes=notes)

    def meat(self, fit: Fit, family: Family, source: RowSource) -> Meat:
        clustered = bool(self.keywords.cluster)
        if clustered and not source.whole:  # a cluster may span partitions
            meat, count = source.reduce(partial(self._by_cluster, fit, family), added, _squared)
        else:
            meat, count = source.reduce(partial(self._meat, fit, family), _summed)
        if count <= self._n_spent(fit):
            what = "at least two clusters" if clustered else "more rows than coefficients"
            raise DataError(f"Robust standard errors need {what}.")
        return meat, count

    def _n_spent(self, fit: Fit) -> int:
        """Count the degrees of freedom that the fit is taken to have used."""
        assert fit.root is not None
        per_equation = len(fit.kept) * len(fit.coef) // len(fit.root)
        return {"HC0": 0, "HC1": per_equation}.get(self.keywords.cov or "", 1)

    @property
    def _weights_are_copies(self) -> bool:
        """Whether a unit of weight w is w independent units. If not, it is one, with w's pull."""
        return not (self.keywords.sampling or self.keywords.cluster)

    def _scores(self, fit: Fit, family: Family, rows: Rows) -> Iterator[tuple[Array, Array]]:
        weights = rows.weighted(np.ones(len(rows.y)))
        return fit_scores(
            fit, family, rows, np.sqrt(weights) if self._weights_are_copies else weights
        )

    def _meat(self, fit: Fit, family: Family, rows: Rows) -> Meat:
        meat, count = np.zeros((fit.coef.size, fit.coef.size)), 0.0
        for first, scores in self._scores(fit, family, rows):
            meat += scores.T @ scores
            ones = np.ones(len(first))
            count += float((rows.weighted(ones, first) if self._weights_are_copies else ones).sum())
        return meat, count

    def _by_cluster(self, fit: Fit, family: Family, rows: Rows) -> pd.DataFrame:
        return by_cluster(self._scores(fit, family, rows), rows)


def _summed(a: Meat, b: Meat) -> Meat:
    return a[0] + b[0], a[1] + b[1]


def _squared(sums: pd.DataFrame) -> Meat:
    return sums.to_numpy().T @ sums.to_numpy(), len(sums)
