"""Everything that is learned about the predictors before any coefficient is."""

from dataclasses import dataclass, replace

from oddsmith.data.values import is_missing
from oddsmith.kinds import Kind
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
        return filled(frame, self.variables) if self.impute else frame


def learn_recipe(
    dataset: Dataset, kind: Kind, *, impute: bool, variables: tuple[Variable, ...] | None = None
) -> Recipe:
    """`variables` that are given serve unless gaps are imputed, since only then do they enter a score."""
    formula, frame, weights = dataset.formula, dataset.frame, dataset.weights
    if variables is None or impute:
        variables = learn_variables(dataset, impute)
    frame = filled(frame, variables) if impute else frame
    marked = [name for name in frame.imputed if dataset.kinds[name] in NUMERIC_KINDS]
    terms = [
        *formula.terms,
        *((missing_indicator(name, formula.labels.get(name, name)),) for name in marked),
    ]
    intercept = formula.intercept or kind.intercept != "shown"
    encoding = learn_encoding(terms, intercept, frame, weights, dataset.y)
    if kind.intercept == "absent":
        encoding = replace(encoding, intercept=False)
    return Recipe(variables, encoding, impute)


def learn_variables(dataset: Dataset, impute: bool) -> tuple[Variable, ...]:
    columns = dataset.frame.columns
    return tuple(
        replace(
            learn_variable(name, kind, columns[name], dataset.weights, exact=impute),
            label=dataset.formula.labels.get(name, ""),
            spelling=dataset.spellings[name],
            percentage=name in dataset.percentages,
            missing_share=float(is_missing(columns[name]).mean()) if impute else None,
        )
        for name, kind in dataset.kinds.items()
    )
