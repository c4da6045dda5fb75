"""Table 1: each variable by the class of the outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from oddsmith.analysis.inference.typical import levels_of
from oddsmith.data.table import Table
from oddsmith.data.values import Labels, Values, is_missing, quantiles
from oddsmith.runtime.arrays import Array
from oddsmith.terms.variables import read_column
from oddsmith.training.dataset import Dataset, labels_in, read_dataset, read_formula
from oddsmith.training.fitted import Fitted

MOST_LEVELS = 30  # of one variable; with more, only its gaps are counted
LEAST_EXPECTED = 5  # rows in a cell, for the chi-squared test


@dataclass(frozen=True, slots=True, eq=False)
class Described:
    name: str
    label: str
    kind: str  # as in Variable
    percentage: bool
    values: Values


def described_rows(
    fitted: Fitted, table: Table, others: Sequence[str]
) -> tuple[Dataset, list[Described]]:
    """The rows that the fit could have used, were no predictor missing; and their variables."""
    spec = replace(fitted.spec.for_complete_rows(), missing="impute")
    dataset = read_dataset(read_formula(fitted.formula, table, fitted.spec), table, spec)
    labels, found = labels_in(table, spec), []
    for name in dict.fromkeys([*dataset.kinds, *map(table.find, others)]):
        kind = dataset.kinds.get(name) or table.kind(name)
        if kind == "text":
            continue
        values = read_column(table, name, kind)[dataset.positions]
        in_model = levels_of(fitted, name) if name in dataset.kinds else None
        if not isinstance(values, Labels) and (in_model or _is_binary(values)):
            values = Labels.of_numbers(values, boolean=kind == "boolean")
        if isinstance(values, Labels):
            values = values.used()
            order = [level for level in in_model or () if level in values.levels]
            order = list(dict.fromkeys([*order, *values.levels]))
            values = Labels.merged(values.codes, values.levels, order)
        label = labels.get(name, fitted.label(name))
        found.append(Described(name, label, kind, table.is_percentage(name), values))
    return dataset, found


def _is_binary(values: Array) -> bool:
    """Coded 0 and 1, or 1 and 2."""
    known = values[~np.isnan(values)]
    return bool(np.isin(known, (0, 1)).all() or np.isin(known, (1, 2)).all())


def figures(values: Values, counts: Array, weights: Array) -> Iterator[dict[str, Any]]:
    """Of some rows: a line for each level, or one for a number; and last, one for the gaps."""
    known = ~is_missing(values)
    own, w = values[known], weights[known]
    if isinstance(own, Labels):
        shares = own.totals(w) / (w.sum() or np.nan)
        for level, n, share in zip(own.levels, own.totals(counts[known]), shares, strict=True):
            if len(own.levels) <= MOST_LEVELS:
                yield {"statistic": "count", "level": level, "n": n, "percent": 100 * share}
    else:
        line = {"statistic": "number", "level": "", "n": (n := counts[known].sum())}
        if len(own):
            mean = np.average(own, weights=w)
            variance = np.average((own - mean) ** 2, weights=w) * n / (n - 1 or np.nan)
            quartiles = quantiles(own, w * (n / w.sum()), np.array([0.5, 0.25, 0.75]))
            line |= dict(zip(("median", "q1", "q3"), quartiles, strict=True))
            line |= {"mean": mean, "sd": np.sqrt(variance)}
        yield line
    yield {"statistic": "missing", "level": "", "n": counts[~known].sum()}


def p_value(values: Values, y: Array, counts: Array) -> float:
    """That the classes are alike: Kruskal and Wallis's for a number, which for two classes is
    Wilcoxon's; Pearson's for levels, or Fisher's where a 2 x 2 table has a small cell.
    """
    known = ~is_missing(values)
    own, counts, y = values[known], counts[known], np.unique(y[known], return_inverse=True)[1]
    codes = np.unique(own.codes if isinstance(own, Labels) else own, return_inverse=True)[1]
    ties, sizes, n = np.bincount(codes, counts), np.bincount(y, counts), counts.sum()
    if min(len(ties), len(sizes)) < 2:
        return np.nan
    if not isinstance(own, Labels):
        ranks = np.cumsum(ties) - ties / 2 - n / 2
        between = (np.bincount(y, counts * ranks[codes]) ** 2 / sizes).sum()
        return float(chdtrc(len(sizes) - 1, (n - 1) * between / (ties @ ranks**2)))
    cells = np.bincount(codes * len(sizes) + y, counts, len(ties) * len(sizes))
    expected = np.outer(ties, sizes).ravel() / n
    if len(cells) == 4 and expected.min() < LEAST_EXPECTED:
        from scipy.stats import fisher_exact

        return float(fisher_exact(cells.round().reshape(2, 2)).pvalue)
    return float(
        chdtrc((len(ties) - 1) * (len(sizes) - 1), ((cells - expected) ** 2 / expected).sum())
    )
