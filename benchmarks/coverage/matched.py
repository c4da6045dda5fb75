"""Matched sets, each with a level of its own that also moves x. z has no effect."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

SLOPE, OF_EXPOSURE = 0.7, 0.8


def sets(n_sets: int, size: int, one_case: bool, rng: np.random.Generator) -> Verdicts:
    n, level = n_sets * size, rng.normal(size=n_sets).repeat(size)
    table = pd.DataFrame(
        {
            "set": np.arange(n_sets).repeat(size),
            "x": level + rng.normal(size=n),
            "z": rng.normal(size=n),
            "exposed": rng.binomial(1, 0.3, n),
        }
    )
    score = level + SLOPE * table["x"] + OF_EXPOSURE * table["exposed"]
    if one_case:
        utility = score + rng.gumbel(size=n)
        table["y"] = utility == utility.groupby(table["set"]).transform("max")
    else:
        table["y"] = rng.random(n) < expit(score)
    model = oddsmith.fit("y ~ x + z + exposed", table, matched="set")
    limits = model.coefficients(interval="profile").set_index("term")
    verdicts = {
        f"{kind} limits of {what}": covers(*limits.loc[term, [f"{kind}_low", f"{kind}_high"]], true)
        for kind in ("wald", "profile")
        for what, term, true in (("a slope", "x", SLOPE), ("an exposure", "exposed", OF_EXPOSURE))
    }
    return verdicts | {
        "p-value of a slope": accepts(limits.loc["z", "p_value"]),
        "term test": accepts(model.term_tests().set_index("term").loc["z", "p_value"]),
    }


SCENARIOS = [
    Scenario("50 pairs", partial(sets, 50, 2, True), 300, 20),
    Scenario("40 cases with four controls each", partial(sets, 40, 5, True), 300),
    Scenario("30 sets of six, with any number of events", partial(sets, 30, 6, False), 200, 10),
]
