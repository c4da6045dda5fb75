"""Recognise a question that was not asked of some people, whose answers must not be invented."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oddsmith.data.values import Labels, Values, number_label
from oddsmith.errors import DataError, counted
from oddsmith.runtime.arrays import Array
from oddsmith.training.imputation.units import Units

FEWEST_SKIPPING = 5  # rows or units
SKIPPING_BY_CHANCE = 1e-4  # the probability below which a level with no value is no accident


def refuse_skipped(
    gaps: Mapping[str, Array], columns: Mapping[str, Values], units: Units | None
) -> None:
    """Raise if the `gaps` of a variable cover the whole of a level of one of the `columns`."""
    for other, values in columns.items():
        if isinstance(values, Labels):
            codes, levels = values.codes, values.levels
        else:
            codes, levels = pd.factorize(values)
        asked = np.flatnonzero(codes >= 0)
        codes = codes[asked]
        sizes = np.bincount(codes)
        if sizes.max() < FEWEST_SKIPPING:
            continue
        for name, is_gap in gaps.items():
            rows_units = None if units is None else units.codes[asked]
            if (code := _skipping_level(codes, sizes, is_gap[asked], rows_units)) is not None:
                level = repr(levels[code]) if isinstance(values, Labels) else number_label(levels[code])
                raise DataError(
                    f"{name!r} is missing in all {counted(sizes[code], 'row')} where {other!r} is "
                    f"{level}. That looks like a skipped question, and no row shows what to impute "
                    "there. Give those cells the value that they stand for, such as 0 or 'none', "
                    f"in the file or by data.loc[data[{other!r}] == {level}, {name!r}] = 0. Or "
                    "leave those rows out with subset."
                )


def _skipping_level(codes: Array, sizes: Array, is_gap: Array, units: Array | None) -> int | None:
    """The largest level that has only gaps, if chance does not explain it.

    Gaps may well be commoner at some levels. So the chance for a level of m rows is taken as
    r ** m, times the number of levels, where r is the highest rate of gaps at a level that has
    values, by Laplace's rule of succession. The rows of a unit may go missing together, so where
    there are units, m counts those.
    """
    missing = np.bincount(codes, is_gap, len(sizes))
    empty, answered = (missing == sizes) & (sizes > 0), missing < sizes
    if not empty.any() or not answered.any():
        return None
    level = int(np.argmax(sizes * empty))
    count = sizes[level] if units is None else len(np.unique(units[codes == level]))
    rate = np.max((missing[answered] + 1) / (sizes[answered] + 2))
    is_accident = count < FEWEST_SKIPPING or len(sizes) * rate**count > SKIPPING_BY_CHANCE
    return None if is_accident else level
