"""Everything that is learned about the predictors before any coefficient is."""

from dataclasses import dataclass, replace

from oddsmith.pipeline.dataset import Dataset
from oddsmith.tables.encoding import Encoding, learn_encoding
from oddsmith.tables.expressions import Frame
from oddsmith.tables.variables import (
    NUMERIC_KINDS,
    Variable,
    filled,
    learn_variable,
    missing_indicator,
)


@dataclass(frozen=True, slots=True, eq=False)
class Recipe:
    variables: tuple[Variable, ...]
    encoding: Encoding
    impute: bool

    def prepare(self, frame: Frame) -> Frame:
        """Make a frame, as it was read, ready to encode."""
        return filled(frame, self.variables) if self.impute else frame


def learn_recipe(dataset: Dataset, *, impute: bool) -> Recipe:
    formula, frame, weights = dataset.formula, dataset.frame, dataset.weights
    variables = tuple(
        replace(
            learn_variable(name, kind, frame.columns[name], weights, exact=impute),
            spelling=dataset.spellings[name],
        )
        for name, kind in dataset.kinds.items()
    )
    frame = filled(frame, variables) if impute else frame
    marked = [name for name in frame.imputed if dataset.kinds[name] in NUMERIC_KINDS]
    terms = [*formula.terms, *((missing_indicator(name),) for name in marked)]
    return Recipe(variables, learn_encoding(terms, formula.intercept, frame, weights), impute)
