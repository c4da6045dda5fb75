"""What a variance gives. The defaults are those of the inverse information."""

import math
from dataclasses import dataclass
from typing import Protocol

from oddsmith.engine.estimates import Estimates
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit
from oddsmith.engine.satterthwaite import Satterthwaite
from oddsmith.engine.sources import RowSource
from oddsmith.language import tr
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.notes import Note
from oddsmith.training.design import SurveyDesign


class Keywords(Protocol):
    """Those of `fit` that choose a variance or shape it."""

    @property
    def cov(self) -> str | None: ...

    @property
    def cluster(self) -> str | None: ...

    @property
    def matched(self) -> str | None: ...

    @property
    def sampling(self) -> bool: ...

    @property
    def trials(self) -> str | None: ...

    @property
    def overdispersion(self) -> bool | None: ...

    @property
    def mixed(self) -> bool: ...


@dataclass(frozen=True, slots=True, eq=False)
class Covariance:
    root: Array | None  # as in Estimates
    df: float = math.inf
    n_clusters: int = 0
    notes: tuple[Note, ...] = ()
    satterthwaite: Satterthwaite | None = None  # as in Estimates
    dispersion: float | None = None  # Pearson's, if the covariance allows for it


class Variance:
    why_no_likelihood = ""  # why there are no profiles or likelihood-ratio tests under it
    why_not_separated = ""  # why it gives no covariance for separated data
    by_design = False  # whether its degrees of freedom are those of a survey's design
    samples_covariates = False  # whether a mean over the rows also varies with which were drawn

    def __init__(self, keywords: Keywords) -> None:
        self.keywords = keywords

    @classmethod
    def is_asked_for(cls, keywords: Keywords) -> bool:
        return True

    def covariance(
        self, fit: Fit, family: Family, source: RowSource, design: SurveyDesign
    ) -> Covariance:
        """`fit.root` is that of the inverse information."""
        return Covariance(fit.root)

    @property
    def cov(self) -> str | None:
        """Its short name, for programs."""
        return self.keywords.cov

    def needs_hotelling(self, n_tested: int, df: float) -> bool:
        """Whether a test of so many values must allow for the noise in their correlations."""
        return False

    def name(self, n_clusters: int, estimates: Estimates) -> str:
        """Of its intervals."""
        return "Wald" if estimates.df == math.inf else tr("Wald, with Student's t for few groups")
