"""The variance of a weighted mean over rows that were sampled in units, within strata."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.runtime.arrays import Array
from oddsmith.training.design import SurveyDesign


@dataclass(frozen=True, slots=True, eq=False)
class SamplingUnits:
    """The units that have rows in the mean. Any others in the design have totals of zero."""

    of_row: Array  # (n,) codes from 0
    strata: Array  # of each unit, as codes from 0
    sizes: Array  # of each stratum: its units in the whole design

    @classmethod
    def of(cls, keys: Mapping[str, Array], rows: Array, design: SurveyDesign) -> "SamplingUnits":
        """`keys` has the rows' strata and clusters. Without clusters, `rows` numbers the units."""
        of_row, units = pd.factorize(keys.get("cluster", rows))
        stratum_keys = np.zeros(len(units), np.int64)
        stratum_keys[of_row] = keys.get("strata", 0)
        strata, names = pd.factorize(stratum_keys)
        sizes = design.sizes.reindex(names, fill_value=0).to_numpy()
        return cls(of_row, strata, np.maximum(sizes, np.bincount(strata)))

    def deviations(self, values: Array, shares: Array) -> Array:
        """Return D, for which the means `values` @ `shares` have the covariance D D'.

        A unit's part is the sum of share (value - mean) over its rows. As in survey.py, a stratum
        of m units adds their squares about its own mean, times m / (m - 1).
        """
        parts = (values - (values @ shares)[:, None]) * shares
        totals = np.array([np.bincount(self.of_row, own) for own in parts])
        m, absent = self.sizes, self.sizes - np.bincount(self.strata)
        means = np.array([np.bincount(self.strata, own) for own in totals]) * (m > 1) / m
        scale = np.sqrt(m / np.maximum(m - 1, 1))
        present = (totals - means[:, self.strata]) * scale[self.strata]
        return np.hstack([present, means * scale * np.sqrt(absent)])
