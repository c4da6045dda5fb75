"""Rows that belong together: a cluster, a survey's sampling unit, a matched set or a group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oddsmith.runtime.arrays import Array

AGREEING_BY_CHANCE = 1e-4  # the probability below which agreement within units is no accident


@dataclass(frozen=True, eq=False)
class Units:
    codes: Array  # (n,): each row's unit, from 0, with none unused

    @classmethod
    def of(cls, keys: Array | None) -> "Units | None":
        """The units that these keys make, or None if no two rows share one."""
        if keys is None:
            return None
        codes, distinct = pd.factorize(keys)
        return cls(codes) if len(distinct) < len(keys) else None

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes)

    @cached_property
    def examples(self) -> Array:
        """One row of each unit."""
        return np.unique(self.codes, return_index=True)[1]

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: Array) -> Array:
        """Add up the last axis, of n rows, within each unit."""
        flat = values.reshape(-1, len(self.codes))
        sums = np.array([np.bincount(self.codes, row, len(self)) for row in flat])
        return sums.reshape(*values.shape[:-1], len(self))

    def means(self, values: Array) -> Array:
        return self.sums(values) / self.sizes

    def shared_values(self, values: Array) -> Array | None:
        """Each unit's one value, or NaN where it has none. None if the variable varies within units.

        Agreement must be beyond chance: m unrelated rows agree with the probability sum(p_v ** m),
        where p_v is the share of the value v, and that is at most max(p_v) ** (m - 1).
        """
        known = ~np.isnan(values)
        shared = np.full(len(self), np.nan)
        shared[self.codes[known]] = values[known]
        if (shared[self.codes[known]] != values[known]).any():
            return None
        repeats = known.sum() - np.count_nonzero(~np.isnan(shared))
        commonest = np.unique(values[known], return_counts=True)[1].max() / known.sum()
        return shared if commonest**repeats < AGREEING_BY_CHANCE else None
