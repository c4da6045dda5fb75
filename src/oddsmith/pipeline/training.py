"""Learn the encoding, fit, and record the result."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith import fitting
from oddsmith.design import Design
from oddsmith.errors import DataError, SeparationError
from oddsmith.families import Family
from oddsmith.fitting import Fit, FitSpec, TooWideError
from oddsmith.likelihood import Rows
from oddsmith.likelihood.plain import null_loss
from oddsmith.pipeline import notes
from oddsmith.pipeline.dataset import Dataset
from oddsmith.pipeline.options import Options
from oddsmith.pipeline.record import Record
from oddsmith.solvers.base import NotFiniteError
from oddsmith.tables.encoding import Encoding, learn_encoding
from oddsmith.tables.expressions import Frame
from oddsmith.tables.variables import learn_variable


@dataclass(frozen=True, slots=True, eq=False)
class Trained:
    """A record with the rows behind it."""

    record: Record
    dataset: Dataset
    rows: Rows
    warnings: tuple[notes.Note, ...] = ()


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


def rows_of(dataset: Dataset, encoding: Encoding, family: Family) -> Rows:
    offset = offsets(dataset.offset, family, dataset.outcome.baseline)
    return Rows(design_of(encoding, dataset.frame), dataset.y, dataset.weights, offset)


def train(dataset: Dataset, options: Options) -> Trained:
    formula, outcome = dataset.formula, dataset.outcome
    encoding = learn_encoding(formula.terms, formula.intercept, dataset.frame, dataset.weights)
    family = fitting.family_for(
        len(outcome.classes),
        outcome.baseline,
        one_vs_rest=options.multiclass == "ovr",
        penalised=bool(options.alpha),
    )
    rows = rows_of(dataset, encoding, family)
    spec = FitSpec(
        rows, family, float(options.alpha), options.l1_ratio, options.standardize, options.method
    )
    try:
        fit = fitting.run(spec)
    except TooWideError as error:
        raise DataError(f"{error}. Fit with a penalty, as in alpha=0.01.") from None
    except NotFiniteError:
        raise DataError(notes.overflow(encoding, rows)) from None
    if fit.separated and options.method == "ml":
        raise SeparationError(
            f"{notes.separation(fit, dataset, encoding, family)} Merge levels or drop the term, "
            "or fit with method='firth'."
        )
    said = notes.of_fit(fit, dataset, encoding, family)
    record = _record(dataset, options, encoding, family, rows, fit, said)
    return Trained(record, dataset, rows, tuple(note for note in said if note.warning))


def _record(
    dataset: Dataset,
    options: Options,
    encoding: Encoding,
    family: Family,
    rows: Rows,
    fit: Fit,
    said: list[notes.Note],
) -> Record:
    return Record(
        formula=dataset.formula.text,
        options=options,
        outcome=dataset.outcome,
        variables=tuple(
            learn_variable(name, kind, dataset.frame, dataset.weights)
            for name, kind in dataset.kinds.items()
        ),
        encoding=encoding,
        family=family,
        coefficients=fit.coef,
        covariance_root=fit.root,
        method=fit.method,
        alpha=fit.alpha,
        converged=fit.converged,
        aliased=fit.aliased,
        separated=bool(fit.separated),
        infinite=tuple(sorted({j for found in fit.separated for j in found.columns})),
        n_rows=len(rows.y),
        class_totals=rows.class_weights(family.n_classes),
        dropped=dataset.dropped,
        log_likelihood=-fit.loss,
        null_log_likelihood=-_null_loss(dataset, rows, family),
        history=fit.history,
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
