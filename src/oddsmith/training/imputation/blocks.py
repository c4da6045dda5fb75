"""Variables that must also be drawn together.

Where weight and body mass index are both missing, each pins the other to its present value, and
drawn in turn they would never leave their first ones.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oddsmith.runtime.arrays import Array

MOSTLY = 0.5  # the share of some gaps that another variable must have too
CLOSE = 0.7  # the correlation from which two variables hold each other back
CORRELATED_CASES = 5000  # enough to measure that


def find_blocks(observed: Mapping[str, Array]) -> list[tuple[list[str], Array]]:
    """Sets of variables, each with the cases that lack them all and are in no larger set.

    They are the variables that mostly go missing together, and each one with its closest correlate.
    """
    if len(names := list(observed)) < 2:
        return []
    values = np.array(list(observed.values()))
    gaps = np.isnan(values)
    sample = values[:, :: values.shape[1] // CORRELATED_CASES + 1]
    closeness = np.nan_to_num(pd.DataFrame(sample.T).corr().abs().to_numpy()) - np.eye(len(names))
    candidates = [_missing_with(i, gaps) for i in range(len(names))]
    candidates += [{i, int(row.argmax())} for i, row in enumerate(closeness) if row.max() > CLOSE]
    blocks: list[tuple[set[int], Array]] = []
    for members in sorted(candidates, key=len, reverse=True):
        lacking = gaps[list(members)].all(axis=0)
        for larger, cases in blocks:
            if members <= larger:
                lacking[cases] = False
        if len(members) > 1 and lacking.any():
            blocks.append((members, np.flatnonzero(lacking)))
    # In this order the blocks of people who dropped out at different visits share their models.
    by_gaps = np.argsort(gaps.sum(axis=1), kind="stable")
    return [([names[i] for i in by_gaps if i in members], cases) for members, cases in blocks]


def _missing_with(first: int, gaps: Array) -> set[int]:
    """That variable, and as many others as are all missing in most of its gaps."""
    within = gaps[:, gaps[first]]
    members, together = {first}, within[first]
    for other in np.argsort(-within.sum(axis=1), kind="stable").tolist():
        if (fewer := together & within[other]).mean() > MOSTLY:
            members, together = members | {other}, fewer
    return members
