"""Events out of trials, where each row's chance is drawn from a beta distribution about the model's."""

from functools import partial

import numpy as np
import pandas as pd

import oddsmith
from benchmarks.coverage import _population as population
from benchmarks.coverage import validation
from benchmarks.coverage._population import TERMS
from benchmarks.coverage.simulation import Scenario, Verdicts, covers


def counts(rng: np.random.Generator, trials: np.ndarray, correlation: float) -> pd.DataFrame:
    """A row of n trials has 1 + `correlation` (n - 1) times the binomial variance."""
    rows = np.arange(len(trials))
    x, t = rng.normal(size=len(rows)), rows % 2
    p = population.risk(t, x)
    if correlation:
        p = rng.beta(p * (1 / correlation - 1), (1 - p) * (1 / correlation - 1))
    n = rng.permutation(trials)
    columns = {"t": t, "x": x, "g": np.array(list("abc"))[rows % 3], "s": rows // 6 % 2}
    return pd.DataFrame(columns).assign(n=n, y=rng.binomial(n, p))


def everything(trials: np.ndarray, correlation: float, rng: np.random.Generator) -> Verdicts:
    """The rows' covariates are fixed, so averages are judged against those of these rows."""
    table = counts(rng, trials, correlation)
    model = oddsmith.fit(f"y ~ {TERMS}", table, trials="n")
    own = population.of_everything(model, table, 0.5, weights=table["n"].to_numpy())
    return {**own, **population.of_subgroups(model)}


def coefficients(trials: np.ndarray, correlation: float, rng: np.random.Generator) -> Verdicts:
    table = counts(rng, trials, correlation)
    return population.of_coefficients(oddsmith.fit(f"y ~ {TERMS}", table, trials="n"))


def six_cages(rng: np.random.Generator) -> Verdicts:
    """Three replicates in each of two arms, with five times the binomial variance."""
    table = pd.DataFrame({"t": [0, 1] * 3, "n": 41, "y": rng.binomial(41, rng.beta(4, 5, 6))})
    row = oddsmith.fit("y ~ t", table, trials="n").coefficients().iloc[1]
    return {"coefficient of t": covers(row["wald_low"], row["wald_high"], 0)}


def evaluation(n_rows: int, on_test_data: bool, rng: np.random.Generator) -> Verdicts:
    """Rows of 30 trials have six times the binomial variance. The truth is a large population's."""

    def draw() -> pd.DataFrame:
        X = rng.normal(size=(n_rows, len(validation.COLUMNS)))
        p = validation.USUAL.probabilities(X)
        y = rng.binomial(30, rng.beta(5 * p, 5 * (1 - p)))
        return pd.DataFrame(X, columns=validation.COLUMNS).assign(n=30, y=y)

    model = oddsmith.fit("y ~ x0 + x1", draw(), trials="n", threshold=validation.THRESHOLD)
    result = model.evaluate(draw() if on_test_data else None)
    return validation.judged(result.metrics, validation.true_figures(model, validation.USUAL))


UNEVEN = np.geomspace(2, 300, 60).astype(int)
SCENARIOS = [
    Scenario("60 rows, dispersion 5", partial(everything, np.full(60, 25), 1 / 6), 200, 20),
    Scenario("60 rows of 2 to 300 trials", partial(everything, UNEVEN, 0.05), 200),
    Scenario("binomial rows", partial(coefficients, np.full(40, 20), 0), 300),
    Scenario("120 rows, dispersion 1.2", partial(coefficients, np.full(120, 21), 0.01), 400),
    Scenario("24 rows, dispersion 1.5", partial(coefficients, np.full(24, 26), 0.02), 400),
    Scenario("12 rows, dispersion 3", partial(coefficients, np.full(12, 41), 0.05), 400, 60),
    Scenario("200 pairs", partial(coefficients, np.full(200, 2), 0.5), 300),
    Scenario("six cages", six_cages, 600),
    Scenario("evaluation on 100 test rows", partial(evaluation, 100, True), 300, 20),
    Scenario("evaluation out of fold, 100 rows", partial(evaluation, 100, False), 250, 10),
]
