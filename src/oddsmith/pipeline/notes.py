"""What a reader should know about a fit, in the user's own terms."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.errors import (
    ConvergenceWarning,
    OddsmithWarning,
    SeparationWarning,
    counted,
    listing,
)
from oddsmith.families import Family
from oddsmith.fitting import Fit
from oddsmith.fitting.spec import Separated
from oddsmith.fitting.storage import out_of_range
from oddsmith.likelihood import Rows
from oddsmith.pipeline.dataset import Dataset
from oddsmith.selection.tuning import Curve
from oddsmith.tables.encoding import Encoding
from oddsmith.tables.factors import Category, labels_of


@dataclass(frozen=True, slots=True)
class Note:
    text: str
    warning: type[OddsmithWarning] | None = None


def of_fit(
    fit: Fit, dataset: Dataset, encoding: Encoding, family: Family, totals: Array, n_clusters: int
) -> list[Note]:
    """`totals` are the weights of the classes."""
    notes = [Note(text) for text in dataset.notes]
    if dataset.dropped.rows:
        notes.append(Note(_dropped(dataset, totals)))
    if gaps := [f"{name} ({int(mask.sum()):,})" for name, mask in dataset.frame.imputed.items()]:
        how = "A number got its median and an indicator, and a category a level of its own."
        notes.append(Note(f"Imputed missing values in {listing(gaps)}. {how}"))
    if 0 < n_clusters < 30:
        notes.append(
            Note(f"With only {n_clusters} clusters, robust intervals tend to be too narrow.")
        )
    for factor in encoding.factors:
        if isinstance(factor, Category) and len(factor.levels) == 1:
            notes.append(Note(f"{factor.label!r} is {factor.levels[0]!r} in every row used."))
    if fit.aliased:
        names = listing([encoding.names[j] for j in fit.aliased], 12)
        notes.append(Note(f"Left out as constant, or as redundant given earlier columns: {names}."))
    if fit.shortfall:
        return [*notes, Note(fit.shortfall, None if fit.converged else ConvergenceWarning)]
    if fit.separated:
        which = " for those classes" if family.one_vs_rest else ""
        text = f"{separation(fit, dataset, encoding, family)} Firth's method was used{which}."
        notes.append(Note(text, SeparationWarning))
    if not fit.converged:
        text = "The fit stopped short of the optimum, so its numbers may be wrong."
        notes.append(Note(f"{text} Look for extreme values, or simplify it.", ConvergenceWarning))
    return notes


def too_wide(reason: Exception) -> Note:
    return Note(f"{reason}, so ridge was used in place of maximum likelihood.", SeparationWarning)


def tuned(curve: Curve, alpha: float) -> Note:
    best, cautious = curve.alphas[[curve.best, curve.one_standard_error]]
    other = f"within one standard error is {cautious:.3g} (alpha='cv1se')"
    if alpha != best:
        other = f"within one standard error of the best, {best:.3g}, was taken"
    return Note(
        f"alpha = {alpha:.3g} was chosen by {curve.n_folds}-fold cross-validation of the log "
        f"loss. The strongest penalty {other}."
    )


def _dropped(dataset: Dataset, totals: Array) -> str:
    dropped, outcome = dataset.dropped, dataset.outcome
    text = (
        f"Dropped {counted(dropped.rows, 'row')} with missing values in {listing(dropped.columns)}."
    )
    if not dropped.shares:
        return text
    used = totals / totals.sum()
    c = int(np.argmax(np.abs(used - dropped.shares))) if outcome.event is None else outcome.event
    return (
        f"{text} {outcome.name} is {outcome.classes[c]!r} in {dropped.shares[c]:.1%} of them, "
        f"against {used[c]:.1%} of the rows used."
    )


def separation(fit: Fit, dataset: Dataset, encoding: Encoding, family: Family) -> str:
    return " ".join(_separated(found, dataset, encoding, family) for found in fit.separated[:5])


def _separated(found: Separated, dataset: Dataset, encoding: Encoding, family: Family) -> str:
    outcome = dataset.outcome
    what = "The data are"
    if found.logit is not None:
        what = f"Class {outcome.classes[family.modelled[found.logit]]!r} is"
    terms = listing([encoding.names[j] for j in found.columns], 8)
    weights = np.ones(len(dataset.y)) if dataset.weights is None else dataset.weights
    rows = counted(weights[found.rows].sum(), "row")
    if found.complete:
        cause = (
            f"{what} completely separated: the predictors give the outcome of all {rows} exactly."
        )
    else:
        cause = _empty_cells(found, dataset, encoding) or (
            f"the predictors rule out a class with certainty in {rows} of {weights.sum():,.10g}"
        )
        cause = f"{what} separated: {cause}."
    return f"{cause} Maximum likelihood has no finite estimate for {terms}."


def _empty_cells(found: Separated, dataset: Dataset, encoding: Encoding) -> str:
    """The levels, or values of a two-valued column, in which some class never occurs."""
    outcome, said = dataset.outcome, []
    n_classes = len(outcome.classes)
    for term, columns in encoding.terms.items():
        if len(term) > 1 or not np.isin(columns, found.columns).any():
            continue
        factor = encoding.factors[term[0]]
        labels = labels_of(factor.expr, dataset.frame)
        if len(labels.levels) > 2 and not isinstance(factor, Category):
            continue
        cells = labels.codes.astype(np.intp) * n_classes + dataset.y
        counts = np.bincount(cells, dataset.weights, len(labels.levels) * n_classes)
        for level, row in zip(labels.levels, counts.reshape(-1, n_classes), strict=True):
            if row.any() and not row.all():
                absent = outcome.classes[int(np.argmin(row))]
                said.append(
                    f"{outcome.name} is never {absent!r} in the {counted(row.sum(), 'row')} "
                    f"where {factor.label} is {level!r}"
                )
    return "; ".join(said[:4]) + (f"; and so on for {len(said) - 4} more" if len(said) > 4 else "")


def overflow(encoding: Encoding, rows: Rows) -> str:
    names = [encoding.names[j] for j in np.flatnonzero(out_of_range(rows.design))]
    what = listing(names) if names else "The weights or the offset"
    return f"{what}: the values are too large or too small to compute with. Change their unit."
