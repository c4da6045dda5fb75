"""The words of each note, by its tag: a template of its values, or a function of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from oddsmith.errors import counted, listing
from oddsmith.runtime.notes import Note
from oddsmith.training import separation
from oddsmith.training.dropped import Dropped

MOST_NAMED = 12  # columns in one note
NEARLY_ALL = 0.95  # a share of rows


def _dropped(
    gaps: dict[str, Any],
    n_used: int,
    imputable: list[str],
    contrast: tuple[str, str, float, float] | None = None,
    gone: Sequence[str] = (),
) -> str:
    dropped = Dropped(**gaps)
    sentences = [dropped.described(n_used)]
    if contrast:
        template = "{} is {!r} in {:.1%} of them, against {:.1%} of the rows used."
        sentences.append(template.format(*contrast))
    if gone:
        sentences.append(f"No row of the class {listing(gone)} is left.")
    return " ".join([*sentences, dropped.way_out(imputable)])


def _after_dropping(dropped: dict[str, Any] | None) -> str:
    """`dropped` is None if few rows were, and empty if another note describes them."""
    if dropped is None:
        return ""
    cause = " That may follow from the missing values."
    return f"{cause} {_dropped(**dropped)}" if dropped else cause


def _separated(causes: list[separation.Cause], dropped: dict[str, Any] | None) -> str:
    text = " ".join(separation.described(**cause) for cause in causes)
    which = "" if causes[0]["of_class"] is None else " for those classes"
    return f"{text} Firth's method was used{which}.{_after_dropping(dropped)}"


def _gaps(counts: list[tuple[str, int]]) -> str:
    named = ", ".join(f"{name!r} ({count:,})" for name, count in counts[:MOST_NAMED])
    return f"{named} and {len(counts) - MOST_NAMED:,} more" if counts[MOST_NAMED:] else named


def _multiple(counts: list[tuple[str, int]], n_rows: int, count: int) -> str:
    return (
        f"{counted(n_rows, 'row')} had missing values, in {_gaps(counts)}. They were imputed "
        f"{count} times from the model's other variables and the outcome, which assumes that they "
        "are missing at random given those. In a new row, a missing number gets the median and a "
        "missing level the average effect."
    )


def _imputed(counts: list[tuple[str, int]]) -> str:
    return (
        f"Imputed missing values in {_gaps(counts)}. A number got its median and an indicator, and a "
        "category a level of its own. That is for prediction: the odds ratios can be biased, and "
        "their intervals too narrow. For those, use missing='multiple'."
    )


def _from_a_sample(n_rows: int, splines: list[str], imputed: bool) -> str:
    parts = [f"the knots of {name}" for name in splines]
    if imputed:
        parts.append("the imputed medians, and the average effect for an unseen level")
    return f"Approximate, from a sample of {n_rows:,} rows: {'; '.join(parts)}."


WORDING: dict[str, str | Callable[..., str]] = {
    "text": "{text}",
    # Of a fit
    "dropped": _dropped,
    "commoner event": "These are the odds of {event!r}, the commoner class. For the other, give "
    "event={other!r}.",
    "sampling weights": "The weights are taken as sampling weights: each row is one observation, "
    "and their scale does not matter. If they count observations, give weight_type='frequency'.",
    "imputed": _imputed,
    "multiple": _multiple,
    "nothing to impute": "No predictor has a missing value in these rows, so nothing was imputed.",
    "pooled": "Fits to {count} imputed tables were pooled. A new row with a missing value is scored "
    "as by each of them: by default, not at all.",
    "lone units": lambda count: (
        f"{count:,} of the strata had only one sampling unit. Such a unit is measured from the mean "
        "of all, which errs towards wider intervals."
    ),
    "separated in a survey": "The residuals say nothing of the separated terms, so their intervals "
    "come from the model and are rough. The other intervals are the design's.",
    "few clusters": "With only {count} clusters, robust intervals tend to be too narrow.",
    "one level": "{label!r} is {level!r} in every row used.",
    "identifier": "{label!r} has about one row to a level, as an identifier does. The model and "
    "its report hold every level's name, so leave it out if they are people's.",
    "aliased": lambda names: (
        "Left out as constant, or as redundant given earlier columns: "
        f"{listing(names, MOST_NAMED)}."
    ),
    "uninformative sets": lambda outcome, n_sets, n_rows: (
        f"Left out {counted(n_sets, 'set')} ({counted(n_rows, 'row')}) in which {outcome} does not "
        "vary. Such a set says nothing about the odds ratios."
    ),
    "constant within sets": lambda names: (
        f"Left out as constant within every set: {listing(names, MOST_NAMED)}. The matching holds "
        "them equal, so they have no odds ratio, though their interactions can."
    ),
    "zero variance": "The variance of {group!r} is estimated as zero: its groups differ no more "
    "than chance would make them. The rest is the fit without that random effect.",
    "singular variance": "The random effects of {group!r} have a variance of zero or are perfectly "
    "correlated. The fit is valid, but the data would support a simpler one, with fewer slopes.",
    "few groups": "With only {count} levels of {group!r}, its variance tends to be too small, and "
    "the intervals of what differs between them too narrow.",
    "small groups": "The groups of {group!r} are small. Laplace's approximation then tends to "
    "understate the variance, and to shrink the odds ratios.",
    "seems ordered": "The classes of {outcome!r} were fitted as unordered. If they run from low to "
    "high, multiclass='ordinal' gives one odds ratio for each column.",
    "separated": _separated,
    "too wide": lambda reason, dropped: (
        f"{reason}, so ridge was used in place of maximum likelihood.{_after_dropping(dropped)}"
    ),
    "not converged": "The fit stopped short of the optimum, so its numbers may be wrong. Look for "
    "extreme values, or simplify it.",
    "cv": "alpha = {best:.3g} was chosen by {folds}-fold cross-validation of the log loss. The "
    "strongest penalty within one standard error is {strongest:.3g} (alpha='cv1se').",
    "cv1se": "alpha = {strongest:.3g} was taken: the strongest penalty within one standard error "
    "of the best in {folds}-fold cross-validation of the log loss (alpha='cv' gives {best:.3g}).",
    "from a sample": _from_a_sample,
    # Of an evaluation: how it was made
    "test": lambda n: f"on test data ({counted(n, 'row')})",
    "in-sample": lambda n: f"in-sample ({counted(n, 'row')}), and so optimistic",
    "out-of-fold": "out-of-fold, by {folds}-fold {how} cross-validation",
    "optimism-corrected": "optimism-corrected, by {count:,} bootstrap refits",
    # and what to know of it
    "no weights": "There is no column {name!r}, so these rows are not weighted.",
    "no groups": "There is no column {name!r}, so the intervals take these rows for independent.",
    "own rows": lambda weighted: (
        "These are the rows that the model was fitted to, so it was "
        f"cross-validated{' under its own weights' if weighted else ''}."
    ),
    "overlap": lambda share: (
        f"{'These rows' if share > NEARLY_ALL else f'About {share:.0%} of these rows'} "
        "are among those that the model was fitted to, so they are no test of it. Give rows that were "
        "held out."
    ),
    "light ridge": lambda count: (
        f"The rows of {counted(count, 'refit')} were separated, and got a light ridge penalty."
    ),
    "fold thresholds": "Each fold was cut at a threshold chosen on the other folds' rows.",
    "class in one fold": "A class that lies wholly in one fold cannot be held out, and is not scored.",
    "binned": "AUC, average precision, calibration and curves come from log-odds in bins of "
    "{step}, so they are approximate. The other figures are exact.",
}


def worded(note: Note) -> str:
    try:
        wording = WORDING[note.tag]
        return (wording.format if isinstance(wording, str) else wording)(**note.values)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return f"{note.tag}: {note.values}"  # from a file that another release wrote


def all_worded(notes: Sequence[Note]) -> list[str]:
    """Alone, as a warning, a note describes the dropped rows behind it. Together, only one does."""
    if any(note.tag == "dropped" for note in notes):
        notes = [
            replace(note, values={**note.values, "dropped": {}})
            if note.values.get("dropped")
            else note
            for note in notes
        ]
    return list(map(worded, notes))
