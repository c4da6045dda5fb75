"""Learn the encoding, fit, and record the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from oddsmith.data.table import Table
from oddsmith.engine import fitting
from oddsmith.engine.design import Design
from oddsmith.engine.families import Logits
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
from oddsmith.training.fitted import Fitted
from oddsmith.training.recipe import Recipe, learn_recipe
from oddsmith.training.spec import Spec
from oddsmith.training.variance.sandwich import meat_of, sandwich

SAME_ROWS = 1e-8  # how nearly the same rows give the same log-likelihood again


class Elsewhere(Protocol):
    """Rows that are in partitions."""

    def likelihood(self, columns: np.ndarray) -> Likelihood: ...


@dataclass(frozen=True, slots=True, eq=False)
class Trained:
    """A record with the rows behind it."""

    fitted: Fitted
    dataset: Dataset
    rows: Rows
    warnings: tuple[notes.Note, ...] = ()
    spread: "Elsewhere | None" = None  # if so, `dataset` and `rows` are only a sample

    @property
    def frame(self) -> Frame:
        return self.fitted.recipe.prepare(self.dataset.frame)


def design_of(encoding: Encoding, frame: Frame) -> Design:
    encoded = encoding.encode(frame)
    return fitting.design_for(
        encoded.dense, encoded.sparse, encoded.is_dense, intercept=encoding.intercept
    )


def offsets(offset: np.ndarray | None, family: Logits, baseline: int) -> np.ndarray | None:
    """The offset moves every class against the baseline, also where the baseline has a logit."""
    if offset is None:
        return None
    if family.symmetric:
        return np.outer(np.arange(family.n_classes) != baseline, offset)
    return offset[None]


def rows_of(dataset: Dataset, recipe: Recipe, family: Logits) -> Rows:
    offset = offsets(dataset.offset, family, dataset.outcome.baseline)
    design = design_of(recipe.encoding, recipe.prepare(dataset.frame))
    return Rows(design, dataset.y, dataset.weights, offset)


def set_up(dataset: Dataset, spec: Spec) -> tuple[Recipe, FitSpec]:
    outcome, recipe = dataset.outcome, learn_recipe(dataset, impute=spec.missing == "impute")
    family = fitting.family_for(
        len(outcome.classes),
        outcome.baseline,
        one_vs_rest=spec.multiclass == "ovr",
        penalised=bool(spec.alpha),
    )
    unscaled, pieces_of = recipe.encoding.text_columns, None  # scaling would inflate rare words
    has_levels = any(isinstance(factor, Category) for factor in recipe.encoding.factors)
    if spec.alpha and spec.standardize is None and has_levels:
        coding = SymmetricCoding(recipe.encoding)
        recipe = replace(recipe, encoding=coding.encoding, usual_blocks=coding.usual.blocks)
        unscaled, pieces_of = coding.unscaled_columns(), coding.pieces_of()
    return recipe, FitSpec(
        rows_of(dataset, recipe, family),
        family,
        alpha=0.0 if spec.tuned else float(spec.alpha),
        l1_ratio=spec.l1_ratio,
        standardize=spec.standardize is not False,
        method=spec.method,
        unscaled=unscaled,
        pieces_of=pieces_of,
        descent=fitting.descent_for(spec.solver, spec.learning_rate, spec.epochs, spec.batch_size),
    )


def _tuned(dataset: Dataset, spec: Spec, problem: FitSpec) -> tuple[Fit, Curve]:
    def prepare(fold: Fold) -> tuple[FitSpec, Rows]:
        recipe, part = set_up(dataset.share(fold[0]), spec)
        return part, rows_of(dataset.share(fold[1]), recipe, part.family)

    folds = make_folds(
        dataset.y, dataset.weights, spec.folds, dataset.groups, sampling=dataset.sampling
    )
    return tune(problem, folds, prepare, cautious=spec.alpha == "cv1se")


def train(dataset: Dataset, spec: Spec) -> Trained:
    if "text" in dataset.kinds.values() and not spec.alpha:
        spec = _with_ridge(spec, "Free text has a column for each word")
    with blamed(dataset.why_few_rows):
        try:
            return _train(dataset, spec)
        except (TooWideError, TooLargeError) as error:
            if isinstance(error, TooLargeError) and not dataset.formula.chosen:
                raise
            reason = str(error).partition(". ")[0]
            ridge = _with_ridge(spec, reason)
            with blamed(f"{reason}, so it needs a penalty."):
                trained = _train(dataset, ridge, notes.too_wide(reason, dataset))
            if isinstance(error, TooLargeError):
                return trained
            # A fold or a resample starts again from what was asked for.
            asked = replace(trained.fitted.spec, alpha=0.0)
            return replace(trained, fitted=replace(trained.fitted, spec=asked))


def _with_ridge(spec: Spec, reason: str) -> Spec:
    if spec.method != "auto" or spec.solver != "auto" or spec.cov:
        asked = [
            f"{name}={value!r}"
            for name in ("method", "solver", "cluster" if spec.cluster else "cov")
            if (value := getattr(spec, name)) not in (None, "auto")
        ]
        raise OptionError(
            f"{reason}, so it needs a penalty. That rules out {' and '.join(asked)}: leave that "
            "out, or use fewer columns."
        )
    return replace(spec, alpha="cv")


def _train(dataset: Dataset, spec: Spec, *first_notes: notes.Note) -> Trained:
    recipe, problem = set_up(dataset, spec)
    rows, family = problem.rows, problem.family
    try:
        fit, curve = _tuned(dataset, spec, problem) if spec.tuned else (fitting.run(problem), None)
    except NotFiniteError:
        raise DataError(notes.overflow(recipe.encoding, rows)) from None
    complete = replace(dataset, frame=recipe.prepare(dataset.frame))
    if fit.separated and spec.method == "ml" and problem.descent is None:
        raise SeparationError(
            f"{notes.separation(fit, complete, recipe.encoding, family)} Merge levels or drop the "
            "term, or fit with method='firth'."
        )
    if (spec.cov or dataset.sampling) and fit.root is not None:
        fit = replace(
            fit, root=None if fit.separated else _robust_root(dataset, spec, problem, fit)
        )
    totals = rows.class_weights(family.n_classes)
    said = [
        *first_notes,
        *notes.of_fit(fit, complete, recipe.encoding, family, totals, dataset.n_clusters),
    ]
    if curve is not None:
        said.append(notes.tuned(curve, fit.alpha, cautious=spec.alpha == "cv1se"))
    fitted = fitted_from(dataset, spec, recipe, problem, fit, curve, said)
    fitted = finished(
        fitted, recipe, rows.design, lambda: rank.gram(rows.design, np.ones(len(rows.y)))
    )
    if recipe.symmetric:
        rows = rows_of(dataset, fitted.recipe, family)
    return Trained(fitted, dataset, rows, tuple(note for note in said if note.warning))


def _robust_root(dataset: Dataset, spec: Spec, problem: FitSpec, fit: Fit) -> Array:
    units, count = dataset.clusters, dataset.n_clusters or problem.rows.total_weight
    if units is None and dataset.sampling:
        units, count = dataset.positions, dataset.n_rows
    meat = meat_of(fit, problem.rows, problem.family, units)
    return sandwich(fit, problem.family, spec.cov, meat, count)


def finished(fitted: Fitted, recipe: Recipe, design: Design, gram: Callable[[], Array]) -> Fitted:
    """Restated against the baselines, and knowing which rows it cannot speak for.

    `gram` gives Z'Z over all the rows, for the centred columns Z of `design`.
    """
    if coding := recipe.symmetric:
        return replace(
            fitted,
            encoding=coding.usual,
            coefficients=coding.coefficients(fitted.coefficients),
            column_means=coding.column_means(fitted.column_means),
        )
    empty_cells, redundancies = estimability_checks(fitted.encoding, design, fitted.aliased, gram)
    return replace(fitted, empty_cells=empty_cells, redundancies=redundancies)


def fitted_from(
    dataset: Dataset,
    spec: Spec,
    recipe: Recipe,
    problem: FitSpec,
    fit: Fit,
    curve: Curve | None,
    said: list[notes.Note],
) -> Fitted:
    rows, family = problem.rows, problem.family
    shares = rows.weighted(np.full(len(rows.y), 1 / rows.total_weight))
    return Fitted(
        formula=dataset.formula.text,
        spec=replace(spec, weight_type=dataset.weight_type),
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


def _null_loss(dataset: Dataset, rows: Rows, family: Logits) -> float:
    """Of the maximum-likelihood fit of intercepts alone, with any offset."""
    if family.symmetric:
        family = Logits.against(dataset.outcome.baseline, family.n_classes)
    if dataset.offset is None:
        return null_loss(family, rows.class_weights(family.n_classes), intercept=True)
    ones = fitting.design_for(np.empty((len(rows.y), 0)), intercept=True)
    bare = replace(rows, design=ones, offset=dataset.offset[None])
    return fitting.run(FitSpec(bare, family, method="ml")).loss


def reattach(fitted: Fitted, table: Table) -> Trained:
    """Give a loaded record its rows again, after checking that they are the same rows."""
    formula = read_formula(fitted.formula, table, fitted.spec)
    dataset = read_dataset(formula, table, fitted.spec)
    names = [factor.name for factor in fitted.encoding.factors]
    if changed := [call.name for call in formula.calls if call.name not in names]:
        raise DataError(
            f"With these data the formula has {listing(changed)}, which the model lacks. Give the "
            "very table that it was fitted to, or fit again."
        )
    same = dataset.outcome.classes == fitted.outcome.classes
    if same and list(dataset.kinds.items()) == [(v.name, v.kind) for v in fitted.variables]:
        dataset = replace(dataset, outcome=fitted.outcome)
        rows = rows_of(dataset, fitted.recipe, fitted.family)
        loss = rows.total_weight * mean_log_loss(rows, fitted.family, fitted.coefficients)
        if np.isclose(loss, -fitted.training_log_score, rtol=SAME_ROWS):
            return Trained(fitted, dataset, rows)
    raise DataError("These are not the data that the model was fitted to. Give that very table.")
