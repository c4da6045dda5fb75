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


def learn_recipe(dataset: Dataset, kind: Kind, *, impute: bool) -> Recipe:
    formula, frame, weights = dataset.formula, dataset.frame, dataset.weights
    variables = tuple(
        replace(
            learn_variable(name, kind, frame.columns[name], weights, exact=impute),
            spelling=dataset.spellings[name],
            percentage=name in dataset.percentages,
            missing_share=float(is_missing(frame.columns[name]).mean()) if impute else None,
        )
        for name, kind in dataset.kinds.items()
    )
    frame = filled(frame, variables) if impute else frame
    marked = [name for name in frame.imputed if dataset.kinds[name] in NUMERIC_KINDS]
    terms = [*formula.terms, *((missing_indicator(name),) for name in marked)]
    intercept = formula.intercept or kind.intercept != "shown"
    encoding = learn_encoding(terms, intercept, frame, weights, dataset.y)
    if kind.intercept == "absent":
        encoding = replace(encoding, intercept=False)
    return Recipe(variables, encoding, impute)
