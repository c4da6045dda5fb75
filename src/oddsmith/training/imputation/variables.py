"""The variables of an imputation, each held as floats, with NaN where a value is missing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oddsmith.data.values import MISSING, Labels, Values
from oddsmith.runtime.arrays import Array

Columns = dict[str, Array]  # by name


@dataclass(frozen=True, slots=True, eq=False)
class Coding:
    """A measurement is held as it is. A category, or a number with two values, is held as codes."""

    levels: tuple[str, ...] | Array | None  # what the codes stand for

    @classmethod
    def of(cls, values: Values) -> "Coding":
        if isinstance(values, Labels):
            return cls(values.used().levels)
        known = values[~np.isnan(values)]
        ends = np.unique([known.min(), known.max()])
        return cls(ends if np.isin(known, ends).all() else None)

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) - 1

    def held(self, values: Values) -> Array:
        if isinstance(values, Labels):
            codes = values.used().codes
            return np.where(codes == MISSING, np.nan, codes)
        if self.levels is None:
            return values.astype(np.float64)
        return np.where(np.isnan(values), np.nan, values > self.levels[0])

    def restored(self, held: Array) -> Values:
        """The inverse of `held`."""
        if self.levels is None:
            return held.copy()
        codes = np.where(np.isnan(held), MISSING, held).astype(np.int32)
        if isinstance(self.levels, tuple):
            return Labels(codes, self.levels)
        return np.append(self.levels, np.nan)[codes]

    def plain(self, held: Array) -> Array:
        """(width, n): the measurement itself, or an indicator for each level but the first."""
        if self.levels is None:
            return held[None]
        return np.where(np.isnan(held), np.nan, held == np.arange(1, len(self.levels))[:, None])


def restored(codings: Mapping[str, Coding], columns: Columns) -> dict[str, Values]:
    return {name: codings[name].restored(held) for name, held in columns.items()}
