"""Learn the encoding, fit, and record the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from oddsmith.data.table import Table
from oddsmith.engine import fitting
from oddsmith.engine.design import Design
from oddsmith.engine.families import Family
from oddsmith.engine.fitting import Fit, FitSpec, TooWideError
from oddsmith.engine.fitting.spec import TooLargeError
from oddsmith.engine.identification import rank
from oddsmith.engine.likelihood import Likelihood, Rows
from oddsmith.engine.likelihood.plain import null_loss
from oddsmith.engine.selection.folds import Fold, make_folds
from oddsmith.engine.selection.tuning import Curve, mean_log_loss, tune
from oddsmith.engine.solvers.base import NotFiniteError
from oddsmith.errors import DataError, OptionError, SeparationError, listing
from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors import Category
from oddsmith.terms.symmetric import SymmetricCoding
from oddsmith.training import notes
from oddsmith.training.dataset import Dataset, read_dataset, read_formula
from oddsmith.training.dropped import blamed
from oddsmith.training.estimable import estimability_checks
from oddsmith.training.fitted import Record
from oddsmith.training.recipe import Recipe, learn_recipe
from oddsmith.training.spec import Options
from oddsmith.training.variance.sandwich import meat_of, sandwich

SAME_ROWS = 1e-8  # how nearly the same rows give the same log-likelihood again


class Elsewhere(Protocol):
    """Rows that are in partitions."""

    def likelihood(self, columns: np.ndarray) -> Likelihood: ...


@dataclass(frozen=True, slots=True, eq=False)
class Trained:
    """A record with the rows behind it."""

    record: Record
    dataset: Dataset
    rows: Rows
    warnings: tuple[notes.Note, ...] = ()
    spread: "Elsewhere | None" = None  # if so, `dataset` and `rows` are only a sample

    @property
    def frame(self) -> Frame:
        return self.record.recipe.prepare(self.dataset.frame)


def design_of(encoding: Encoding, frame: Frame) -> Design:
    encoded = encoding.encode(frame)
    return fitting.design_for(
        encoded.dense, encoded.sparse, encoded.is_dense, intercept=encoding.intercept
    )


def offsets(offset: np.ndarray | None, family: Family, baseline: int) -> np.ndarray | None:
    """The offset moves every class against the baseline, also where the baseline has a logit."""
    if offset is None:
        return None
    if family.symmetric:
        return np.outer(np.arange(family.n_classes) != baseline, offset)
    return offset[None]


def rows_of(dataset: Dataset, recipe: Recipe, family: Family) -> Rows:
    offset = offsets(dataset.offset, family, dataset.outcome.baseline)
    design = design_of(recipe.encoding, recipe.prepare(dataset.frame))
    return Rows(design, dataset.y, dataset.weights, offset)


def problem(dataset: Dataset, options: Options) -> tuple[Recipe, FitSpec]:
    outcome, recipe = dataset.outcome, learn_recipe(dataset, impute=options.missing == "impute")
    family = fitting.family_for(
        len(outcome.classes),
        outcome.baseline,
        one_vs_rest=options.multiclass == "ovr",
        penalised=bool(options.alpha),
    )
    unscaled, pieces_of = recipe.encoding.text_columns, None  # scaling would inflate rare words
    has_levels = any(isinstance(factor, Category) for factor in recipe.encoding.factors)
    if options.alpha and options.standardize is None and has_levels:
        coding = SymmetricCoding(recipe.encoding)
        recipe = replace(recipe, encoding=coding.encoding, usual_blocks=coding.usual.blocks)
        unscaled, pieces_of = coding.unscaled_columns(), coding.pieces_of()
    return recipe, FitSpec(
        rows_of(dataset, recipe, family),
        family,
        alpha=0.0 if options.tuned else float(options.alpha),
        l1_ratio=options.l1_ratio,
        standardize=options.standardize is not False,
        method=options.method,
        unscaled=unscaled,
        pieces_of=pieces_of,
        descent=fitting.descent_for(
            options.solver, options.learning_rate, options.epochs, options.batch_size
        ),
    )


def _tuned(dataset: Dataset, options: Options, spec: FitSpec) -> tuple[Fit, Curve]:
    def prepare(fold: Fold) -> tuple[FitSpec, Rows]:
        recipe, part = problem(dataset.share(fold[0]), options)
        return part, rows_of(dataset.share(fold[1]), recipe, part.family)

    folds = make_folds(
        dataset.y, dataset.weights, options.folds, dataset.groups, sampling=dataset.sampling
    )
    return tune(spec, folds, prepare, cautious=options.alpha == "cv1se")


def train(dataset: Dataset, options: Options) -> Trained:
    if "text" in dataset.kinds.values() and not options.alpha:
        options = _with_ridge(options, "Free text has a column for each word")
    with blamed(dataset.why_few_rows):
        try:
            return _train(dataset, options)
        except (TooWideError, TooLargeError) as error:
            if isinstance(error, TooLargeError) and not dataset.formula.chosen:
                raise
            reason = str(error).partition(". ")[0]
            ridge = _with_ridge(options, reason)
            with blamed(f"{reason}, so it needs a penalty."):
                trained = _train(dataset, ridge, notes.too_wide(reason, dataset))
            if isinstance(error, TooLargeError):
                return trained
            # A fold or a resample starts again from what was asked for.
            asked = replace(trained.record.options, alpha=0.0)
            return replace(trained, record=replace(trained.record, options=asked))


def _with_ridge(options: Options, reason: str) -> Options:
    if options.method != "auto" or options.solver != "auto" or options.cov:
        asked = [
            f"{name}={value!r}"
            for name in ("method", "solver", "cluster" if options.cluster else "cov")
            if (value := getattr(options, name)) not in (None, "auto")
        ]
        raise OptionError(
            f"{reason}, so it needs a penalty. That rules out {' and '.join(asked)}: leave that "
            "out, or use fewer columns."
        )
    return replace(options, alpha="cv")


def _train(dataset: Dataset, options: Options, *first_notes: notes.Note) -> Trained:
    recipe, spec = problem(dataset, options)
    rows, family = spec.rows, spec.family
    try:
        fit, curve = _tuned(dataset, options, spec) if options.tuned else (fitting.run(spec), None)
    except NotFiniteError:
        raise DataError(notes.overflow(recipe.encoding, rows)) from None
    complete = replace(dataset, frame=recipe.prepare(dataset.frame))
    if fit.separated and options.method == "ml" and spec.descent is None:
        raise SeparationError(
            f"{notes.separation(fit, complete, recipe.encoding, family)} Merge levels or drop the "
            "term, or fit with method='firth'."
        )
    if (options.cov or dataset.sampling) and fit.root is not None:
        fit = replace(
            fit, root=None if fit.separated else _robust_root(dataset, options, spec, fit)
        )
    totals = rows.class_weights(family.n_classes)
    said = [
        *first_notes,
        *notes.of_fit(fit, complete, recipe.encoding, family, totals, dataset.n_clusters),
    ]
    if curve is not None:
        said.append(notes.tuned(curve, fit.alpha, cautious=options.alpha == "cv1se"))
    record = record_of(dataset, options, recipe, spec, fit, curve, said)
    record = finished(
        record, recipe, rows.design, lambda: rank.gram(rows.design, np.ones(len(rows.y)))
    )
    if recipe.symmetric:
        rows = rows_of(dataset, record.recipe, family)
    return Trained(record, dataset, rows, tuple(note for note in said if note.warning))


def _robust_root(dataset: Dataset, options: Options, spec: FitSpec, fit: Fit) -> Array:
    units, count = dataset.clusters, dataset.n_clusters or spec.rows.total_weight
    if units is None and dataset.sampling:
        units, count = dataset.positions, dataset.n_rows
    meat = meat_of(fit, spec.rows, spec.family, units)
    return sandwich(fit, spec.family, options.cov, meat, count)


def finished(record: Record, recipe: Recipe, design: Design, gram: Callable[[], Array]) -> Record:
    """Restated against the baselines, and knowing which rows it cannot speak for.

    `gram` gives Z'Z over all the rows, for the centred columns Z of `design`.
    """
    if coding := recipe.symmetric:
        return replace(
            record,
            encoding=coding.usual,
            coefficients=coding.coefficients(record.coefficients),
            column_means=coding.column_means(record.column_means),
        )
    empty_cells, redundancies = estimability_checks(record.encoding, design, record.aliased, gram)
    return replace(record, empty_cells=empty_cells, redundancies=redundancies)


def record_of(
    dataset: Dataset,
    options: Options,
    recipe: Recipe,
    spec: FitSpec,
    fit: Fit,
    curve: Curve | None,
    said: list[notes.Note],
) -> Record:
    rows, family = spec.rows, spec.family
    shares = rows.weighted(np.full(len(rows.y), 1 / rows.total_weight))
    return Record(
        formula=dataset.formula.text,
        options=replace(options, weight_type=dataset.weight_type),
        outcome=dataset.outcome,
        variables=recipe.variables,
        encoding=recipe.encoding,
        family=family,
        coefficients=fit.coef,
        covariance_root=fit.root,
        method=fit.method,
        alpha=fit.alpha,
        converged=fit.converged,
        aliased=fit.aliased,
        separated=bool(fit.separated),
        infinite=tuple(sorted({j for found in fit.separated for j in found.columns})),
        n_rows=dataset.n_rows,
        class_totals=rows.class_weights(family.n_classes),
        class_counts=dataset.class_counts
        if dataset.sampling
        else rows.class_weights(family.n_classes),
        dropped=dataset.dropped,
        log_likelihood=-fit.loss,
        null_log_likelihood=-_null_loss(dataset, rows, family),
        training_log_score=-rows.total_weight * mean_log_loss(rows, family, fit.coef)
        if family.one_vs_rest
        else -fit.loss,
        history=fit.history,
        curve=curve,
        column_means=rows.design.rmatvec(shares[None])[0] + rows.design.centre,
        mean_offset=0.0 if dataset.offset is None else float(dataset.offset @ shares),
        n_clusters=dataset.n_clusters,
        notes=tuple(note.text for note in said),
    )


def _null_loss(dataset: Dataset, rows: Rows, family: Family) -> float:
    """Of the maximum-likelihood fit of intercepts alone, with any offset."""
    if family.symmetric:
        family = Family.against(dataset.outcome.baseline, family.n_classes)
    if dataset.offset is None:
        return null_loss(family, rows.class_weights(family.n_classes), intercept=True)
    ones = fitting.design_for(np.empty((len(rows.y), 0)), intercept=True)
    bare = replace(rows, design=ones, offset=dataset.offset[None])
    return fitting.run(FitSpec(bare, family, method="ml")).loss


def reattach(record: Record, table: Table) -> Trained:
    """Give a loaded record its rows again, after checking that they are the same rows."""
    formula = read_formula(record.formula, table, record.options)
    dataset = read_dataset(formula, table, record.options)
    names = [factor.name for factor in record.encoding.factors]
    if changed := [call.name for call in formula.calls if call.name not in names]:
        raise DataError(
            f"With these data the formula has {listing(changed)}, which the model lacks. Give the "
            "very table that it was fitted to, or fit again."
        )
    same = dataset.outcome.classes == record.outcome.classes
    if same and list(dataset.kinds.items()) == [(v.name, v.kind) for v in record.variables]:
        dataset = replace(dataset, outcome=record.outcome)
        rows = rows_of(dataset, record.recipe, record.family)
        loss = rows.total_weight * mean_log_loss(rows, record.family, record.coefficients)
        if np.isclose(loss, -record.training_log_score, rtol=SAME_ROWS):
            return Trained(record, dataset, rows)
    raise DataError("These are not the data that the model was fitted to. Give that very table.")
