"""Columns that are no predictors: what a keyword of `fit` makes of the column that it names."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.data.table import Table
from oddsmith.data.values import MISSING, Labels
from oddsmith.runtime.arrays import Array


@dataclass(frozen=True, slots=True)
class Role:
    keys: bool  # whether it says which rows belong together; else it holds numbers
    scored: bool = False  # whether new rows need it too


# By keyword. A row with a gap in one is dropped, and the rest are in Frame.roles.
ROLES = {
    "offset": Role(keys=False, scored=True),
    "groups": Role(keys=True),
    "cluster": Role(keys=True),
    "matched": Role(keys=True, scored=True),
}


def read_roles(table: Table, columns: Mapping[str, str], *, portable: bool) -> dict[str, Array]:
    """Numbers, with NaN for a gap, or keys, with a negative one.

    Keys count from 0 or, if `portable`, are hashes that mean the same in any table.
    """
    found: dict[str, Array] = {}
    for role, name in columns.items():
        if not ROLES[role].keys:
            found[role] = table.numbers(name)
        else:
            found[role] = hashed(table.labels(name)) if portable else table.keys(name)
    return found


def hashed(labels: Labels) -> Array:
    hashes = pd.util.hash_array(np.array(labels.levels, dtype=object)) >> np.uint64(1)
    return np.append(hashes.astype(np.int64), MISSING)[labels.codes]


def gaps_in(role: str, values: Array) -> Array:
    return values < 0 if ROLES[role].keys else np.isnan(values)
