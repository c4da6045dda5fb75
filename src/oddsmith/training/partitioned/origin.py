"""`fit` for a table in partitions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.data.frames import from_pandas
from oddsmith.data.partitioned.sampling import uniform_sample
from oddsmith.data.partitioned.sources import Piece, TableSource
from oddsmith.data.partitioned.texts import place_in
from oddsmith.data.table import Table
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import Fit, FitSpec
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.likelihood.plain import null_loss
from oddsmith.engine.selection.tuning import mean_log_loss
from oddsmith.engine.solvers.base import NotFiniteError
from oddsmith.engine.sources.partitioned import Spread
from oddsmith.engine.sources.solving import fit_spread, gram_of, refusal
from oddsmith.errors import DataError, SeparationError, listing
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.partitions import Partitions
from oddsmith.terms.bases import Basis
from oddsmith.terms.factors import Numeric
from oddsmith.terms.formula import Formula
from oddsmith.terms.splines import SPLINES
from oddsmith.training import notes
from oddsmith.training.dataset import Dataset, read_dataset, read_formula
from oddsmith.training.dropped import blamed
from oddsmith.training.partitioned.census import Survey, Totals, survey
from oddsmith.training.recipe import Recipe
from oddsmith.training.spec import Spec
from oddsmith.training.train import (
    Trained,
    design_of,
    finished,
    fitted_from,
    rows_of,
    set_up,
    train,
)
from oddsmith.training.variance import sandwich as robust


@dataclass(frozen=True, slots=True, eq=False)
class Reader:
    """Reads any partition with the classes, types and encoding of the whole."""

    like: Dataset  # with no rows
    spec: Spec
    recipe: Recipe
    family: Logits

    def dataset(self, piece: Piece) -> Dataset | None:
        dataset = read_dataset(self.like.formula, piece.table, self.spec, part=True, like=self.like)
        return dataset if len(dataset.y) else None

    def __call__(self, piece: Piece) -> Rows | None:
        dataset = self.dataset(piece)
        return None if dataset is None else rows_of(dataset, self.recipe, self.family)


def _first_model(target: str, source: TableSource, spec: Spec) -> Formula | Trained:
    """The formula for an outcome alone or, if it needs all rows at once and can have them, its fit."""
    rows, n_rows = uniform_sample(source, source.empty.names, source.empty.find(target))

    def table_of(rows: pd.DataFrame) -> Table:
        table = from_pandas(rows)
        table.context.is_file = source.is_file
        table.place = lambda row: place_in("a sample of the partitions", row)
        return table

    table = table_of(rows)
    formula = read_formula(target, table, spec, n_rows=n_rows)
    prose = [call.expr.name for call in formula.calls if call.transform == "text"]
    if not prose:
        return formula
    if len(rows) == n_rows:
        return train(read_dataset(formula, table, spec), spec)
    note = f"Left out as free text, which needs all the rows at once: {listing(prose)}."
    table = table_of(rows[[name for name in rows.columns if str(name) not in prose]])
    with blamed(note):
        formula = read_formula(target, table, spec, n_rows=n_rows)
    return replace(formula, notes=(*formula.notes, note))


def _check(formula: Formula, spec: Spec) -> None:
    if spec.tuned:
        raise refusal("alpha='cv'", "Choose alpha on a sample, and give it as a number.")
    if spec.method == "firth" or spec.solver != "auto":
        raise refusal("Firth's method" if spec.method == "firth" else f"solver={spec.solver!r}")
    for call in formula.calls:
        if call.transform == "text":
            raise refusal(call.name)


def _grams(reader: Reader, learned: list[int], piece: Piece, _: Any) -> list[Any] | None:
    if (dataset := reader.dataset(piece)) is None:
        return None
    frame, weights = (
        reader.recipe.prepare(dataset.frame),
        1 if dataset.weights is None else dataset.weights,
    )
    sides = [
        np.vstack([np.ones(frame.n_rows), reader.recipe.encoding.factors[i].columns(frame, False)])
        for i in learned
    ]
    return [0, *((side * weights) @ side.T for side in sides)]


def _rescaled(factor: Numeric, gram: Array) -> Numeric:
    """The sample's basis spans the right functions. Centre or orthonormalise it over all rows."""
    basis, total = factor.basis, gram[0, 0]
    assert basis is not None
    if factor.transform == "poly":
        with_one = np.vstack([np.eye(basis.coefficients.shape[2])[:1], basis.coefficients[:, 0]])
        return replace(
            factor,
            basis=replace(
                basis, coefficients=np.linalg.solve(np.linalg.cholesky(gram), with_one)[1:, None]
            ),
        )
    mean = gram[0, 1] / total
    spread = np.sqrt(max(gram[1, 1] - total * mean**2, 0) / (total - 1 if total > 1 else total))
    unit = basis.unit * (spread or 1.0) if factor.transform == "scale" else 1.0
    return replace(
        factor,
        basis=Basis(
            basis.breaks, basis.origins + mean * basis.unit, float(unit), basis.coefficients
        ),
    )


def _exact_scaling(partitions: Partitions, reader: Reader) -> Reader:
    encoding = reader.recipe.encoding
    factors: list[Any] = list(encoding.factors)
    learned = [
        i
        for i, f in enumerate(factors)
        if isinstance(f, Numeric) and f.transform in ("poly", "scale", "center")
    ]
    for i, gram in zip(
        learned,
        partitions.total(partial(_grams, reader, learned))[1:] if learned else (),
        strict=True,
    ):
        factors[i] = _rescaled(factors[i], gram)
    return replace(
        reader, recipe=replace(reader.recipe, encoding=replace(encoding, factors=tuple(factors)))
    )


def _cluster_sums(reader: Reader, fit: Fit, piece: Piece, _: Any) -> pd.DataFrame | None:
    if (dataset := reader.dataset(piece)) is None or dataset.clusters is None:
        return None
    rows = rows_of(dataset, reader.recipe, reader.family)
    pulls = np.vstack(
        [
            few.weighted(part.T).T
            for few, part in robust.pulls(fit, rows, reader.family, np.arange(len(rows.y)))
        ]
    )
    sums = pd.DataFrame(pulls).groupby(dataset.clusters).sum()
    return sums.set_axis([dataset.cluster_names[code] for code in sums.index])


def _meat(reader: Reader, fit: Fit, piece: Piece, _: Any) -> list[Any] | None:
    if (dataset := reader.dataset(piece)) is None:
        return None
    rows = rows_of(dataset, reader.recipe, reader.family)
    units = dataset.positions if dataset.sampling else None
    return [0, robust.meat_of(fit, rows, reader.family, units)]


def _squared(sums: pd.DataFrame) -> tuple[Array, int]:
    return sums.to_numpy().T @ sums.to_numpy(), len(sums)


def _robust(spread: Spread, reader: Reader, fit: Fit, n_rows: int) -> tuple[Fit, int]:
    if reader.spec.cov == "cluster":  # a cluster may span partitions: its sums meet on a worker
        work = partial(_cluster_sums, reader, fit)
        meat, count = spread.partitions.total(work, lambda a, b: a.add(b, fill_value=0), _squared)
    else:
        meat = spread.partitions.total(partial(_meat, reader, fit))[1]
        count = n_rows if reader.like.sampling else spread.total_weight
    root = robust.sandwich(fit, reader.family, reader.spec.cov, meat, count)
    return replace(fit, root=root), count if reader.spec.cluster else 0


def _intercepts_only(reader: Reader, piece: Piece) -> Rows | None:
    if (dataset := reader.dataset(piece)) is None or dataset.offset is None:
        return None
    bare = replace(reader.recipe.encoding, intercept=True, blocks=())
    return Rows(design_of(bare, dataset.frame), dataset.y, dataset.weights, dataset.offset[None])


def _null_loss(spread: Spread, reader: Reader, sample: Piece) -> float:
    family = reader.family
    family = (
        Logits.against(reader.like.outcome.baseline, family.n_classes)
        if family.symmetric
        else family
    )
    if (rows := _intercepts_only(reader, sample)) is None:
        return null_loss(family, spread.class_totals, intercept=True)
    bare = Spread(spread.partitions, partial(_intercepts_only, reader), rows, family)
    return fit_spread(bare, FitSpec(rows, family, precise=False), ["Intercept"]).loss


def _log_score(fit: Fit, family: Logits, rows: Rows) -> list[float]:
    return [0, -rows.total_weight * mean_log_loss(rows, family, fit.coef)]


def _sample_dataset(found: Survey, sample: Piece, formula: Formula, spec: Spec) -> Dataset:
    """The sample's rows, with what only all the rows can tell."""
    totals, cause = found.totals, ""
    if totals.n_dropped:
        dropped = totals.dropped(formula, spec, ())
        predictors = [name for call in formula.calls for name in call.expr.columns()]
        cause = f"{dropped.described(totals.n_rows)} {dropped.way_out(predictors)}"
    if totals.n_rows == 0:
        raise DataError(f"No row can be used. {cause or 'Each has zero weight.'}")
    with blamed(cause if totals.lost.keys() - totals.observations.keys() else ""):
        dataset = read_dataset(formula, sample.table, spec)
    if dataset.sampling and dataset.weights is not None:
        mean = totals.weight / totals.observations.total()
        weights = dataset.weights * (dataset.mean_weight / mean)
        dataset = replace(dataset, weights=weights, mean_weight=mean)
    dropped = totals.dropped(formula, spec, dataset.outcome.classes)
    return replace(dataset, dropped=dropped, lost=dict(sorted(totals.lost.items())))


def _with_missing_shares(recipe: Recipe, totals: Totals) -> Recipe:
    if not recipe.impute:
        return recipe
    shares = {v.name: totals.imputed[v.name] / totals.n_entries for v in recipe.variables}
    variables = tuple(replace(v, missing_share=shares[v.name]) for v in recipe.variables)
    return replace(recipe, variables=variables)


def _notes(
    fit: Fit, found: Survey, dataset: Dataset, reader: Reader, spread: Spread, n_clusters: int
) -> list[notes.Note]:
    recipe, totals = reader.recipe, found.totals
    # The notes only count the gaps, so a mask as long as that count stands for each column's.
    gaps = {name: np.broadcast_to(True, n) for name in dataset.kinds if (n := totals.imputed[name])}
    whole = replace(dataset, frame=replace(recipe.prepare(dataset.frame), imputed=gaps))
    said = notes.of_fit(
        fit, whole, recipe.encoding, reader.family, spread.class_totals, n_clusters, totals.n_rows
    )
    approximate = [
        f"the knots of {call.name}"
        for call in dataset.formula.calls
        if call.transform in SPLINES and not isinstance(call.options.get("knots"), list)
    ]
    if recipe.impute:
        approximate.append("the imputed medians, and the average effect for an unseen level")
    if approximate and not found.complete:
        text = f"Approximate, from a sample of {len(found.rows):,} rows: {'; '.join(approximate)}."
        said.append(notes.Note(text))
    return said


def train_partitioned(text: str, data: Any, spec: Spec) -> Trained:
    source = TableSource(data)
    with progress.task("Fitting"):
        if not source.empty.has(text) and set(text) & set("~+="):
            formula = read_formula(text, source.empty, spec, empty=True)
        elif isinstance(first := _first_model(text, source, spec), Trained):
            return first
        else:
            formula = first
        _check(formula, spec)
        found, partitions = survey(source, formula, spec)
        sample = source.sample(found.rows)
        dataset = _sample_dataset(found, sample, formula, spec)
        dropped, n_rows = dataset.dropped, found.totals.n_rows
        cause = ""
        if dropped.are_many(n_rows):
            cause = f"{dropped.described(n_rows)} {dropped.way_out(dataset.kinds)}"
        try:
            with blamed(cause):
                return _train(partitions, found, sample, dataset, spec)
        except SeparationError:
            if not found.complete:
                raise
    return train(dataset, spec)  # the sample is every row, so Firth's method can have them


def _train(
    partitions: Partitions, found: Survey, sample: Piece, dataset: Dataset, spec: Spec
) -> Trained:
    totals = found.totals
    recipe, problem = set_up(dataset, spec)
    family = problem.family
    reader = Reader(dataset.without_rows(), spec, _with_missing_shares(recipe, totals), family)
    reader = reader if found.complete else _exact_scaling(partitions, reader)
    recipe = reader.recipe
    problem = replace(problem, rows=rows_of(dataset, recipe, family))
    spread = Spread(partitions, reader, problem.rows, family)
    try:
        fit = fit_spread(spread, problem, recipe.encoding.names)
    except NotFiniteError as error:
        raise DataError(notes.overflow(recipe.encoding, problem.rows)) from error
    n_clusters = 0
    if (spec.cov or dataset.sampling) and fit.root is not None:
        fit, n_clusters = _robust(spread, reader, fit, totals.n_rows)
    log_score = -fit.loss
    if family.one_vs_rest:
        log_score = spread.total(partial(_log_score, fit, family))[1]
    class_counts = spread.class_totals
    if dataset.sampling:
        class_counts = np.array([totals.observations[name] for name in dataset.outcome.classes])
    said = _notes(fit, found, dataset, reader, spread, n_clusters)
    fitted = replace(
        fitted_from(dataset, spec, recipe, problem, fit, None, said),
        n_rows=totals.n_rows,
        class_totals=spread.class_totals,
        class_counts=class_counts,
        null_log_likelihood=-_null_loss(spread, reader, sample),
        training_log_score=log_score,
        n_clusters=n_clusters,
        column_means=spread.moments.means + problem.rows.design.centre,
        mean_offset=float(spread.mean_offset.max() or spread.mean_offset.min()),
    )
    fitted = finished(fitted, recipe, problem.rows.design, lambda: spread.total(gram_of)[1])
    rows = rows_of(dataset, fitted.recipe, family) if recipe.symmetric else problem.rows
    return Trained(fitted, dataset, rows, tuple(note for note in said if note.warning), spread)
