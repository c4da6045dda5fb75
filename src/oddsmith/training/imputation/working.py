"""The matrix from which gaps are predicted, with the values that they hold for the moment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.data.values import Labels, Values, is_missing
from oddsmith.errors import DataError
from oddsmith.runtime.arrays import Array
from oddsmith.training.dataset import Dataset

MOST_COLUMNS = 1000
MOST_CELLS = 250_000_000
FEWEST_OBSERVED = 5  # values of a variable
MOST_STRATA = 100  # that each get a column
ROWS_PER_STRATUM = 20  # on average, likewise


@dataclass(frozen=True, slots=True, eq=False)
class Incomplete:
    """A gap always holds the value of a row that has none: its donor."""

    name: str
    columns: slice  # of the matrix
    gaps: Array  # rows
    observed: Array
    sources: Array  # (n,): each row itself, or its donor
    codes: Array | None  # (n,) of a category or of a number with two values; negative in a gap

    @property
    def n_levels(self) -> int | None:
        return None if self.codes is None else int(self.codes.max()) + 1


def _codes(values: Values) -> Array | None:
    if isinstance(values, Labels):
        return values.used().codes
    ends = np.nanmin(values), np.nanmax(values)
    return pd.factorize(values)[0] if np.isin(values[~np.isnan(values)], ends).all() else None


def _width(codes: Array | None) -> int:
    return 1 if codes is None else int(codes.max())


def _columns(values: Values, codes: Array | None) -> Array:
    """(width, n): a number in standard deviations, or an indicator for each level but the first."""
    if codes is not None:
        return codes == np.arange(1, codes.max() + 1)[:, None]
    assert not isinstance(values, Labels)
    scaled = values / np.nanmax(np.abs(values))  # squares must not overflow
    return ((scaled - np.nanmean(scaled)) / np.nanstd(scaled))[None]


def _fixed(dataset: Dataset) -> list[Values]:
    """What else predicts a gap: the outcome, any offset, and a survey's weights and strata."""
    found: list[Values] = [Labels(dataset.y.astype(np.intp), dataset.outcome.classes)]
    if dataset.offset is not None:
        found.append(dataset.offset)
    if dataset.sampling and dataset.weights is not None:
        found.append(np.log(dataset.weights))
    if (strata := dataset.frame.roles.get("strata")) is not None:
        codes, keys = pd.factorize(strata)
        if len(keys) <= min(MOST_STRATA, len(codes) / ROWS_PER_STRATUM):
            found.append(Labels(codes, tuple(map(str, keys))))
    return found


def _modifiers(dataset: Dataset) -> list[str]:
    """Complete variables that interact with an incomplete one. Its link with the outcome depends on
    them, and imputing without that would wash the interaction out.
    """
    has_gaps = {name for name, values in dataset.frame.columns.items() if is_missing(values).any()}
    found: dict[str, None] = {}
    for term in dataset.formula.terms:
        names = [name for call in term for name in call.expr.columns()]
        if has_gaps.intersection(names):
            found |= dict.fromkeys(name for name in names if name not in has_gaps)
    return list(found)


class Working:
    """`matrix` (n, q) starts with a column of ones, and `gram` is its cross-product."""

    def __init__(self, dataset: Dataset, rng: np.random.Generator) -> None:
        n, named = len(dataset.y), dataset.frame.columns
        for name, values in named.items():
            if (gaps := is_missing(values)).any() and n - gaps.sum() < FEWEST_OBSERVED:
                raise DataError(f"{name!r} has too few values to impute from. Leave it out.")
        every = [*named.values(), *_fixed(dataset)]
        codes = list(map(_codes, every))
        widths = list(map(_width, codes))
        modifiers = [list(named).index(name) for name in _modifiers(dataset)]
        widths += [widths[i] * widths[len(named)] for i in modifiers]
        if sum(widths) > MOST_COLUMNS or n * sum(widths) > MOST_CELLS:
            raise DataError(
                f"Multiple imputation takes at most {MOST_COLUMNS:,} columns, with one for each "
                f"level, and {MOST_CELLS:,} cells. This has {sum(widths):,} columns of {n:,} rows. "
                "Merge levels, drop terms, or use missing='impute'."
            )
        parts = list(map(_columns, every, codes))
        parts += [(parts[i][:, None] * parts[len(named)]).reshape(-1, n) for i in modifiers]
        self.matrix = np.vstack([np.ones(n), *parts]).T
        self.incomplete: list[Incomplete] = []
        edges = np.cumsum([1, *widths]).tolist()
        for i, (name, values) in enumerate(named.items()):
            if (gaps := is_missing(values)).any():
                rows = np.flatnonzero(gaps), np.flatnonzero(~gaps)
                own = Incomplete(name, slice(edges[i], edges[i + 1]), *rows, np.arange(n), codes[i])
                self.incomplete.append(own)
                self._copy(own, rng.choice(own.observed, len(own.gaps)))
        self.gram = self.matrix.T @ self.matrix
        self._held: tuple[Incomplete, Array] | None = None

    def _copy(self, variable: Incomplete, donors: Array) -> Array:
        variable.sources[variable.gaps] = donors
        columns = self.matrix.T[variable.columns]
        columns[:, variable.gaps] = values = columns.take(donors, axis=1)
        return values

    def in_gaps(self, variable: Incomplete) -> Array:
        """(q, gaps): the rows in which it is missing."""
        if self._held is None or self._held[0] is not variable:
            self._held = variable, self.matrix.T.take(variable.gaps, axis=1)
        return self._held[1]

    def fill(self, variable: Incomplete, donors: Array) -> None:
        rows, own = self.in_gaps(variable), variable.columns
        before = rows[own] @ rows.T
        rows[own] = self._copy(variable, donors)
        self.gram[own] += rows[own] @ rows.T - before
        self.gram[:, own] = self.gram[own].T
