"""The condition that a row must meet to be fitted, in the formula's own language."""

from dataclasses import replace

import numpy as np

from oddsmith.data.table import Table
from oddsmith.errors import FormulaError, OddsmithError, listing
from oddsmith.runtime.arrays import Array
from oddsmith.terms.calls import Call, read_call
from oddsmith.terms.codes import call_with_codes
from oddsmith.terms.expressions import Expr, Frame, evaluate, loosened
from oddsmith.terms.formula import MAX_LENGTH
from oddsmith.training.outcomes import check_levels, columns_of

_EXAMPLE = "subset is a condition, such as \"age >= 40 & sex == 'F'\"."


def read_subset(text: str | None, table: Table, *, whole: bool) -> Call | None:
    """If the table is `whole`, each level that the condition names must be in it."""
    if text is None:
        return None
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"subset is over {MAX_LENGTH:,} characters long.")
    try:
        call = replace(read_call(f"({text})", table.find), name="subset")
    except FormulaError as error:
        raise FormulaError(f"{_EXAMPLE} {error}") from error
    if call.transform or not (call.expr.boolean or call.expr.op == "column"):
        raise FormulaError(f"{_EXAMPLE} {listing([text])} compares nothing.")
    call = call_with_codes(call, table)
    if whole:
        check_levels(call, columns_of(call, table))
    return call


def subset_in(text: str | None, table: Table) -> Call | None:
    """For other data than the fit's: None if they lack a column of the condition."""
    try:
        return read_subset(text, table, whole=False)
    except OddsmithError:
        return None


def meets(subset: Call | None, table: Table) -> Array:
    """(n,): whether each row is known to. As in R, a row that a gap leaves in doubt does not."""
    if subset is None:
        return np.ones(table.n_rows, dtype=bool)
    frame = columns_of(subset, table)
    truth = _truth(loosened(subset.expr, frame), frame)
    if not np.isin(truth[~np.isnan(truth)], (0, 1)).all():
        raise FormulaError(f"{_EXAMPLE} {subset.inner!r} holds more than true and false.")
    return truth == 1


def _truth(expr: Expr, frame: Frame) -> Array:
    """1, 0 or NaN. One true side settles an "or", and one false side an "and", whatever the other."""
    if expr.op in ("and", "or"):
        sides = np.abs(np.sign([_truth(arg, frame) for arg in expr.args]))
        settling = float(expr.op == "or")
        return np.where((sides == settling).any(axis=0), settling, sides.mean(axis=0))
    if expr.op == "==" and expr.args[0].boolean and expr.args[1] == Expr("number"):  # a "not"
        return 1 - _truth(expr.args[0], frame)
    return evaluate(expr, frame)
