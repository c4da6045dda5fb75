"""Proportional odds, in full and in sparse tables. The assumption holds, and z has no effect."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

SLOPE, OF_B = 0.8, 0.5
EVEN, SPARSE = (-1.0, 0.0, 1.2), (-2.5, -0.7, 0.7, 1.0, 3.0)  # cutpoints


def draw(rng: np.random.Generator, n: int, cutpoints: tuple[float, ...]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.normal(size=n),
            "g": rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1]),
        }
    )
    latent = SLOPE * table["x"] + OF_B * (table["g"] == "b") + rng.logistic(size=n)
    return table.assign(y=np.digitize(latent, cutpoints))


def estimates(n: int, cutpoints: tuple[float, ...], rng: np.random.Generator) -> Verdicts:
    table = draw(rng, n, cutpoints)
    if table["y"].nunique() <= len(cutpoints):  # a class is absent, so the cutpoints are others
        return {}
    model = oddsmith.fit("y ~ x + z + g", table, multiclass="ordinal")
    limits = model.coefficients(interval="profile").set_index("term")
    lowest = model.cutpoints().iloc[0]
    row = model.predict_interval({"x": 1.0, "z": 0.0, "g": "a"}).iloc[0]
    second = np.diff(expit(np.array(cutpoints[:2]) - SLOPE))[0]
    effect = model.marginal_effects().query("term == 'x'").iloc[0]
    p = expit(cutpoints[0] - SLOPE * table["x"] - OF_B * (table["g"] == "b"))
    verdicts = {
        f"{kind} limits of {what}": covers(*limits.loc[term, [f"{kind}_low", f"{kind}_high"]], true)
        for kind in ("wald", "profile")
        for what, term, true in (("a slope", "x", SLOPE), ("a rare level", "g[T.c]", 0))
    }
    return verdicts | {
        "lowest cutpoint": covers(lowest["wald_low"], lowest["wald_high"], cutpoints[0]),
        "term test": accepts(model.term_tests().set_index("term").loc["z", "p_value"]),
        "predict_interval": covers(row["low_1"], row["high_1"], second),
        "marginal effect": covers(effect["low"], effect["high"], -SLOPE * np.mean(p * (1 - p))),
        "Hosmer-Lemeshow": accepts(model.goodness_of_fit()["hosmer_lemeshow_p_value"]),
    }


def parallel_lines(
    n: int, cutpoints: tuple[float, ...], rng: np.random.Generator, **keywords: Any
) -> Verdicts:
    table = draw(rng, n, cutpoints).assign(w=rng.lognormal(0, 0.5, n))
    model = oddsmith.fit("y ~ x + g", table, multiclass="ordinal", **keywords)
    of_number, of_category = model.parallel_tests()["p_value"]
    return {"of a number": accepts(of_number), "of a category": accepts(of_category)}


SCENARIOS = [
    Scenario("four classes, 200 rows", partial(estimates, 200, EVEN), 200),
    Scenario("six uneven classes, 80 rows", partial(estimates, 80, SPARSE), 300, 10),
    Scenario("parallel tests, four classes, 300 rows", partial(parallel_lines, 300, EVEN), 300, 20),
    Scenario(
        "parallel tests, six uneven classes, 80 rows", partial(parallel_lines, 80, SPARSE), 300, 20
    ),
    Scenario(
        "parallel tests, six uneven classes, 400 rows", partial(parallel_lines, 400, SPARSE), 300
    ),
    Scenario(
        "parallel tests, robust, 400 rows", partial(parallel_lines, 400, EVEN, cov="HC1"), 300
    ),
    Scenario(
        "parallel tests, sampling weights, 600 rows",
        partial(parallel_lines, 600, EVEN, weights="w"),
        300,
    ),
]
