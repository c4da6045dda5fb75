"""How far new rows are from those of the fit, by the population stability index."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.data.files import as_table
from oddsmith.data.partitioned import is_partitioned
from oddsmith.data.table import Table
from oddsmith.data.values import MISSING, Labels, Values, is_missing
from oddsmith.errors import DataError, needing
from oddsmith.runtime.arrays import Array, FloatArray, scattered
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors import Categorical
from oddsmith.training import points
from oddsmith.training.fitted import Fitted
from oddsmith.training.outcomes import read_weights
from oddsmith.training.population import SCORE_DECIMALS, Histogram, Population
from oddsmith.training.scoring import raw_scores, read_frame, score
from oddsmith.training.subset import meets, subset_in
from oddsmith.training.train import Trained

MOST_ROWS = 100_000  # that are counted; their noise adds about 0.0001 to an index
READINGS = {0.1: "stable", 0.25: "moderate", np.inf: "large"}  # the customary limits


def _as_given(frame: Frame, name: str) -> Values:
    """With the gaps that were filled."""
    values, gaps = frame.columns[name], frame.imputed.get(name, False)
    if isinstance(values, Labels):
        return Labels(np.where(gaps, MISSING, values.codes), values.levels)
    return np.where(gaps, np.nan, values)


def population_of(trained: Trained) -> Population:
    fitted, dataset = trained.fitted, trained.dataset
    weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
    if not trained.source.whole:  # the sample stands for all the rows
        weights = weights * (fitted.class_totals / np.bincount(dataset.y, weights))[dataset.y]
    return counted(fitted, fitted.recipe.prepare(dataset.frame), dataset.y, weights)


def counted(fitted: Fitted, whole: Frame, y: Array, weights: Array) -> Population:
    """`whole` is ready to encode."""
    rows = scattered(len(weights), min(len(weights), MOST_ROWS))
    frame, some = whole.take(rows), weights[rows]
    some = some * (weights.sum() / some.sum())
    factors = fitted.encoding.factors
    known = {value for factor in factors for value in factor.known_values}
    known |= {node.level for factor in factors for node in factor.expr.walk()}
    variables = tuple(
        Histogram.of(v.name, _as_given(frame, v.name), some, known)
        for v in fitted.variables
        if v.kind != "text"
    )
    values = fitted.kind.decision_values(raw_scores(fitted, frame)).round(SCORE_DECIMALS)
    names = [""] if len(values) == 1 else fitted.outcome.classes
    scores = tuple(Histogram.of(n, v, some, set()) for n, v in zip(names, values, strict=True))
    if points.why_no_scorecard(fitted):
        return Population(variables, scores)
    is_event = y == fitted.outcome.event

    def by_class(own: Categorical) -> Array:
        count, codes = (
            len(own.levels),
            own.codes(whole),
        )  # under multiple imputation, a gap has none
        places = is_event * count + np.maximum(codes, 0)
        return np.bincount(places, weights * (codes >= 0), 2 * count).reshape(2, -1)

    classes = tuple(by_class(f.levelled) if f.levelled else np.empty(0) for f in factors)
    return Population(variables, scores, classes)


def _tallies(fitted: Fitted, population: Population, table: Table) -> list[Array]:
    """The counts of each histogram; then the weight of each variable's gaps, and of all rows.

    Rows that the fit would have dropped are in no histogram, as they were in none of its own. But
    gaps in most rows are a broken feed, and count.
    """
    spec, frame = fitted.spec, read_frame(fitted, table)
    weights = meets(subset_in(spec.subset, table), table) * 1.0
    for name in (spec.weights, spec.trials):
        if name and table.has(name) and (given := read_weights(table, name)) is not None:
            weights = weights * np.nan_to_num(given)
    columns = [_as_given(frame, own.name) for own in population.variables]
    gaps = [weights @ is_missing(values) for values in columns]

    def without(*dropped: Array) -> Array:
        usual = [rows for rows in dropped if weights @ rows <= weights.sum() / 2]
        return weights * ~np.any(usual, axis=0)

    complete = without(*map(is_missing, frame.columns.values()))
    scored = score(fitted, frame)
    with np.errstate(all="ignore"):
        values = fitted.kind.decision_values(scored.scores).round(SCORE_DECIMALS)
    return [
        *(own.tally(x, complete) for own, x in zip(population.variables, columns, strict=True)),
        *(
            own.tally(x, without(scored.failed))
            for own, x in zip(population.scores, values, strict=True)
        ),
        np.array([*gaps, *[weights @ scored.failed] * len(values), weights.sum()]),
    ]


def _in_partitions(fitted: Fitted, population: Population, data: Any) -> list[Array] | None:
    with needing("dask"):
        from oddsmith.data.partitioned.sources import TableSource

    source, spec = TableSource(data), fitted.spec
    subset = subset_in(spec.subset, source.empty)
    names = [*(v.name for v in fitted.variables), *(subset.expr.columns() if subset else ())]
    names += filter(source.empty.has, spec.columns)
    return source.first_pass(
        names,
        partial(read_frame, fitted),
        lambda piece, _: _tallies(fitted, population, piece.table),
        lambda _, a, b: list(map(np.add, a, b)),
    )[0]


def psi(before: FloatArray, after: FloatArray) -> float:
    """A bin that is empty on one side gets half a row there, unless the other has no greater share."""
    if not after.sum():
        return np.nan
    expected, actual = before / before.sum(), after / after.sum()
    expected = np.where(before > 0, expected, np.minimum(0.5 / before.sum(), actual))
    actual = np.where(after > 0, actual, np.minimum(0.5 / after.sum(), expected))
    used = expected > 0
    return float((actual - expected)[used] @ np.log(actual[used] / expected[used]))


def drift(fitted: Fitted, population: Population, data: Any) -> pd.DataFrame:
    fitted = replace(fitted, population=None)
    if is_partitioned(data):
        found = _in_partitions(fitted, population, data)
    else:
        found = _tallies(fitted, population, as_table(data))
    if found is None or not found[-1][-1]:
        raise DataError("The new data have no rows.")
    *tallies, (*gaps, total) = found
    names = [own.name for own in population.variables]
    title = "(score)" if "score" in names else "score"
    names += [f"{title}: {own.name}" if own.name else title for own in population.scores]
    histograms = [*population.variables, *population.scores]
    values = [psi(own.counts, now) for own, now in zip(histograms, tallies, strict=True)]
    readings = [next((w for most, w in READINGS.items() if value < most), "") for value in values]
    return pd.DataFrame(
        {"variable": names, "psi": values, "shift": readings, "missing": np.array(gaps) / total}
    )
