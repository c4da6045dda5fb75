"""A seeded, quick share of `python -m benchmarks.accuracy`."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy import verdicts
from benchmarks.accuracy.interfaces import answers
from benchmarks.accuracy.problems import INTERFACES, draw
from benchmarks.accuracy.verdicts import Outcome, verdict_on

pytest.importorskip("dask.array")
pytest.importorskip("array_api_strict")

MOST_CELLS, MOST_COEFFICIENTS = 12_000, 400
DRAWN = [draw(0, number, MOST_CELLS) for number in range(160)]
QUICK = {
    number: problem
    for number, problem in enumerate(DRAWN)
    if problem.X.shape[1] * problem.y.max() <= MOST_COEFFICIENTS
}


def test_the_share_has_every_interface():
    assert {problem.interface for problem in QUICK.values()} == INTERFACES.keys()


@pytest.mark.parametrize("number", QUICK)
def test_a_hard_problem_converges_and_keeps_the_promise(number):
    verdict = verdict_on(QUICK[number])
    assert verdict.outcome in (Outcome.KEPT, Outcome.SEPARATED), f"{QUICK[number]}: {verdict}"


@pytest.mark.parametrize(
    "number",
    [
        pytest.param(1303, id="a working set with no dense column"),
        pytest.param(1728, id="a wild cell hides the gain of a coefficient at zero"),
    ],
)
def test_a_rare_case_of_the_lasso(number):
    assert verdict_on(draw(2029, number)).outcome is Outcome.KEPT


@pytest.mark.parametrize("interface", ["estimator", "ordinal", "matched"])
def test_the_reference_catches_an_answer_that_is_a_little_off(interface):
    problem = next(
        p for p in QUICK.values() if p.interface == interface and p.keywords["l1_ratio"] == 0
    )
    (answer,) = answers(problem)
    with np.errstate(all="ignore"):
        verdict = verdicts.judged(replace(answer, coef=0.9 * answer.coef))
    assert verdict.outcome is Outcome.BROKEN
