"""Everything that is learned about the predictors before any coefficient is."""

from dataclasses import dataclass, replace

from oddsmith.data.values import is_missing
from oddsmith.errors import FormulaError
from oddsmith.kinds import Kind
from oddsmith.terms.absorbed import absorbed_parts
from oddsmith.terms.encoding import Encoding, learn_encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.symmetric import SymmetricCoding
from oddsmith.terms.variables import (
    NUMERIC_KINDS,
    Variable,
    filled,
    learn_variable,
    missing_indicator,
)
from oddsmith.training.dataset import Dataset


@dataclass(frozen=True, slots=True, eq=False)
class Recipe:
    variables: tuple[Variable, ...]
    encoding: Encoding
    impute: bool
    symmetric: SymmetricCoding | None = None  # if `encoding` has a column for every level

    def prepare(self, frame: Frame) -> Frame:
        """Make a frame, as it was read, ready to encode."""
        return _prepared(frame, self.variables, self.impute)


def _prepared(frame: Frame, variables: tuple[Variable, ...], impute: bool) -> Frame:
    with_gaps = [variable for variable in variables if impute or variable.binned]
    return filled(frame, with_gaps) if with_gaps else frame


def learn_recipe(
    dataset: Dataset, kind: Kind, *, impute: bool, variables: tuple[Variable, ...] | None = None
) -> Recipe:
    """`variables` that are given serve unless gaps are imputed, since only then do they enter a score."""
    formula, frame, weights = dataset.formula, dataset.frame, dataset.weights
    if variables is None or impute:
        variables = learn_variables(dataset, impute)
    dates = frozenset(name for name, own in dataset.kinds.items() if own == "date")
    frame = replace(_prepared(frame, variables, impute), dates=dates)
    ranges = [call for call in formula.calls if call.transform in ("cut", "bins")]
    with_a_bin = {name for call in ranges for name in call.expr.columns()}
    marked: list[str] = []
    for name, gaps in frame.imputed.items():
        repeats = (
            name in dataset.list_lengths and marked and (gaps == frame.imputed[marked[-1]]).all()
        )
        if dataset.kinds[name] in NUMERIC_KINDS and name not in with_a_bin and not repeats:
            marked.append(name)
    event = dataset.outcome.event
    if event is None and any(call.transform == "bins" for call in ranges):
        raise FormulaError("bins() needs an outcome of two classes. For more, use cut().")
    terms = [
        *formula.terms,
        *((missing_indicator(name, formula.labels.get(name, name)),) for name in marked),
    ]
    intercept = formula.intercept or kind.intercept != "shown"
    absorbed = absorbed_parts(terms, frame, dataset.sets)
    encoding = learn_encoding(
        terms, intercept, frame, weights, dataset.y ^ 1 if event == 0 else dataset.y, absorbed
    )
    if kind.intercept == "absent":
        encoding = replace(encoding, intercept=False)
    return Recipe(variables, encoding, impute)


def learn_variables(dataset: Dataset, impute: bool) -> tuple[Variable, ...]:
    columns, binned = dataset.frame.columns, dataset.formula.binned_columns
    return tuple(
        replace(
            learn_variable(
                name, kind, columns[name], dataset.weights, exact=impute or name in binned
            ),
            binned=name in binned,
            list_length=dataset.list_lengths.get(name, 0),
            label=dataset.formula.labels.get(name, ""),
            spelling=dataset.spellings[name],
            percentage=name in dataset.percentages,
            missing_share=float(is_missing(columns[name]).mean()) if impute else None,
        )
        for name, kind in dataset.kinds.items()
    )
