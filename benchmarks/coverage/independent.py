"""Independent rows: every interval and test of a binary or softmax model, and of Table 1.

The model is y ~ x + z + g + t, where z has no effect, g has three levels and t two.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

SLOPE, OF_B, OF_T = 0.8, 0.5, 0.6
FORMULA = "y ~ x + z + g + t"
NEW_ROW = pd.DataFrame({"x": [1.0], "z": [0.0], "g": ["b"], "t": ["yes"]})


def predictors(rng: np.random.Generator, n: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.normal(size=n),
            "g": rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2]),
            "t": rng.choice(["no", "yes"], n),
        }
    )


def score(table: pd.DataFrame) -> np.ndarray:
    return (SLOPE * table["x"] + OF_B * (table["g"] == "b") + OF_T * (table["t"] == "yes")).values


def binary_table(rng: np.random.Generator, n: int, intercept: float) -> pd.DataFrame:
    table = predictors(rng, n)
    return table.assign(y=rng.binomial(1, expit(intercept + score(table))))


def odds_ratios(n: int, intercept: float, rng: np.random.Generator) -> Verdicts:
    table = binary_table(rng, n, intercept)
    model = oddsmith.fit(FORMULA, table)
    limits = model.coefficients(interval="profile").set_index("term")
    contrast = model.odds_ratio("g", "b", "c").iloc[0]
    fit = model.goodness_of_fit()
    verdicts = {
        f"{kind} limits of {what}": covers(*limits.loc[term, [f"{kind}_low", f"{kind}_high"]], true)
        for kind in ("wald", "profile")
        for what, term, true in (("a slope", "x", SLOPE), ("a level", "g[T.b]", OF_B))
    }
    return verdicts | {
        "p-value of a slope": accepts(limits.loc["z", "p_value"]),
        "term test": accepts(model.term_tests().set_index("term").loc["z", "p_value"]),
        "contrast of two levels": covers(contrast["low"], contrast["high"], np.exp(OF_B)),
        "Hosmer-Lemeshow": accepts(fit["hosmer_lemeshow_p_value"]),
    }


def probabilities(n: int, intercept: float, rng: np.random.Generator) -> Verdicts:
    """Means over rows are judged against the truth for those rows."""
    table = binary_table(rng, n, intercept)
    model, p = oddsmith.fit(FORMULA, table), expit(intercept + score(table))
    low, high = (expit(intercept + score(table.assign(t=t))).mean() for t in ("no", "yes"))
    effects = model.marginal_effects().set_index("term")[["low", "high"]]
    treated = model.risks("t").to_frame().iloc[1]
    row = model.predict_interval(NEW_ROW).iloc[0]
    share = model.expected(table).iloc[1]
    return {
        "marginal effect of a number": covers(*effects.loc["x"], SLOPE * np.mean(p * (1 - p))),
        "marginal effect of a level": covers(*effects.loc["t[T.yes]"], high - low),
        "adjusted risk": covers(treated["risk_low"], treated["risk_high"], high),
        "risk difference": covers(
            treated["difference_low"], treated["difference_high"], high - low
        ),
        "risk ratio": covers(treated["ratio_low"], treated["ratio_high"], high / low),
        "predict_interval": covers(
            row["low_1"], row["high_1"], expit(intercept + score(NEW_ROW))[0]
        ),
        "expected share": covers(share["share_low"], share["share_high"], p.mean()),
    }


def wider_models(n: int, rng: np.random.Generator) -> Verdicts:
    table = binary_table(rng, n, -0.7)
    model = oddsmith.fit(FORMULA, table)
    curved = oddsmith.fit("y ~ rcs(x, 4) + z + g + t", table)
    contrast = curved.odds_ratio("x", 1, -1).iloc[0]
    last = model.subgroups("t", "g").to_frame().iloc[-1]
    return {
        "compare": accepts(model.compare(oddsmith.fit("y ~ x + z + g * t", table))["p_value"][0]),
        "non-linearity": accepts(curved.nonlinearity_tests()["p_value"][0]),
        "contrast along a curve": covers(contrast["low"], contrast["high"], np.exp(2 * SLOPE)),
        "odds ratio in a subgroup": covers(last["low"], last["high"], np.exp(OF_T)),
        "p for interaction": accepts(last["interaction_p"]),
    }


def noise(n: int, rate: float, rng: np.random.Generator) -> Verdicts:
    """Nothing has an effect. Of the six levels of h, three are rare."""
    table = predictors(rng, n).assign(
        y=rng.binomial(1, rate, n),
        h=rng.choice(list("abcdef"), n, p=[0.6, 0.2, 0.14, 0.02, 0.02, 0.02]),
        skewed=rng.lognormal(0, 2, n).round(),
    )
    model = oddsmith.fit("y ~ x + g + t", table)
    described = model.describe(columns=["h", "skewed"], p_values=True).to_frame()
    p = described.groupby("variable")["p_value"].first()
    paper = model.table().to_frame().set_index("variable")
    crude = paper.loc["x"]
    return {
        "model chi-squared": accepts(model.goodness_of_fit()["p_value"]),
        "Table 1, a number": accepts(p["x"]),
        "Table 1, a skewed number with ties": accepts(p["skewed"]),
        "Table 1, two levels": accepts(p["t"]),
        "Table 1, rare levels": accepts(p["h"]),
        "crude odds ratio": covers(crude["crude_low"], crude["crude_high"], 1),
        "overall p of a category": accepts(paper.loc["g", "adjusted_term_p"].iloc[0]),
    }


def many_levels(n_levels: int, size: int, n_classes: int, rng: np.random.Generator) -> Verdicts:
    level = np.arange(n_levels).repeat(size)
    table = {"level": level, "y": rng.integers(n_classes, size=len(level))}
    return {"term test": accepts(oddsmith.fit("y ~ C(level)", table).term_tests()["p_value"][0])}


def wide_table(rng: np.random.Generator, n: int, n_columns: int) -> pd.DataFrame:
    """The first column has an effect, and the others none."""
    table = pd.DataFrame(rng.normal(size=(n, n_columns))).add_prefix("x")
    return table.assign(y=rng.binomial(1, expit(SLOPE * table["x0"])))


def more_columns(n: int, n_added: int, rng: np.random.Generator) -> Verdicts:
    table = wide_table(rng, n, 1 + n_added)
    small, large = (oddsmith.fit(formula, table) for formula in ("y ~ x0", "y ~ ."))
    return {"compare": accepts(large.compare(small)["p_value"][0])}


def many_columns(n: int, n_columns: int, method: str, rng: np.random.Generator) -> Verdicts:
    table = wide_table(rng, n, n_columns)
    model = oddsmith.fit("y ~ .", table, method=method)
    slopes = model.odds_ratios()
    return {
        "limits of a slope": covers(slopes["low"][0], slopes["high"][0], np.exp(SLOPE)),
        "p-value of a slope": accepts(slopes["p_value"][1]),
    }


def three_classes(n: int, rng: np.random.Generator) -> Verdicts:
    def truth(rows: pd.DataFrame) -> np.ndarray:
        return softmax(np.c_[np.zeros(len(rows)), score(rows) - 0.5, -0.5 * score(rows) - 0.7], 1)

    table = predictors(rng, n)
    p = truth(table)
    table["y"] = rng.multinomial(1, p).argmax(axis=1)
    model = oddsmith.fit(FORMULA, table)
    slope = model.odds_ratios().iloc[0]
    between = model.odds_ratios(event=2, reference=1).iloc[0]
    effect = model.marginal_effects().query("term == 't[T.yes]'").iloc[2]
    change = (truth(table.assign(t="yes")) - truth(table.assign(t="no")))[:, 2].mean()
    row = model.predict_interval(NEW_ROW).iloc[0]
    return {
        "odds ratio": covers(slope["low"], slope["high"], np.exp(SLOPE)),
        "odds ratio of two other classes": covers(
            between["low"], between["high"], np.exp(-1.5 * SLOPE)
        ),
        "term test": accepts(model.term_tests().set_index("term").loc["z", "p_value"]),
        "marginal effect": covers(effect["low"], effect["high"], change),
        "predict_interval": covers(row["low_2"], row["high_2"], truth(NEW_ROW)[0, 2]),
        "Hosmer-Lemeshow": accepts(model.goodness_of_fit()["hosmer_lemeshow_p_value"]),
    }


SCENARIOS = [
    Scenario("odds ratios, 100 rows", partial(odds_ratios, 100, -0.7), 300, 20),
    Scenario("odds ratios, 25 events in 500 rows", partial(odds_ratios, 500, -3.8), 300),
    Scenario("probabilities, 100 rows", partial(probabilities, 100, -0.7), 300, 20),
    Scenario("probabilities, 25 events in 500 rows", partial(probabilities, 500, -3.8), 300),
    Scenario("curves and subgroups, 150 rows", partial(wider_models, 150), 300, 10),
    Scenario("noise, 8 events in 80 rows", partial(noise, 80, 0.1), 200, 10),
    Scenario("10 levels of 15 rows, three classes", partial(many_levels, 10, 15, 3), 300),
    Scenario("40 levels of 10 rows", partial(many_levels, 40, 10, 2), 300),
    Scenario("20 columns, 100 rows, Firth's method", partial(many_columns, 100, 20, "firth"), 100),
    Scenario("19 more columns, 100 rows", partial(more_columns, 100, 19), 300),
    Scenario("19 more columns, 400 rows", partial(more_columns, 400, 19), 300),
    Scenario("20 columns, 400 rows", partial(many_columns, 400, 20, "auto"), 300),
    Scenario("three classes, 150 rows", partial(three_classes, 150), 300, 10),
]
