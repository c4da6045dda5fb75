"""Tables that are often separated. An interval is judged over all the tables,
whether by maximum likelihood or by Firth's method, as that choice is part of the procedure.

Some limits are withdrawn in just the tables that are separated. The others are then a biased
selection, among which not even an exact interval would cover: where an event is all but impossible,
every table that has one misleads. So those rates count the tables in which nothing false is printed.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

SLOPE = 0.7


def never_misses(low: float, high: float, truth: float) -> bool:
    return covers(low, high, truth) is not False


def draw(rng: np.random.Generator, n: int, n_rare: int) -> pd.DataFrame:
    level = np.where(np.arange(n) < n_rare, "rare", rng.choice(["a", "b"], n))
    return pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": level})


def rare_level(effect: float, rng: np.random.Generator, **keywords: Any) -> Verdicts:
    """Twelve rows of 120 are at a level with that log odds ratio."""

    def risk(rows: pd.DataFrame) -> np.ndarray:
        return expit(SLOPE * rows["x"] + effect * (rows["g"] == "rare") - 0.5).values

    table = draw(rng, 120, 12)
    table["y"] = rng.binomial(1, risk(table))
    model = oddsmith.fit("y ~ x + z + g", table, **keywords)
    ratios = model.odds_ratios().set_index("term")
    contrast = model.odds_ratio("g", "rare", "b").iloc[0]
    change = model.marginal_effects().set_index("term").loc["g[T.rare]"]
    at_rare = model.risks("g").to_frame().iloc[2]
    usual, rare = (risk(table.assign(g=level)).mean() for level in ("a", "rare"))
    row = model.predict_interval(table[:1]).iloc[0]
    return {
        "odds ratio of the level": covers(
            *ratios.loc["g[T.rare]", ["low", "high"]], np.exp(effect)
        ),
        "odds ratio of a slope": covers(*ratios.loc["x", ["low", "high"]], np.exp(SLOPE)),
        "p-value of a slope": accepts(ratios.loc["z", "p_value"]),
        "contrast of two levels": covers(contrast["low"], contrast["high"], np.exp(effect)),
        "marginal effect of the level": never_misses(change["low"], change["high"], rare - usual),
        "adjusted risk at the level": covers(at_rare["risk_low"], at_rare["risk_high"], rare),
        "risk ratio of the level": never_misses(
            at_rare["ratio_low"], at_rare["ratio_high"], rare / usual
        ),
        "predict_interval at the level": covers(row["low_1"], row["high_1"], risk(table)[0]),
    }


def steep_slope(slope: float, rng: np.random.Generator) -> Verdicts:
    table = draw(rng, 30, 0)
    p = expit(slope * table["x"])
    table["y"] = rng.binomial(1, p)
    model = oddsmith.fit("y ~ x + z", table)
    ratios = model.odds_ratios().set_index("term")
    row = model.predict_interval({"x": 1.0, "z": 0.0}).iloc[0]
    return {
        "odds ratio of the slope": covers(*ratios.loc["x", ["low", "high"]], np.exp(slope)),
        "p-value of another": accepts(ratios.loc["z", "p_value"]),
        "predict_interval": covers(row["low_1"], row["high_1"], expit(slope)),
    }


def absent_class(effect: float, rng: np.random.Generator) -> Verdicts:
    """The third class is seldom seen at the rare level."""
    table = draw(rng, 150, 15)
    scores = np.c_[np.zeros(150), SLOPE * table["x"], effect * (table["g"] == "rare")]
    table["y"] = rng.multinomial(1, softmax(scores, axis=1)).argmax(axis=1)
    ratios = oddsmith.fit("y ~ x + g", table).odds_ratios().set_index(["class", "term"])
    limits = ratios[["low", "high"]]
    return {
        "odds ratio of that class": never_misses(*limits.loc["2", "g[T.rare]"], np.exp(effect)),
        "odds ratio of another class": covers(*limits.loc["1", "g[T.rare]"], 1),
        "odds ratio of a slope": covers(*limits.loc["1", "x"], np.exp(SLOPE)),
    }


def absent_by_chance(rng: np.random.Generator) -> Verdicts:
    """Nothing has an effect, but a level of five rows often lacks one of three classes."""
    model = oddsmith.fit("y ~ g", draw(rng, 100, 5).assign(y=rng.integers(3, size=100)))
    return {
        "p-value of the level": accepts(model.odds_ratios()["p_value"].iloc[-1]),
        "term test": accepts(model.term_tests()["p_value"][0]),
    }


SCENARIOS = [
    Scenario("a rare level, odds ratio 1/7", partial(rare_level, -2), 250, 10),
    Scenario("a rare level, odds ratio 1/55", partial(rare_level, -4), 200),
    Scenario("a rare level, odds ratio 1/400", partial(rare_level, -6), 100),
    Scenario("a rare level, Firth's method", partial(rare_level, -2, method="firth"), 200),
    Scenario("a steep slope in 30 rows", partial(steep_slope, 5), 300, 20),
    Scenario("three classes, one all but absent from a level", partial(absent_class, -2.5), 300),
    Scenario("three classes, one absent by chance", absent_by_chance, 300, 20),
]
