"""Terms as a reader takes them, each judged as a whole by one test.

No single coefficient says whether a category or a curve matters: each compares one level with a
baseline that may be small, or weighs one column of an arbitrary basis.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.analysis.inference import tests, validity, work
from oddsmith.analysis.inference.tests import TermTest
from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Encoding
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """A term of the formula, or the several that make one curve, as x + I(x**2) do."""

    label: str
    factors: tuple[int, ...]  # the first factor of a curve stands for them all
    columns: Array
    wider: Array  # the columns of the interactions that contain it
    curved: bool  # if so, its columns have no odds ratios


def _curves(encoding: Encoding) -> dict[int, tuple[int, str]]:
    """For each factor that is part of a curve: the curve's first factor, and its label."""
    curves, by_variable = {}, defaultdict(list)
    for i, factor in enumerate(encoding.factors):
        if not factor.dense or factor.expr.boolean:
            continue
        if not factor.unit:
            curves[i] = i, factor.label
        if (i,) in encoding.terms and len(names := factor.expr.columns()) == 1:
            by_variable[names[0]].append(i)
    for name, found in by_variable.items():
        if len(found) > 1:
            plain = [encoding.factors[i] for i in found if encoding.factors[i].expr.op == "column"]
            curves |= dict.fromkeys(found, (found[0], plain[0].label if plain else name))
    return curves


def curve_columns(encoding: Encoding) -> Array:
    """(p,) whether each column belongs to a spline or a polynomial, or to its interactions."""
    curves, curved = _curves(encoding), np.zeros(len(encoding.names), dtype=bool)
    for term, columns in encoding.terms.items() if curves else ():
        curved[columns] = any(i in curves for i in term)
    return curved


def terms_of(encoding: Encoding) -> list[Term]:
    """Without text, whose words are too many to list or to test, and categories of one level."""
    curves = _curves(encoding)
    labels: dict[frozenset[int], dict[int, str]] = {}
    columns: dict[frozenset[int], list[int]] = defaultdict(list)
    for term, own in encoding.terms.items():
        if not encoding.factors[term[0]].words:
            named = dict(curves.get(i, (i, encoding.factors[i].label)) for i in term)
            labels.setdefault(frozenset(named), named)
            columns[frozenset(named)] += own.tolist()
    interactions = [key for key in labels if len(key) > 1]
    return [
        Term(
            " × ".join(named.values()),
            tuple(named),
            np.array(columns[key], dtype=np.intp),
            np.array([j for other in interactions if other > key for j in columns[other]], np.intp),
            any(i in curves for i in key),
        )
        for key, named in labels.items()
        if columns[key]
    ]


def whole_term_tests(
    fitted: Fitted, terms: Sequence[Term], trained: Trained | None, budget: work.Budget
) -> dict[tuple[int, ...], TermTest | None]:
    """Type II tests, by the terms' factors. None for a term that `budget` cannot pay for.

    They are likelihood-ratio tests if those are valid, `trained` is given and the budget covers
    them all. Otherwise they are Wald tests, which need no rows.
    """
    if validity.why_no_tests(fitted):
        return {}
    terms = [term for term in terms if not np.isin(term.columns, fitted.aliased).all()]

    def hypothesis(term: Term) -> tests.Hypothesis:
        tested, assumed = (tests.picking(fitted, [own]) for own in (term.columns, term.wider))
        return tests.Hypothesis(term.label, term.label, tested, assumed)

    refits = sum(2 if len(term.wider) else 1 for term in terms)
    by_refits = trained is not None and terms and not validity.why_no_profile(fitted)
    if by_refits and budget.pays(refits * work.of_refit(fitted)):
        assert trained is not None
        results = tests.by_refits(trained, list(map(hypothesis, terms)))
        return {term.factors: test for term, test in zip(terms, results, strict=True)}
    found: dict[tuple[int, ...], TermTest | None] = {term.factors: None for term in terms}
    for term in sorted(terms, key=lambda term: len(term.columns) + len(term.wider)):
        if budget.pays(work.of_wald_test(fitted, len(term.columns) + 2 * len(term.wider))):
            found[term.factors] = tests.by_wald(fitted, [hypothesis(term)])[0]
    return found
