"""What each odds ratio compares, as weights on the coefficients.

In y ~ age * group, the coefficient of group compares groups at age zero, where nobody is. Its odds
ratio is instead that of b[group] + median(age) * b[age:group]. In general a column's comparison
adds the matching columns of every interaction that contains it, each times the value of the other
factors: a number at its median, a category at its baseline, and a 0/1 column or a condition at 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, permutations
from typing import Any

import numpy as np
import scipy.sparse as sp

from oddsmith.analysis.inference.terms import curve_columns
from oddsmith.analysis.inference.typical import baseline_value, value_text, variable_named
from oddsmith.analysis.inference.units import (
    POINT,
    checked_units,
    in_own_units,
    per_unit,
    unit_text,
)
from oddsmith.data.values import Labels, Values
from oddsmith.language import tr
from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Block, sparse_product
from oddsmith.terms.expressions import Expr, Frame, evaluate
from oddsmith.terms.variables import NUMERIC_KINDS
from oddsmith.training.fitted import Fitted

# The columns that are compared; an interaction's columns; the sparse weights from those to these;
# and where the interaction's other variables are held.
_Addition = tuple[slice, slice, Any, list[str]]


@dataclass(frozen=True, slots=True, eq=False)
class Comparisons:
    """The log odds ratios are weights @ coef."""

    columns: Array  # (m,) those that have one: not the intercept, a curve's, or what is redundant
    weights: sp.csr_array  # (m, p)
    scale: Array  # (m,) the step that each is for, which is already in `weights`
    labels: list[str]  # with the unit, and with where the other variables are held
    units: dict[int, str]  # by factor, where the step is not one plain unit
    held: dict[int, str]  # by column, such as "age = 70, sex = f"

    @property
    def summed(self) -> Array:
        """(m,) whether it takes more than the column's own coefficient."""
        return np.diff(self.weights.indptr) > 1


def _typical_row(fitted: Fitted, expr: Expr) -> tuple[Frame, list[str]]:
    """One row of the expression's variables, where they are held, and that place in words."""
    columns: dict[str, Values] = {}
    places = []
    for name in expr.columns():
        variable = variable_named(fitted, name)
        if variable.kind in NUMERIC_KINDS:
            value = 0.0 if variable.binary else float(variable.typical)
            columns[name] = np.array([value])
            places.append(f"{variable.shown} = {value_text(variable, value)}")
        else:
            level = baseline_value(fitted, name)
            columns[name] = Labels(np.zeros(1, dtype=np.int32), (level,))
            places.append(f"{variable.shown} = {level}")
    return Frame(columns, 1, {}), places


def _added(fitted: Fitted, block: Block, wider: Block) -> tuple[sp.csr_array, list[str]]:
    """(block's width, wider's width) what the interaction adds to each comparison, and where."""
    encoding, own = fitted.encoding, {part.factor: part for part in block.parts}
    widths = [encoding.width(part) for part in block.parts]
    # The first part varies fastest, in the columns of a block.
    picks = dict(zip(own, np.unravel_index(np.arange(np.prod(widths)), widths, "F"), strict=True))
    count, sides, places = int(np.prod(widths)), [], []
    for part in wider.parts:
        factor = encoding.factors[part.factor]
        if part.factor in own:
            sides.append(
                factor.comparisons(own[part.factor].reduced, part.reduced)[picks[part.factor]]
            )
        else:
            values, place = factor.held(part.reduced, partial(_typical_row, fitted))
            sides.append(sp.csr_array(values)[np.zeros(count, dtype=np.intp)])
            places += place
    return reduce(sparse_product, sides), places


def _interactions(fitted: Fitted) -> Iterator[_Addition]:
    """One for each block and each interaction that changes its effect."""
    encoding = fitted.encoding
    spans = list(zip(encoding.blocks, encoding.spans, strict=True))
    wide = [(block, span) for block, span in spans if len(block.parts) > 1]
    for block, span in spans if wide else ():
        # A category with a column for every level is not compared: it says where a slope holds.
        compared = {
            part.factor
            for part in block.parts
            if part.reduced or part.factor not in encoding.categories
        }
        for wider, columns in wide if compared else ():
            if compared < {part.factor for part in wider.parts} and wider is not block:
                yield span, columns, *_added(fitted, block, wider)


def _products(fitted: Fitted) -> Iterator[_Addition]:
    """An interaction that is written as arithmetic, as in a + b + I(a * b), is one all the same."""
    encoding = fitted.encoding
    plain = {
        factor.expr: slice(columns[0], columns[0] + 1)
        for term, columns in encoding.terms.items()
        if len(term) == 1
        if (factor := encoding.factors[term[0]]).is_plain
    }
    for product, span in plain.items():
        for own, other in permutations(product.args) if product.op == "*" else ():
            if (
                own in plain
                and not other.boolean
                and set(own.columns()).isdisjoint(other.columns())
            ):
                frame, places = _typical_row(fitted, other)
                yield plain[own], span, sp.csr_array(evaluate(other, frame)[None]), places


def comparisons_of(fitted: Fitted, per: object) -> Comparisons:
    encoding, amounts = fitted.encoding, checked_units(fitted, per)
    p, labels = len(encoding.names), list(encoding.labels)
    variables = {variable.name: variable for variable in fitted.variables}
    scale, units = np.ones(p), {}
    for term, columns in encoding.terms.items():
        for i in term:
            if not in_own_units(factor := encoding.factors[i]):
                continue
            variable = variables[factor.expr.name]
            if variable.name in amounts or variable.percentage or variable.kind == "date":
                amount = amounts.get(variable.name, POINT if variable.percentage else 1.0)
                units[i] = unit_text(variable, amount)
                scale[columns] *= amount
                step = per_unit(units[i])
                step = (
                    tr("{step} of {variable}", step=step, variable=variable.shown)
                    if len(term) > 1
                    else step
                )
                for j in columns:
                    labels[j] += f", {step}"

    rows, others, values = [np.arange(p)], [np.arange(p)], [np.ones(p)]
    places: dict[int, dict[str, None]] = {}
    for span, wider, added, place in chain(_interactions(fitted), _products(fitted)):
        added = added.tocoo()
        rows.append(added.row + span.start)
        others.append(added.col + wider.start)
        values.append(added.data)
        for j in range(span.start, span.stop) if place else ():
            places.setdefault(j, {}).update(dict.fromkeys(place))
    held = {j: ", ".join(place) for j, place in places.items()}
    for j, place_text in held.items():
        labels[j] += tr(", at {place_text}", place_text=place_text)
    indices = np.concatenate(rows), np.concatenate(others)
    weights = sp.csr_array((np.concatenate(values), indices), (p, p))
    weights.eliminate_zeros()
    weights.data *= scale.repeat(np.diff(weights.indptr))

    redundant = abs(weights) @ np.isin(np.arange(p), fitted.aliased) > 0
    shown = np.flatnonzero(~redundant & ~curve_columns(encoding))
    shown = shown[shown >= encoding.intercept]
    return Comparisons(shown, weights[shown], scale[shown], [labels[j] for j in shown], units, held)
