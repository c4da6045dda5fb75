"""What matched sets span by themselves, as an intercept spans the constant."""

from collections.abc import Sequence
from itertools import combinations

from oddsmith.data.values import Labels
from oddsmith.runtime.arrays import Array
from oddsmith.terms.calls import Call
from oddsmith.terms.expressions import Frame
from oddsmith.terms.grouping import is_nested


def absorbed_parts(
    terms: Sequence[tuple[Call, ...]], frame: Frame, sets: Array | None
) -> set[frozenset[Call]]:
    """Return the parts of interactions that are constant within every set, and so need no columns.

    So in mode + income:mode, as in income * mode, each mode's slope is against the baseline's. A
    part that is also a term of the formula keeps its columns, which are reported as redundant.
    """
    if sets is None:
        return set()

    def is_constant(name: str) -> bool:
        values = frame.columns[name]
        return is_nested(sets, values.codes if isinstance(values, Labels) else values)

    interacting = {call for term in terms if len(term) > 1 for call in term}
    constant = {call for call in interacting if all(map(is_constant, call.expr.columns()))}
    parts = {
        frozenset(part)
        for term in terms
        for size in range(1, len(term))
        for part in combinations(constant.intersection(term), size)
    }
    return parts - set(map(frozenset, terms))
