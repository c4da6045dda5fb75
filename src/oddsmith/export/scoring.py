"""`predict`, written as a graph."""

import itertools
from collections import defaultdict
from functools import cache, reduce

import numpy as np

from oddsmith.errors import NotValidError
from oddsmith.runtime.arrays import Array
from oddsmith.terms import graph
from oddsmith.terms.encoding import Block, Encoding
from oddsmith.terms.graph import Node, apply, case, node, total
from oddsmith.terms.inputs import Inputs
from oddsmith.training.fitted import Fitted

MAX_TABLE = 200_000  # entries that one term looks up


class _Products:
    """Coefficients times a model's columns."""

    def __init__(self, encoding: Encoding, inputs: Inputs) -> None:
        self.encoding = encoding
        self.columns = cache(lambda part: encoding.factors[part.factor].graph(inputs, part.reduced))

    def _block(self, block: Block, coef: Array) -> Node:
        """For each product of its numeric columns, a coefficient that its categories look up."""
        encoding = self.encoding
        table = coef.reshape([encoding.width(part) for part in block.parts], order="F")
        code, stride, numeric = None, 1, {}
        for axis, columns in enumerate(map(self.columns, block.parts)):
            if isinstance(columns, list):
                numeric[axis] = columns
                continue
            table = np.moveaxis(table, axis, 0)
            others = table.shape[1:]
            mixed = columns.mixes @ table.reshape(len(table), int(np.prod(others)))
            table = np.moveaxis(mixed.reshape(len(mixed), *others), 0, axis)
            code = columns.code if code is None else code + columns.code * stride
            stride *= len(mixed)
        if table.size > MAX_TABLE:
            raise NotValidError(f"{encoding.term_name(block.term)} has too many levels to export.")
        table, terms = np.moveaxis(table, list(numeric), range(len(numeric))), []
        for picks in itertools.product(*(enumerate(columns) for columns in numeric.values())):
            own = table[tuple(i for i, _ in picks)].ravel(order="F").tolist()
            weight = node(own[0]) if code is None else Node("lookup", (code,), tuple(own))
            terms.append(reduce(Node.__mul__, [column for _, column in picks], weight))
        return total(terms)

    def terms(self, coef: Array) -> list[Node]:
        """What adds up to coef'x."""
        blocks = zip(self.encoding.blocks, self.encoding.spans, strict=True)
        constant = node(coef[0] if self.encoding.intercept else 0)
        return [constant, *(self._block(block, coef[span]) for block, span in blocks)]


def build(fitted: Fitted, target: str) -> tuple[list[Node], Node]:
    """Each class's probability, and the number of the predicted class."""
    kind, offset = fitted.kind, fitted.spec.offset
    levels: dict[str, set[str]] = defaultdict(set)
    for category in fitted.encoding.categories.values():
        levels[category.expr.name].update(category.levels)
    inputs = Inputs(fitted.variables, levels, fitted.recipe.impute, target)
    products = _Products(fitted.encoding, inputs)
    sums = [products.terms(coef) for coef in fitted.coefficients]
    if offset and (gets_offset := kind.offsets(np.ones(1))) is not None:
        for terms in itertools.compress(sums, np.resize(gets_offset, len(sums))):
            terms.append(graph.finite(inputs.input(offset, "number")))
    scores = [graph.finite(total(terms)) for terms in sums]
    if fitted.empty_cells is not None and not inputs.impute:
        departure = kind.relative_graph(total(products.terms(fitted.empty_cells)))
        estimable = apply("abs", departure) <= 1
        undefined_if_empty = case((estimable, 0))
        scores = [score + undefined_if_empty for score in scores]
    probabilities = kind.graph(scores, fitted.estimates.extras)
    return probabilities, kind.decision_graph(fitted.rule, probabilities)
