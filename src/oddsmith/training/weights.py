"""What a column of weights means.

A frequency of k stands for k rows that were observed. A sampling weight says how much of the
population one observed row stands for, so it has no scale and adds no information.
"""

from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np
import pandas as pd

from oddsmith.data.table import Table
from oddsmith.errors import DataError, OptionError
from oddsmith.runtime.arrays import Array
from oddsmith.terms.names import words_of

WeightType = Literal["frequency", "sampling"]
WEIGHT_TYPES = ("frequency", "sampling")

LARGE_WEIGHT = 100  # a median from which whole numbers may well be people in a population
_COUNT_WORDS = {"n", "count", "counts", "cnt", "freq", "frequency", "frequencies", "num", "number"}
_KOREAN_COUNTS = ("빈도", "도수", "건수", "횟수", "개수", "인원", "명수", "자수")
# In a cross-tabulation, most combinations of the predictors have a row for more than one class.
_PATTERNS_PER_ROW = 0.75


def weight_type_of(
    table: Table, name: str, outcome: Collection[str], predictors: Collection[str], y: Array | None
) -> WeightType:
    """The type of the weights in column `name`, where the user did not say. Raises if in doubt.

    `outcome` and `predictors` name columns, and `y` (n,) is each row's class, negative if unknown.
    """
    weights = table.numbers(name)
    used = weights > 0 if y is None else (weights > 0) & (y >= 0)
    given = weights[used]
    if (given != given.round()).any():
        return "sampling"
    if len(given) == 0 or _says_count(name):
        return "frequency"
    if y is not None and _fixed_by_class(given, y[used]):
        doubt = "each class has one weight of its own, as when a class is down-sampled"
    elif (median := np.median(given)) >= LARGE_WEIGHT:
        doubt = f"they are large (the median is {median:,.0f}), as a survey's are"
    else:
        return "frequency"
    others = [column for column in table.names if column not in (table.find(name), *outcome)]
    rows = np.flatnonzero(used)
    if any(_is_cross_tabulation(table, rows, names, y) for names in (predictors, others)):
        return "frequency"
    raise OptionError(
        f"The weights {name!r} are whole numbers, but {doubt}. Give weight_type='sampling' if each "
        "row is one observation, or weight_type='frequency' if its weight counts identical "
        "observations. The intervals depend on which."
    )


def _says_count(name: str) -> bool:
    return bool(_COUNT_WORDS.intersection(words_of(name))) or name.endswith(_KOREAN_COUNTS)


def _fixed_by_class(weights: Array, y: Array) -> bool:
    own = np.zeros(y.max() + 1)
    own[y] = weights
    return bool(np.ptp(weights) > 0 and (own[y] == weights).all())


def _is_cross_tabulation(table: Table, rows: Array, names: Iterable[str], y: Array | None) -> bool:
    """Whether each combination of these columns and the class has one row at most."""
    patterns = np.zeros(len(rows), dtype=np.int64)
    for name in names:
        try:
            codes, values = pd.factorize(np.asarray(table.raw(name))[rows], use_na_sentinel=False)
        except DataError:
            continue
        if len(values) < len(rows):  # a row's own number tabulates nothing
            patterns = pd.factorize(patterns * len(values) + codes)[0]
    count = patterns.max() + 1
    if y is None:  # a row of trials holds both classes
        return bool(count == len(rows))
    cells = len(np.unique(patterns * (y.max() + 1) + y[rows]))
    return bool(cells == len(rows) and count <= _PATTERNS_PER_ROW * len(rows))
