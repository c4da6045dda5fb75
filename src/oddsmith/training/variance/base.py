"""What a variance gives. The defaults are those of the inverse information."""

import math
from dataclasses import dataclass
from typing import Protocol

from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit
from oddsmith.engine.sources import RowSource
from oddsmith.runtime.arrays import Array


class Keywords(Protocol):
    """Those of `fit` that choose a variance or shape it."""

    @property
    def cov(self) -> str | None: ...

    @property
    def cluster(self) -> str | None: ...

    @property
    def sampling(self) -> bool: ...


@dataclass(frozen=True, slots=True, eq=False)
class Covariance:
    root: Array | None  # as in Estimates
    df: float = math.inf
    n_clusters: int = 0


class Variance:
    why_no_likelihood = ""  # why there are no profiles or likelihood-ratio tests under it
    why_not_separated = ""  # why it gives no covariance for separated data

    def __init__(self, keywords: Keywords) -> None:
        self.keywords = keywords

    @classmethod
    def is_asked_for(cls, keywords: Keywords) -> bool:
        return True

    def covariance(self, fit: Fit, family: Family, source: RowSource) -> Covariance:
        """`fit.root` is that of the inverse information."""
        return Covariance(fit.root)

    def name(self, n_clusters: int) -> str:
        """Of its intervals."""
        return "Wald"
