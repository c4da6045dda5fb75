"""`predict`, written as a graph."""

import itertools
from collections import defaultdict
from functools import cache, reduce

import numpy as np

from oddsmith.errors import NotValidError
from oddsmith.runtime.arrays import Array
from oddsmith.terms import graph
from oddsmith.terms.encoding import Block, Encoding
from oddsmith.terms.expressions import Expr
from oddsmith.terms.graph import Node, apply, case, node, total
from oddsmith.terms.grouping import Grouping
from oddsmith.terms.inputs import Inputs
from oddsmith.terms.variables import Variable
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


def _of_group(grouping: Grouping, root: Array, inputs: Inputs) -> tuple[Node, Node]:
    """What a known level adds to the score, and the variance of what a new one does."""
    if grouping.effects.size > MAX_TABLE:
        raise NotValidError(f"{grouping.name} has too many levels to export.")
    count, keys = len(grouping.keys), grouping.keys.astype(np.int64)
    digits = [
        inputs.place(Expr("column", name=name), labels)
        for name, labels in zip(grouping.columns, grouping.labels, strict=True)
    ]
    level = digits[0]
    if len(digits) > 1:
        sizes = list(map(len, grouping.labels))
        for digit, size in zip(digits[1:], sizes[1:], strict=True):
            level = case((digit < size, level * size + digit))
        level = Node("find", (level,), ({float(key): i for i, key in enumerate(keys)}, count))
    products = _Products(grouping.encoding, inputs)
    values = [total(products.terms(column)) for column in grouping.basis.T]
    known = [
        value * Node("lookup", (level,), (*effects.tolist(), 0.0, 0.0))
        for value, effects in zip(values, grouping.effects.T, strict=True)
    ]
    loadings = [total([v * u for v, u in zip(values, own, strict=True)]) for own in root.T]
    variance = total([loading * loading for loading in loadings])
    return total(known), case((level < count, 0), otherwise=variance)


def build(fitted: Fitted, target: str) -> tuple[list[Node], Node]:
    """Each class's probability, and the number of the predicted class."""
    kind, offset = fitted.kind, fitted.spec.offset
    levels: dict[str, set[str]] = defaultdict(set)
    for category in fitted.encoding.categories.values():
        levels[category.expr.name].update(category.levels)
    variables = {variable.name: variable for variable in fitted.variables}
    for grouping in kind.groupings:
        for category in grouping.encoding.categories.values():
            levels[category.expr.name].update(category.levels)
        for name, labels in zip(grouping.columns, grouping.labels, strict=True):
            levels[name].update(labels)
            variables.setdefault(name, Variable(name, "category", labels[0]))
    inputs = Inputs(variables.values(), levels, fitted.recipe.impute, target)
    products = _Products(fitted.encoding, inputs)
    sums = [products.terms(coef) for coef in fitted.coefficients]
    if offset and (gets_offset := kind.offsets(np.ones(1))) is not None:
        for terms in itertools.compress(sums, np.resize(gets_offset, len(sums))):
            terms.append(graph.finite(inputs.input(offset, "number")))
    variances = []
    for grouping, root in zip(kind.groupings, kind.roots(fitted.estimates.extras), strict=True):
        known, variance = _of_group(grouping, root, inputs)
        sums[0].append(known)
        variances.append(variance)
    scores = [graph.finite(total(terms)) for terms in sums]
    if fitted.empty_cells is not None and not inputs.impute:
        departure = kind.relative_graph(total(products.terms(fitted.empty_cells)))
        estimable = apply("abs", departure) <= 1
        undefined_if_empty = case((estimable, 0))
        scores = [score + undefined_if_empty for score in scores]
    scores += [total(variances)] if variances else []
    probabilities = kind.graph(scores, fitted.estimates.extras)
    return probabilities, kind.decision_graph(fitted.rule, probabilities)
