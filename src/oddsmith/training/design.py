"""A survey's strata and sampling units: all that the file has, whether or not a fit uses them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from oddsmith.runtime.arrays import Array


def _none() -> "pd.Series[int]":
    return pd.Series([], dtype=np.int64)


@dataclass(frozen=True, slots=True, eq=False)
class SurveyDesign:
    """Strata and units go by their keys. Without strata, every row is in stratum 0."""

    rows: "pd.Series[int]" = field(default_factory=_none)  # how many, by stratum
    units: "pd.Series[int]" = field(
        default_factory=_none
    )  # the stratum of each, if rows share them

    @classmethod
    def of(cls, roles: Mapping[str, Array], sampled: Array) -> "SurveyDesign":
        """Of the rows that were `sampled` and have no gap in a column of the design."""
        strata = roles.get("strata", np.zeros(len(sampled), np.int64))
        if (clusters := roles.get("cluster")) is None:
            return cls(rows=pd.Series(strata[sampled & (strata >= 0)]).value_counts())
        known = sampled & (clusters >= 0)
        return cls(units=_distinct(pd.Series(strata[known], clusters[known])))

    def __add__(self, other: "SurveyDesign") -> "SurveyDesign":
        rows = self.rows.add(other.rows, fill_value=0)
        return SurveyDesign(rows, _distinct(pd.concat([self.units, other.units])))

    @property
    def sizes(self) -> "pd.Series[int]":
        """The number of sampling units in each stratum."""
        return self.units.value_counts() if len(self.units) else self.rows


def _distinct(units: "pd.Series[int]") -> "pd.Series[int]":
    return units[~units.index.duplicated()]
