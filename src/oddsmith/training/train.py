"""From a dataset to a Fitted: learn the columns, fit, find the covariance, and note what matters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from oddsmith.data.table import Table
from oddsmith.engine import fitting
from oddsmith.engine.estimates import Estimates, Layout
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import Fit, FitSpec, TooWideError
from oddsmith.engine.fitting.bounded import at_bounds
from oddsmith.engine.fitting.spec import NothingToFitError, TooLargeError
from oddsmith.engine.fitting.storage import moved
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.mixed.family import RandomEffects
from oddsmith.engine.selection.folds import Fold, make_folds
from oddsmith.engine.selection.tuning import Curve, log_loss_on, tune
from oddsmith.engine.solvers.base import NotFiniteError
from oddsmith.engine.sources import RowSource
from oddsmith.errors import DataError, OptionError, SeparationWarning
from oddsmith.kinds import Kind, Scores
from oddsmith.language import saved
from oddsmith.runtime.arrays import Array
from oddsmith.runtime.devices import Device, device_work
from oddsmith.runtime.notes import Note, note
from oddsmith.terms.expressions import Frame
from oddsmith.terms.symmetric import SymmetricCoding
from oddsmith.terms.variables import Variable
from oddsmith.training import notes, separation
from oddsmith.training.constraints import constrained, needs_baselines
from oddsmith.training.dataset import Dataset
from oddsmith.training.dropped import blamed
from oddsmith.training.estimable import constant_within_sets, estimability_checks
from oddsmith.training.few_groups import with_between_df
from oddsmith.training.fitted import Fitted
from oddsmith.training.origin import IN_MEMORY, Origin, Totals, rows_of
from oddsmith.training.recipe import Recipe, learn_recipe
from oddsmith.training.sets import count_sets
from oddsmith.training.spec import Spec
from oddsmith.training.variance import Covariance

FITS_IN_A_FOLD = 10  # about the work of a path, in fits from nothing
REFIT_STRICTNESS = 0.02  # so within a thousandth of a standard error


@dataclass(frozen=True, slots=True, eq=False)
class Trained:
    """A fit with the rows behind it. Unless source.whole, `dataset` and `rows` are only a sample."""

    fitted: Fitted
    dataset: Dataset
    source: RowSource
    table: Table | None = None  # that the dataset was read from, for its other columns
    # Of a pooled model: each completed dataset, with its own fit. `source` is that of the first.
    completions: tuple[tuple[Fitted, Dataset], ...] = ()
    origin: Origin = IN_MEMORY

    @property
    def rows(self) -> Rows:
        return self.source.sample

    @property
    def frame(self) -> Frame:
        """The columns that `rows` were made from."""
        complete = self.completions[0][1] if self.completions else self.dataset
        return self.fitted.recipe.prepare(complete.frame)

    def each(self) -> Iterator["Trained"]:
        """The fits that were pooled, or else this one."""
        if not self.completions:
            yield self
        for fitted, dataset in self.completions:
            yield Trained(fitted, dataset, IN_MEMORY.source(dataset, fitted.recipe, fitted.kind))


@dataclass(frozen=True, slots=True, eq=False)
class Setup:
    """All that is settled before any coefficient is."""

    kind: Kind
    recipe: Recipe
    source: RowSource
    problem: FitSpec


def set_up(
    dataset: Dataset,
    spec: Spec,
    origin: Origin = IN_MEMORY,
    variables: tuple[Variable, ...] | None = None,
) -> Setup:
    """`variables` are those of a fit to more of the same rows."""
    kind = spec.kind.of(dataset.outcome, spec)
    recipe = origin.refined(
        learn_recipe(dataset, kind, impute=spec.impute, variables=variables), dataset
    )
    if random := dataset.formula.random:
        frame = recipe.prepare(dataset.frame)
        kind = kind.with_groups(
            random, frame, dataset.weights, dataset.y, variables is None, spec.approximation
        )
    unscaled, pieces_of = recipe.encoding.text_columns, None  # scaling would inflate rare words
    if spec.alpha and spec.standardize is None and recipe.encoding.categories:
        if not needs_baselines(recipe.encoding, spec):
            coding = SymmetricCoding(recipe.encoding)
            recipe = replace(recipe, encoding=coding.encoding, symmetric=coding)
            pieces_of = coding.pieces_of()
        unscaled = recipe.encoding.level_columns
    source = origin.source(dataset, recipe, kind)
    problem = FitSpec(
        source.sample,
        kind.family,
        alpha=0.0 if spec.tuned else float(spec.alpha),
        l1_ratio=spec.l1_ratio,
        standardize=spec.standardize is not False,
        method=spec.method,
        unscaled=unscaled,
        pieces_of=pieces_of,
        descent=fitting.descent_for(spec.solver, spec.learning_rate, spec.epochs, spec.batch_size),
    )
    problem = constrained(problem, recipe.encoding, spec, strict=variables is None)
    return Setup(kind, recipe, source, problem)


def train(
    dataset: Dataset, spec: Spec, origin: Origin = IN_MEMORY, like: Fitted | None = None
) -> Trained:
    """A fold or a resample is `like` the fit to all rows. It starts from there, and is only for
    predicting: it has no covariance.
    """
    spec = replace(spec, weight_type=dataset.weight_type)
    if "text" in dataset.kinds.values() and not spec.alpha:
        spec = _with_ridge(spec, "Free text has a column for each word")
    totals = origin.totals(dataset, spec)
    with blamed(dataset.dropped.if_many(totals.n_rows, dataset.kinds)):
        try:
            return _train(dataset, spec, origin, totals, like)
        except (TooWideError, TooLargeError) as error:
            if isinstance(error, TooLargeError) and not dataset.formula.chosen:
                raise
            reason = error.reason
            dropped = notes.dropped_if_many(dataset, totals)
            first = note(
                "too wide",
                SeparationWarning,
                reason=str(reason),
                dropped=dropped,
                message=saved(reason),
            )
            ridge = _with_ridge(spec, reason)
            with blamed(f"{reason}, so it needs a penalty."):
                trained = _train(dataset, ridge, origin, totals, like, first)
            if isinstance(error, TooLargeError):
                return trained
            # A fold or a resample starts again from what was asked for.
            return replace(trained, fitted=replace(trained.fitted, spec=replace(spec, device=None)))


def _with_ridge(spec: Spec, reason: str) -> Spec:
    if spec.method != "auto" or spec.solver != "auto" or spec.cov or spec.cluster:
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


def _for_predicting(setup: Setup, like: Fitted) -> FitSpec:
    problem, encoding = setup.problem, setup.recipe.encoding
    if problem.descent is not None:  # where it ends depends on where it starts
        return problem
    if isinstance(problem.family, RandomEffects) and isinstance(like.family, RandomEffects):
        family = replace(problem.family, approximation=like.family.approximation)
        problem = replace(problem, family=family)
    alike = (
        encoding.widths == like.encoding.widths
        and setup.kind.family.n_logits == like.family.n_logits
    )
    start = like.estimates.by_logit if alike and like.method == "ml" and not problem.alpha else None
    return replace(problem, start=start, precise=False, strictness=REFIT_STRICTNESS)


def _tuned(
    dataset: Dataset,
    spec: Spec,
    problem: FitSpec,
    variables: tuple[Variable, ...],
    move: Callable[[Rows], Rows] = lambda rows: rows,
) -> tuple[Fit, Curve]:
    def prepare(fold: Fold) -> tuple[FitSpec, Rows]:
        part = set_up(dataset.share(fold[0]), spec, variables=variables)
        test = rows_of(dataset.share(fold[1]), part.recipe, part.kind)
        return replace(part.problem, rows=move(part.problem.rows)), move(test)

    folds = make_folds(
        dataset.y, dataset.weights, spec.folds, dataset.groups, sampling=dataset.sampling
    )
    return tune(replace(problem, start=None), folds, prepare, cautious=spec.alpha == "cv1se")


def _on_device(
    dataset: Dataset, spec: Spec, problem: FitSpec, recipe: Recipe, device: Device, *, whole: bool
) -> tuple[Fit, Curve | None]:
    """The host has the rows too, so it takes over where they are separated, and can say which."""
    if not (whole and isinstance(problem.family, Logits) and problem.descent is None):
        raise OptionError(
            "device is for unordered classes and a table in memory, with no sets, random effects "
            "or gradient descent."
        )
    if device.double != device.xp.float64:
        raise OptionError("fit needs float64, which this device lacks. Use the estimators there.")
    move = partial(moved, device=device)
    with device_work():
        there = replace(problem, rows=move(problem.rows))
        if spec.tuned:
            fit, curve = _tuned(dataset, spec, there, recipe.variables, move)
        else:
            fit, curve = fitting.run(there), None
    if fit.separated or fit.method == "firth":
        fit = fitting.run(replace(problem, alpha=fit.alpha))
    return fit, curve


def _solved(
    dataset: Dataset, spec: Spec, setup: Setup, problem: FitSpec
) -> tuple[Fit, Curve | None]:
    source = setup.source
    if (device := Device.named(spec.device)) is not None:
        return _on_device(dataset, spec, problem, setup.recipe, device, whole=source.whole)
    if not spec.tuned:
        return source.fit(problem), None
    if source.whole:
        return _tuned(dataset, spec, problem, setup.recipe.variables)
    from oddsmith.engine.sources.folds import Folds, tune_in_partitions

    folds = Folds(cast(Any, source), spec.folds, sampling=dataset.sampling)
    return tune_in_partitions(folds, problem, cautious=spec.alpha == "cv1se")


def _train(
    dataset: Dataset, spec: Spec, origin: Origin, totals: Totals, like: Fitted | None, *first: Note
) -> Trained:
    if spec.tuned:
        dataset = replace(dataset, n_fits=dataset.n_fits * FITS_IN_A_FOLD * spec.folds)
    setup = set_up(dataset, spec, origin, None if like is None else like.variables)
    problem = setup.problem if like is None else _for_predicting(setup, like)
    kind, recipe, source = setup.kind, setup.recipe, setup.source
    if not recipe.encoding.names:
        raise _nothing_to_fit(kind)
    try:
        fit, curve = _solved(dataset, spec, setup, problem)
    except NotFiniteError as error:
        raise DataError(notes.overflow(recipe.encoding, source.sample)) from error
    except NothingToFitError as error:
        raise _nothing_to_fit(kind) from error
    causes = separation.causes(fit, dataset, recipe, kind, whole=source.whole)
    if causes and fit.method == "ml":
        raise separation.refusal(
            causes, kind, constrained=bool(spec.bounds or spec.penalty_weights)
        )
    covariance = Covariance(None)
    if fit.root is not None and not recipe.encoding.supervised:
        covariance = spec.variance.covariance(fit, kind.family, source, dataset.design)
    if covariance.dispersion is not None:
        spec = replace(spec, overdispersion=True)
        dataset = replace(dataset, overdispersed=True)
    class_totals = class_counts = source.class_totals
    if dataset.sampling:
        class_counts = np.array([totals.observations[name] for name in kind.outcome.classes])
    log_score = -fit.loss
    if source.sample.random is not None:
        kind = kind.with_effects(fit, source.sample.random)
    if kind.family.one_vs_rest or kind.groupings:
        log_score = source.reduce(partial(log_score_of, kind, fit.coef))
    coef, column_means = fit.coef, source.column_means
    bound = [] if problem.bounds is None else np.argwhere(at_bounds(coef, problem.bounds)).tolist()
    held = [(a, recipe.encoding.names[j]) for a, j in bound if j not in fit.aliased]
    if coding := recipe.symmetric:  # restate them against the baselines
        coef, column_means = coding.coefficients(coef), coding.column_means(column_means)
        recipe = Recipe(recipe.variables, coding.usual, recipe.impute)
        source = origin.source(dataset, recipe, kind)
    aliased = fit.aliased
    constant: tuple[int, ...] = ()
    if kind.set_role and (aliased or fit.alpha):
        constant = constant_within_sets(kind.family, source.sample)
        if len(constant) == len(column_means):
            raise _nothing_to_fit(kind)
        aliased = aliased or constant  # a penalty cannot estimate them either
        coef[:, list(constant)] = 0
    layout = Layout(len(coef), len(column_means), kind.extras, aliased)
    if held:
        place = {name: j for j, name in enumerate(recipe.encoding.names)}
        layout = replace(layout, held=tuple(a * len(place) + place[name] for a, name in held))
    empty_cells, redundancies = estimability_checks(
        recipe.encoding, kind.family, source, () if like else fit.aliased
    )
    fitted = Fitted(
        kind=kind,
        variables=recipe.variables,
        encoding=recipe.encoding,
        estimates=Estimates(
            coef.ravel(),
            layout,
            covariance.root,
            covariance.df,
            satterthwaite=covariance.satterthwaite,
        ),
        column_means=column_means,
        mean_offset=totals.offset / totals.weight,
        empty_cells=empty_cells,
        redundancies=redundancies,
        subset=dataset.subset,
        method=fit.method,
        alpha=fit.alpha,
        converged=fit.converged,
        separated=bool(fit.separated),
        infinite=tuple(sorted({j for found in fit.separated for j in found.columns})),
        separating=separation.direction(fit),
        in_partitions=not source.whole,
        n_rows=totals.n_rows,
        n_clusters=covariance.n_clusters,
        dispersion=covariance.dispersion,
        n_sets=_count_sets(dataset),
        class_totals=class_totals,
        class_counts=class_counts,
        log_likelihood=-fit.loss,
        null_log_likelihood=-_null_loss(dataset, recipe, kind.null_kind(), origin, class_totals),
        formula=dataset.formula.text,
        spec=spec if spec.device is None else replace(spec, device=None),
        notes=(),
        dropped=dataset.dropped,
        history=fit.history,
        route=str(fit.route),
        curve=curve,
        training_log_score=log_score,
    )
    if isinstance(kind.family, RandomEffects):
        estimates = with_between_df(fitted.estimates, source.sample, kind.family)
        fitted = replace(fitted, estimates=estimates)
    found = (
        *first,
        *notes.of_fit(fitted, fit, dataset, totals, causes, constant),
        *covariance.notes,
        *origin.notes(dataset, recipe),
    )
    return Trained(replace(fitted, notes=found), dataset, source, origin=origin)


def _nothing_to_fit(kind: Kind) -> DataError:
    why = (
        "No column of the model varies within a set"
        if kind.set_role
        else "Every column of the model is zero"
    )
    return NothingToFitError(f"{why}, so there is nothing to fit.")


def _count_sets(dataset: Dataset) -> float:
    if dataset.sets is None:
        return 0
    return count_sets(dataset.sets, None if dataset.sampling else dataset.weights)


def log_score_of(kind: Kind, coef: Array, rows: Rows) -> float:
    """With the groups' own effects, as the rows would be predicted."""
    if rows.random is not None:
        levels = zip(kind.groupings, rows.random.codes.T, strict=True)
        effects = np.hstack([own.effects[codes] for own, codes in levels])
        known = (effects * rows.random.columns).sum(axis=1)[None]
        rows = replace(rows, offset=known if rows.offset is None else known + rows.offset)
        kind, coef = kind.null_kind(), coef[:, : rows.design.n_columns]
    return -rows.total_weight * log_loss_on(rows, kind.family)(coef)


def _null_loss(
    dataset: Dataset, recipe: Recipe, kind: Kind, origin: Origin, class_totals: Array
) -> float:
    """Of the maximum-likelihood fit of intercepts alone, with any offset."""
    if kind.intercept == "absent":
        offset = np.zeros(len(dataset.y)) if dataset.offset is None else dataset.offset
        _, losses = kind.judged(Scores(offset[None], np.empty(0), dataset.frame.roles), dataset.y)
        return float(losses.sum() if dataset.weights is None else losses @ dataset.weights)
    if dataset.offset is None:
        return kind.family.null_loss(class_totals, intercept=True)
    bare = replace(recipe, encoding=replace(recipe.encoding, intercept=True, blocks=()))
    source = origin.source(dataset, bare, kind)
    return source.fit(FitSpec(source.sample, kind.family, method="ml")).loss
