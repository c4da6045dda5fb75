"""`fit` for a table in partitions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from oddsmith import progress
from oddsmith.arrays import Array
from oddsmith.errors import DataError, SeparationError
from oddsmith.families import Family
from oddsmith.fitting import Fit, FitSpec
from oddsmith.likelihood import Rows
from oddsmith.likelihood.plain import null_loss
from oddsmith.partitioned.engine import Partitions
from oddsmith.partitioned.likelihood import Spread
from oddsmith.partitioned.solving import _gram, fit_spread, refusal
from oddsmith.partitioned.sources import Piece, TableSource
from oddsmith.partitioned.survey import Survey, survey
from oddsmith.pipeline import notes, robust
from oddsmith.pipeline.dataset import Dataset, read_dataset, read_formula
from oddsmith.pipeline.dropped import Dropped
from oddsmith.pipeline.options import Options
from oddsmith.pipeline.recipe import Recipe
from oddsmith.pipeline.training import (
    Trained,
    design_of,
    finished,
    problem,
    record_of,
    rows_of,
    train,
)
from oddsmith.selection.tuning import mean_log_loss
from oddsmith.solvers.base import NotFiniteError
from oddsmith.tables.bases import Basis
from oddsmith.tables.factors import Numeric
from oddsmith.tables.formula import Formula
from oddsmith.tables.splines import SPLINES


@dataclass(frozen=True, slots=True, eq=False)
class Reader:
    """Reads any partition with the classes, types and encoding of the whole."""

    like: Dataset  # with no rows
    options: Options
    recipe: Recipe
    family: Family

    def dataset(self, piece: Piece) -> Dataset | None:
        if len(piece.raw) == 0:
            return None
        dataset = read_dataset(
            self.like.formula, piece.table(), self.options, part=True, like=self.like
        )
        return dataset if len(dataset.y) else None

    def __call__(self, piece: Piece) -> Rows | None:
        dataset = self.dataset(piece)
        return None if dataset is None else rows_of(dataset, self.recipe, self.family)


def _formula(text: str, source: TableSource, options: Options) -> Formula:
    table = source.empty
    if "~" not in text:  # an outcome alone: judge columns by the first rows
        everything = source.partitions(table.names)
        heads = (
            replace(everything, parts=[part]).total(_head, lambda a, _: a)
            for part in everything.parts
        )
        table = source.table_of(next((head for head in heads if head is not None), pd.DataFrame()))
        formula = read_formula(text, table, options)
        return formula
    return read_formula(text, table, options, empty=True)


def _head(piece: Piece, place: tuple[int, int]) -> pd.DataFrame | None:
    return (
        piece.take(np.arange(min(len(piece.raw), 5000)))
        if len(piece.raw) and not place[1]
        else None
    )


def _check(formula: Formula, options: Options) -> None:
    if options.tuned:
        raise refusal("alpha='cv'", "Choose alpha on a sample, and give it as a number.")
    if options.method == "firth" or options.solver != "auto":
        raise refusal(
            "Firth's method" if options.method == "firth" else f"solver={options.solver!r}"
        )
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


def _meat(fit: Fit, family: Family, rows: Rows) -> list[Any]:
    return [0, robust.meat_of(fit, rows, family, None)]


def _squared(sums: pd.DataFrame) -> tuple[Array, int]:
    return sums.to_numpy().T @ sums.to_numpy(), len(sums)


def _robust(spread: Spread, reader: Reader, fit: Fit) -> tuple[Fit, int]:
    if reader.options.cov == "cluster":  # a cluster may span partitions: its sums meet on a worker
        work = partial(_cluster_sums, reader, fit)
        meat, count = spread.partitions.total(work, lambda a, b: a.add(b, fill_value=0), _squared)
    else:
        meat, count = spread.total(partial(_meat, fit, reader.family))[1], spread.total_weight
    root = robust.sandwich(fit, reader.family, str(reader.options.cov), meat, count)
    return replace(fit, root=root), count if reader.options.cluster else 0


def _intercepts_only(reader: Reader, piece: Piece) -> Rows | None:
    if (dataset := reader.dataset(piece)) is None or dataset.offset is None:
        return None
    bare = replace(reader.recipe.encoding, intercept=True, blocks=())
    return Rows(design_of(bare, dataset.frame), dataset.y, dataset.weights, dataset.offset[None])


def _null_loss(spread: Spread, reader: Reader, sample: Piece) -> float:
    family = reader.family
    family = (
        Family.against(reader.like.outcome.baseline, family.n_classes)
        if family.symmetric
        else family
    )
    if (rows := _intercepts_only(reader, sample)) is None:
        return null_loss(family, spread.class_totals, intercept=True)
    bare = Spread(spread.partitions, partial(_intercepts_only, reader), rows, family)
    return fit_spread(bare, FitSpec(rows, family, precise=False), ["Intercept"]).loss


def _log_score(fit: Fit, family: Family, rows: Rows) -> list[float]:
    return [0, -rows.total_weight * mean_log_loss(rows, family, fit.coef)]


def _sample_dataset(
    found: Survey, source: TableSource, formula: Formula, options: Options
) -> Dataset:
    dataset = read_dataset(formula, source.table_of(found.rows), options)
    lost = np.array([found.lost[name] for name in dataset.outcome.classes], dtype=np.float64)
    shares = tuple((lost / lost.sum()).tolist()) if lost.sum() else ()
    dropped = Dropped(
        found.n_dropped, tuple(name for name, _ in found.gaps.most_common()), (), shares
    )
    return replace(dataset, dropped=dropped, notes=[*source.empty.notes, *dataset.notes])


def train_partitioned(text: str, data: Any, options: Options) -> Trained:
    source = TableSource(data)
    formula = _formula(text, source, options)
    _check(formula, options)
    names = [name for call in (formula.outcome, *formula.calls) for name in call.expr.columns()]
    partitions = source.partitions([*names, *options.columns])
    with progress.task("Fitting"):
        found = survey(partitions, formula, options)
        dataset = _sample_dataset(found, source, formula, options)
        recipe, spec = problem(dataset, options)
        reader = Reader(dataset.without_rows(), options, recipe, spec.family)
        reader = reader if found.complete else _exact_scaling(partitions, reader)
        recipe, spec = (
            reader.recipe,
            replace(spec, rows=rows_of(dataset, reader.recipe, spec.family)),
        )
        spread = Spread(partitions, reader, spec.rows, spec.family)
        try:
            fit = fit_spread(spread, spec, recipe.encoding.names)
        except NotFiniteError:
            raise DataError(notes.overflow(recipe.encoding, spec.rows)) from None
        except SeparationError:
            if not found.complete:
                raise
            return train(
                dataset, options
            )  # the sample is every row, so Firth's method can have them
        fit, n_clusters = (
            _robust(spread, reader, fit) if options.cov and fit.root is not None else (fit, 0)
        )
        null = _null_loss(spread, reader, Piece(found.rows, "the sample"))
        score = (
            spread.total(partial(_log_score, fit, spec.family))[1]
            if spec.family.one_vs_rest
            else -fit.loss
        )

    said = notes.of_fit(
        fit, dataset, recipe.encoding, spec.family, spread.class_totals, n_clusters, found.n_rows
    )
    rough = [
        f"the knots of {c.name}"
        for c in formula.calls
        if c.transform in SPLINES and not isinstance(c.options.get("knots"), list)
    ]
    rough += ["the imputed medians, and the average effect for an unseen level"] * recipe.impute
    if rough and not found.complete:
        said.append(
            notes.Note(
                f"Approximate, from a sample of {len(found.rows):,} rows: {'; '.join(rough)}."
            )
        )
    record = replace(
        record_of(dataset, options, recipe, spec, fit, None, said),
        n_rows=found.n_rows,
        class_totals=spread.class_totals,
        class_counts=spread.class_totals,
        null_log_likelihood=-null,
        training_log_score=score,
        n_clusters=n_clusters,
        column_means=spread.moments.means + spec.rows.design.centre,
        mean_offset=float(spread.mean_offset.max() or spread.mean_offset.min()),
    )
    record = finished(record, recipe, spec.rows.design, lambda: spread.total(_gram)[1])
    rows = rows_of(dataset, record.recipe, spec.family) if recipe.symmetric else spec.rows
    return Trained(record, dataset, rows, tuple(note for note in said if note.warning), spread)
