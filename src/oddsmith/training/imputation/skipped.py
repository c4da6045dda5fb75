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
    cases = {name: _cases(is_gap, units) for name, is_gap in gaps.items()}
    for other, values in columns.items():
        codes = values.codes if isinstance(values, Labels) else pd.factorize(values)[0]
        sizes = np.bincount(codes + 1)[1:]
        if sizes.max() < FEWEST_SKIPPING:
            continue
        for name, is_gap in gaps.items():
            if (code := _skipping_level(codes, sizes, is_gap, cases[name])) is None:
                continue
            if isinstance(values, Labels):
                level = repr(values.levels[code])
            else:
                level = number_label(values[np.argmax(codes == code)])
            raise DataError(
                f"{name!r} is missing in all {counted(sizes[code], 'row')} where {other!r} is "
                f"{level}. That looks like a skipped question, and no row shows what to impute "
                "there. Give those cells the value that they stand for, such as 0 or 'none', in "
                f"the file or by data.loc[data[{other!r}] == {level}, {name!r}] = 0. Or leave those "
                "rows out with subset."
            )


def _cases(is_gap: Array, units: Units | None) -> Array:
    """A key for each row. Those of a unit that has no value at all went missing as one."""
    rows = np.arange(len(is_gap))
    if units is None:
        return rows
    return np.where(units.means(is_gap)[units.codes] == 1, units.examples[units.codes], rows)


def _skipping_level(codes: Array, sizes: Array, is_gap: Array, cases: Array) -> int | None:
    """The largest level that has only gaps, if chance does not explain it.

    Gaps may well be commoner at some levels. So the chance for a level of m cases is taken as
    r ** m, times the number of levels, where r is the highest rate of gaps at a level that has
    values, by Laplace's rule of succession.
    """
    missing = np.bincount(codes + 1, is_gap)[1:]
    empty, answered = (missing == sizes) & (sizes > 0), missing < sizes
    if not empty.any() or not answered.any():
        return None
    level = int(np.argmax(sizes * empty))
    count = len(np.unique(cases[codes == level]))
    rate = np.max((missing[answered] + 1) / (sizes[answered] + 2))
    is_accident = count < FEWEST_SKIPPING or len(sizes) * rate**count > SKIPPING_BY_CHANCE
    return None if is_accident else level
