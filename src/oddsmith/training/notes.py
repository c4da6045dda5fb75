"""What a reader should know about a fit, in the user's own terms."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import Fit
from oddsmith.engine.fitting.spec import Separated
from oddsmith.engine.fitting.storage import out_of_range
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.selection.tuning import Curve
from oddsmith.errors import ConvergenceWarning, OddsmithWarning, SeparationWarning, counted, listing
from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.factors import Category, labels_of
from oddsmith.training.dataset import Dataset


@dataclass(frozen=True, slots=True)
class Note:
    text: str
    warning: type[OddsmithWarning] | None = None


def of_fit(
    fit: Fit,
    dataset: Dataset,
    encoding: Encoding,
    family: Logits,
    totals: Array,
    n_clusters: int,
    n_rows: int = 0,
) -> list[Note]:
    """`totals` are the weights of the classes. `n_rows` is for a `dataset` that is a sample."""
    notes = [Note(text) for text in dataset.notes]
    if dataset.dropped.rows:
        notes.append(_dropped(dataset, totals, n_rows or dataset.n_rows))
    outcome = dataset.outcome
    if dataset.formula.chosen and outcome.event_by_alphabet and totals.argmax() == outcome.event:
        event, other = outcome.classes[1 - outcome.baseline], outcome.classes[outcome.baseline]
        text = f"These are the odds of {event!r}, the commoner class. For the other, give event={other!r}."
        notes.append(Note(text))
    if dataset.sampling:
        notes.append(
            Note(
                "The weights are taken as sampling weights: each row is one observation, and their "
                "scale does not matter. If they count observations, give weight_type='frequency'."
            )
        )
    if gaps := [f"{name!r} ({int(mask.sum()):,})" for name, mask in dataset.frame.imputed.items()]:
        named = ", ".join(gaps[:12]) + (f" and {len(gaps) - 12:,} more" if gaps[12:] else "")
        notes.append(
            Note(
                f"Imputed missing values in {named}. A number got its median and an "
                "indicator, and a category a level of its own. That is for prediction: the odds "
                "ratios can be biased, and their intervals too narrow."
            )
        )
    if 0 < n_clusters < 30:
        notes.append(
            Note(f"With only {n_clusters} clusters, robust intervals tend to be too narrow.")
        )
    for factor in encoding.factors:
        if isinstance(factor, Category) and len(factor.levels) == 1:
            notes.append(Note(f"{factor.label!r} is {factor.levels[0]!r} in every row used."))
        if isinstance(factor, Category) and len(factor.levels) > max(20, dataset.counts.sum() / 2):
            text = (
                f"{factor.label!r} has about one row to a level, as an identifier does. The model "
                "and its report hold every level's name, so leave it out if they are people's."
            )
            notes.append(Note(text, OddsmithWarning))
    if fit.aliased:
        names = listing([encoding.names[j] for j in fit.aliased], 12)
        notes.append(Note(f"Left out as constant, or as redundant given earlier columns: {names}."))
    if fit.shortfall:
        return [*notes, Note(fit.shortfall, None if fit.converged else ConvergenceWarning)]
    if fit.separated:
        which = " for those classes" if family.one_vs_rest else ""
        text = f"{separation(fit, dataset, encoding, family)} Firth's method was used{which}."
        notes.append(Note(text + _after_dropping(dataset), SeparationWarning))
    if not fit.converged:
        text = "The fit stopped short of the optimum, so its numbers may be wrong."
        notes.append(Note(f"{text} Look for extreme values, or simplify it.", ConvergenceWarning))
    return notes


def too_wide(reason: str, dataset: Dataset) -> Note:
    text = f"{reason}, so ridge was used in place of maximum likelihood."
    return Note(text + _after_dropping(dataset), SeparationWarning)


def tuned(curve: Curve, alpha: float, *, cautious: bool) -> Note:
    best, strongest = curve.alphas[[curve.best, curve.one_standard_error]]
    how = f"{curve.n_folds}-fold cross-validation of the log loss"
    if cautious:
        return Note(
            f"alpha = {alpha:.3g} was taken: the strongest penalty within one standard error of "
            f"the best in {how} (alpha='cv' gives {best:.3g})."
        )
    return Note(
        f"alpha = {alpha:.3g} was chosen by {how}. The strongest penalty within one standard "
        f"error is {strongest:.3g} (alpha='cv1se')."
    )


def _after_dropping(dataset: Dataset) -> str:
    cause = dataset.why_few_rows
    return f" That may follow from the missing values. {cause}" if cause else ""


def _dropped(dataset: Dataset, totals: Array, n_rows: int) -> Note:
    dropped, outcome = dataset.dropped, dataset.outcome
    said = [dropped.described(n_rows)]
    if dropped.shares:
        used = totals / totals.sum()
        c = outcome.event
        if c is None:
            c = int(np.argmax(np.abs(used - dropped.shares)))
        said.append(
            f"{outcome.name} is {outcome.classes[c]!r} in {dropped.shares[c]:.1%} of them, "
            f"against {used[c]:.1%} of the rows used."
        )
    gone = [name for name, weight in dataset.lost.items() if weight and name not in outcome.classes]
    if gone:
        said.append(f"No row of the class {listing(gone)} is left.")
    said.append(dropped.way_out(dataset.kinds))
    serious = gone or dropped.rows > n_rows
    return Note(" ".join(said), OddsmithWarning if serious else None)


def separation(fit: Fit, dataset: Dataset, encoding: Encoding, family: Logits) -> str:
    return " ".join(_separated(found, dataset, encoding, family) for found in fit.separated[:5])


def _separated(found: Separated, dataset: Dataset, encoding: Encoding, family: Logits) -> str:
    outcome = dataset.outcome
    what = "The data are"
    if found.logit is not None:
        what = f"Class {outcome.classes[family.modelled[found.logit]]!r} is"
    terms = listing([encoding.names[j] for j in found.columns], 8)
    weights = dataset.counts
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
        counts = np.bincount(cells, dataset.counts, len(labels.levels) * n_classes)
        for level, row in zip(labels.levels, counts.reshape(-1, n_classes), strict=True):
            if row.any() and not row.all():
                absent = outcome.classes[int(np.argmin(row))]
                where = f"{factor.label} is {level!r}"
                if factor.expr.boolean:
                    where = factor.label if level == "True" else f"not ({factor.label})"
                said.append(
                    f"{outcome.name} is never {absent!r} in the {counted(row.sum(), 'row')} "
                    f"where {where}"
                )
    return "; ".join(said[:4]) + (f"; and so on for {len(said) - 4} more" if len(said) > 4 else "")


def overflow(encoding: Encoding, rows: Rows) -> str:
    names = [encoding.names[j] for j in np.flatnonzero(out_of_range(rows.design))]
    what = listing(names) if names else "The weights or the offset"
    return f"{what}: the values are too large or too small to compute with. Change their unit."
