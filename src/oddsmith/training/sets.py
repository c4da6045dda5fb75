"""Rows that share one likelihood, as those of a matched set do. A set is never split."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array, BoolArray, FloatArray, IndexArray
from oddsmith.runtime.notes import Note, note


@dataclass(frozen=True, slots=True)
class Uninformative:
    """The sets that were left out because the outcome does not vary in them."""

    n_sets: int
    n_rows: int

    @classmethod
    def of(cls, sets: IndexArray, informative: BoolArray) -> "Uninformative":
        dropped = sets[~informative]
        return cls(len(np.unique(dropped)), len(dropped))


def several_events(
    sets: IndexArray | None, is_event: BoolArray, column: str | None
) -> Iterator[Note]:
    """Note the sets with more than one event, which may mean that the wrong column was matched on."""
    if sets is not None and (events := np.bincount(sets[is_event])).max() > 1:
        yield note(
            "several events", column=column, n_sets=int((events > 1).sum()), most=int(events.max())
        )


def check_constant(
    sets: IndexArray, columns: Mapping[str | None, Array | None], place: Callable[[int], str]
) -> None:
    """Weights, clusters and groups belong to whole sets. `columns` are by their names."""
    one_row = np.empty(sets.max(initial=-1) + 1, dtype=np.intp)
    one_row[sets] = np.arange(len(sets))
    for name, values in columns.items():
        if values is not None and (varies := values != values[one_row[sets]]).any():
            raise DataError(
                f"{name!r} varies within the set of {place(int(varies.argmax()))}. A set is fitted, "
                "weighted and held out as a whole, so its rows must agree in that column."
            )


def count_sets(sets: IndexArray, weights: FloatArray | None) -> float:
    """Each set counts as much as the weight of its rows."""
    sizes = np.bincount(sets)
    if weights is None:
        return float(np.count_nonzero(sizes))
    return float((np.bincount(sets, weights) / np.maximum(sizes, 1)).sum())


def latest_in_set(sets: IndexArray, times: FloatArray) -> FloatArray:
    """(n,): for each row."""
    latest = np.full(sets.max() + 1, -np.inf)
    np.maximum.at(latest, sets, times)
    return latest[sets]
