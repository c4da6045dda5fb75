"""Learn the encoding, fit, and record the result."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from oddsmith import fitting
from oddsmith.design import Design
from oddsmith.errors import DataError, OptionError, SeparationError
from oddsmith.families import Family
from oddsmith.fitting import Fit, FitSpec, TooWideError
from oddsmith.likelihood import Likelihood, Rows
from oddsmith.likelihood.plain import null_loss
from oddsmith.pipeline import notes
from oddsmith.pipeline.dataset import Dataset, read_dataset, read_formula
from oddsmith.pipeline.options import Options
from oddsmith.pipeline.recipe import Recipe, learn_recipe
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.robust import meat_of, sandwich
from oddsmith.reading.table import Table
from oddsmith.selection.folds import Fold, make_folds
from oddsmith.selection.tuning import Curve, mean_log_loss, tune
from oddsmith.solvers.base import NotFiniteError
from oddsmith.tables.encoding import Encoding
from oddsmith.tables.expressions import Frame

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
    return recipe, FitSpec(
        rows_of(dataset, recipe, family),
        family,
        0.0 if options.tuned else float(options.alpha),
        options.l1_ratio,
        options.standardize,
        options.method,
        unscaled=recipe.encoding.text_columns,  # dividing by the SD would inflate rare words
        descent=fitting.descent_for(
            options.solver, options.learning_rate, options.epochs, options.batch_size
        ),
    )


def _tuned(dataset: Dataset, options: Options, spec: FitSpec) -> tuple[Fit, Curve]:
    def prepare(fold: Fold) -> tuple[FitSpec, Rows]:
        recipe, part = problem(dataset.share(fold[0]), options)
        return part, rows_of(dataset.share(fold[1]), recipe, part.family)

    folds = make_folds(dataset.y, dataset.weights, options.folds, dataset.groups)
    return tune(spec, folds, prepare, cautious=options.alpha == "cv1se")


def train(dataset: Dataset, options: Options) -> Trained:
    if "text" in dataset.kinds.values() and not options.alpha:
        if options.method != "auto" or options.solver != "auto" or options.cov:
            raise OptionError(
                "text() needs a penalty, so no method or cov; and solver needs alpha."
            )
        options = replace(options, alpha="cv")
    recipe, spec = problem(dataset, options)
    said, curve = [], None
    try:
        try:
            fit, curve = (
                _tuned(dataset, options, spec) if options.tuned else (fitting.run(spec), None)
            )
        except TooWideError as error:
            said.append(notes.too_wide(error))
            ridge = replace(options, alpha="cv")
            recipe, spec = problem(dataset, ridge)
            fit, curve = _tuned(dataset, ridge, spec)
    except NotFiniteError:
        raise DataError(notes.overflow(recipe.encoding, spec.rows)) from None
    complete = replace(dataset, frame=recipe.prepare(dataset.frame))
    if options.cov and fit.root is not None:
        meat = meat_of(fit, spec.rows, spec.family, dataset.clusters)
        count = dataset.n_clusters or spec.rows.total_weight
        root = None if fit.separated else sandwich(fit, spec.family, options.cov, meat, count)
        fit = replace(fit, root=root)
    if fit.separated and options.method == "ml" and spec.descent is None:
        raise SeparationError(
            f"{notes.separation(fit, complete, recipe.encoding, spec.family)} Merge levels or drop the "
            "term, or fit with method='firth'."
        )
    said += notes.of_fit(
        fit,
        complete,
        recipe.encoding,
        spec.family,
        spec.rows.class_weights(spec.family.n_classes),
        dataset.n_clusters,
    )
    if curve is not None:
        said.append(notes.tuned(curve, fit.alpha))
    record = record_of(dataset, options, recipe, spec, fit, curve, said)
    return Trained(record, dataset, spec.rows, tuple(note for note in said if note.warning))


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
        options=options,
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
    dataset = read_dataset(
        read_formula(record.formula, table, record.options), table, record.options
    )
    same = dataset.outcome.classes == record.outcome.classes
    if same and list(dataset.kinds.items()) == [(v.name, v.kind) for v in record.variables]:
        rows = rows_of(dataset, record.recipe, record.family)
        loss = rows.total_weight * mean_log_loss(rows, record.family, record.coefficients)
        if np.isclose(loss, -record.training_log_score, rtol=SAME_ROWS):
            return Trained(record, dataset, rows)
    raise DataError("These are not the data that the model was fitted to. Give that very table.")
