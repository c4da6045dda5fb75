"""Intervals and tests after missing="multiple", with about 40% of x missing at random.

Whether x is missing depends on the outcome and on z, so that the complete rows alone are biased.
A scenario that loses its values otherwise says so.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

N_ROWS = 1000
N_CLUSTERS = 50
CLUSTERS = np.arange(N_ROWS) % N_CLUSTERS
IMPUTATIONS = 5  # few, which tries the degrees of freedom hardest


@dataclass(frozen=True, slots=True)
class Study:
    formula: str
    whole: pd.DataFrame  # before any value is lost
    truths: dict[str, float]  # by term; of several logits, in the last
    keywords: dict[str, Any] = field(default_factory=dict)
    # The chance that each value is missing, by column. By default that of x, as above.
    gaps: dict[str, Any] = field(default_factory=dict)

    def fit(self, rng: np.random.Generator) -> oddsmith.Model:
        table = self.whole.copy()
        log_odds = np.where(table["y"], -0.2 + 0.7 * table["z"], -0.9 - 0.35 * table["z"])
        gaps = self.gaps or {"x": expit(log_odds)}
        for name, chance in gaps.items():
            table[name] = table[name].mask(rng.random(len(table)) < chance)
        return oddsmith.fit(
            self.formula,
            table,
            missing="multiple",
            imputations=IMPUTATIONS,
            seed=int(rng.integers(2**31)),
            **self.keywords,
        )


def predictors(rng: np.random.Generator, n: int = N_ROWS) -> tuple[np.ndarray, np.ndarray]:
    """x and z, standard normal, with a correlation of a half."""
    noise, z = rng.standard_normal((2, n))
    return 0.5 * z + np.sqrt(0.75) * noise, z


def table_of(rng: np.random.Generator, score: np.ndarray, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame(columns | {"y": (score + rng.logistic(size=len(score)) > 0) * 1})


def clustered_table(rng: np.random.Generator, score: np.ndarray, **columns: Any) -> pd.DataFrame:
    """The errors are logistic, and correlated within clusters, so the marginal model holds."""
    normal = 0.5 * rng.normal(size=N_CLUSTERS)[CLUSTERS] + np.sqrt(0.75) * rng.normal(size=N_ROWS)
    return pd.DataFrame(columns | {"site": CLUSTERS, "y": (score + logit(ndtr(normal)) > 0) * 1})


def linear(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    return Study("y ~ x + z", table_of(rng, 0.8 * x + 0.4 * z, x=x, z=z), {"x": 0.8, "z": 0.4})


def interaction(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    table = table_of(rng, 0.5 * x + 0.4 * z + 0.7 * x * z, x=x, z=z)
    return Study("y ~ x * z", table, {"x": 0.5, "x:z": 0.7})


def both_with_gaps(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    z = (z > 0) * 1.0
    table = table_of(rng, -0.3 * x + 0.4 * z + x * z, x=x, z=z)
    chance = 0.2 + 0.15 * table["y"]
    return Study("y ~ x * z", table, {"z": 0.4, "x:z": 1.0}, gaps={"x": chance, "z": chance})


def square(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    table = table_of(rng, -1 + 0.2 * x + 0.6 * x**2 + 0.4 * z, x=x, z=z)
    return Study("y ~ x + I(x**2) + z", table, {"x": 0.2, "I(x ** 2)": 0.6})


def logarithm(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    table = table_of(rng, 0.8 * x + 0.4 * z, x=np.exp(1.3 * x), z=z)
    return Study("y ~ log(x) + z", table, {"log(x)": 0.8 / 1.3, "z": 0.4})


def curved_confounder(rng: np.random.Generator) -> Study:
    noise, z = rng.standard_normal((2, N_ROWS))
    x = 0.7 * z**2 + noise
    table = table_of(rng, -1 + 0.3 * x + 0.7 * z**2, x=x, z=z)
    return Study("y ~ x + z + I(z**2)", table, {"x": 0.3, "I(z ** 2)": 0.7})


def category(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    level = np.searchsorted([-0.5, 0.5, 1.5], x)
    score = np.array([-0.5, -0.2, 0.1, 0.7])[level] + 0.4 * z
    table = table_of(rng, score, x=np.array(list("abcd"), object)[level], z=z)
    return Study("y ~ x + z", table, {"x[T.b]": 0.3, "x[T.d]": 1.2})


def rating(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    x = np.searchsorted([-2, -0.7, 0.7, 2], x + z)
    return Study("y ~ x + z", table_of(rng, -2 + x + 0.4 * z, x=x, z=z), {"x": 1.0, "z": 0.4})


def few_rows(rng: np.random.Generator) -> Study:
    x, z = predictors(rng, 150)
    return Study("y ~ x + z", table_of(rng, 0.8 * x + 0.4 * z, x=x, z=z), {"x": 0.8, "z": 0.4})


def missing_together(rng: np.random.Generator) -> Study:
    """Body mass index and weight are lost in the same rows, and with height each fixes the other."""
    x, z = predictors(rng)
    bmi, height = 26 + 4 * x, rng.normal(1.7, 0.09, N_ROWS)
    table = table_of(rng, 0.8 * x + 0.4 * z, bmi=bmi, z=z, height=height, kg=bmi * height**2)
    lost = rng.random(N_ROWS) < 0.3 + 0.2 * table["y"]
    keywords = {"auxiliary": ["kg", "height"]}
    return Study("y ~ bmi + z", table, {"bmi": 0.2, "z": 0.4}, keywords, {"bmi": lost, "kg": lost})


def constant_in_clusters(rng: np.random.Generator) -> Study:
    """A third of the clusters have no x, and the others lack it in some rows."""
    x, z = rng.normal(size=N_CLUSTERS)[CLUSTERS], rng.normal(size=N_ROWS)
    table = clustered_table(rng, 0.8 * x + 0.4 * z, x=x, z=z)
    chance = np.where(rng.random(N_CLUSTERS) < 1 / 3, 1, 0.3)[CLUSTERS]
    return Study("y ~ x + z", table, {"x": 0.8}, {"cluster": "site"}, {"x": chance})


def varying_in_clusters(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    x = np.sqrt(0.5) * (x + rng.normal(size=N_CLUSTERS)[CLUSTERS])
    table = clustered_table(rng, 0.8 * x + 0.4 * z, x=x, z=z)
    return Study("y ~ x + z", table, {"x": 0.8, "z": 0.4}, {"cluster": "site"})


def lost_by_cluster(rng: np.random.Generator) -> Study:
    """x varies within clusters, and a third of them did not measure it."""
    lost = rng.random(N_CLUSTERS) < 1 / 3
    return replace(varying_in_clusters(rng), gaps={"x": lost[CLUSTERS]})


def ordinal(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    latent = 0.8 * x + 0.4 * z + 0.5 * x * z + rng.logistic(size=N_ROWS)
    table = pd.DataFrame({"x": x, "z": z, "y": np.searchsorted([-0.5, 0.5, 2], latent)})
    return Study("y ~ x * z", table, {"x": 0.8, "x:z": 0.5}, {"multiclass": "ordinal"})


def softmax(rng: np.random.Generator) -> Study:
    x, z = predictors(rng)
    scores = np.array([0 * x, -0.6 * x + 0.3 * z, -0.7 + 0.5 * x + 0.5 * x**2])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
    table = pd.DataFrame({"x": x, "z": z, "y": y})
    return Study("y ~ x + I(x**2) + z", table, {"x": 0.5, "I(x ** 2)": 0.5})


def survey(rng: np.random.Generator) -> Study:
    """x differs by stratum, and events are sampled at twice the rate in half of the strata."""
    n = 4 * N_ROWS
    x, z = predictors(rng, n)
    unit = rng.integers(N_CLUSTERS, size=n)
    stratum = unit % 4
    x = x + 0.4 * (stratum - 1.5) + 0.4 * rng.normal(size=N_CLUSTERS)[unit]
    table = table_of(rng, -0.5 + 0.8 * x + 0.4 * z, x=x, z=z, stratum=stratum, unit=unit)
    rate = np.array([0.1, 0.15, 0.25, 0.3])[stratum] * (1 + table["y"] * (stratum % 2))
    table = table.assign(weight=1 / rate)[rng.random(n) < rate]
    design = {"weights": "weight", "strata": "stratum", "cluster": "unit"}
    chance = 0.15 + 0.1 * table["stratum"] + 0.15 * table["y"]
    return Study("y ~ x + z", table, {"Intercept": -0.5, "x": 0.8}, design, {"x": chance})


def auxiliary(rng: np.random.Generator) -> Study:
    """The gaps depend on a proxy of x, which the outcome also affects and the formula lacks."""
    x, z = predictors(rng)
    table = table_of(rng, 0.8 * x + 0.4 * z, x=x, z=z)
    table["proxy"] = x + 0.5 * table["y"] + 0.7 * rng.normal(size=N_ROWS)
    chance = expit(-0.7 + table["proxy"] * np.where(table["y"], 1, -0.5))
    return Study("y ~ x + z", table, {"x": 0.8, "z": 0.4}, {"auxiliary": ["proxy"]}, {"x": chance})


def coefficients(
    make: Callable[[np.random.Generator], Study], rng: np.random.Generator
) -> Verdicts:
    study = make(rng)
    rows = study.fit(rng).coefficients().drop_duplicates("term", keep="last").set_index("term")
    return {
        term: covers(rows.at[term, "wald_low"], rows.at[term, "wald_high"], truth)
        for term, truth in study.truths.items()
    }


def spline(rng: np.random.Generator) -> Verdicts:
    """The true curve is a parabola, which a cubic spline holds whatever its knots."""
    model = replace(square(rng), formula="y ~ bs(x, df=4) + z").fit(rng)
    verdicts = {}
    for value in (-1.5, 1.5):
        row = model.odds_ratio("x", value, 0).iloc[0]
        truth = np.exp(0.2 * value + 0.6 * value**2)
        verdicts[f"odds ratio of x = {value} to 0"] = covers(row["low"], row["high"], truth)
    return verdicts


def averages(rng: np.random.Generator) -> Verdicts:
    """Marginal effects and adjusted risks are averages over the table's own rows."""
    study = square(rng)
    model, x, z = study.fit(rng), study.whole["x"], study.whole["z"]

    def risk(x: Any, z: Any) -> Any:
        return expit(-1 + 0.2 * x + 0.6 * x**2 + 0.4 * z)

    effect = model.marginal_effects().set_index("term").loc["x"]
    slope = np.mean(risk(x, z) * (1 - risk(x, z)) * (0.2 + 1.2 * x))
    adjusted = model.risks("x", [0, 1.5]).to_frame().iloc[1]
    low, high = risk(0, z).mean(), risk(1.5, z).mean()
    one = model.predict_interval({"x": 1, "z": 0}).iloc[0]
    return {
        "marginal effect": covers(effect["low"], effect["high"], slope),
        **{
            f"adjusted {key}": covers(adjusted[f"{key}_low"], adjusted[f"{key}_high"], truth)
            for key, truth in {"risk": high, "difference": high - low, "ratio": high / low}.items()
        },
        "one row's probability": covers(one["low_1"], one["high_1"], risk(1, 0)),
    }


def joint_tests(rng: np.random.Generator) -> Verdicts:
    """The effect of x is a straight line, and a category that is related to x has none."""
    x, z = predictors(rng)
    level = np.searchsorted([-1, 0, 1], x + rng.normal(size=N_ROWS))
    table = table_of(rng, 0.8 * x + 0.4 * z, x=x, z=z, g=np.array(list("abcd"), object)[level])
    chance = 0.2 + 0.2 * table["y"]
    model = Study("y ~ rcs(x, 4) + z + g", table, {}, gaps={"x": chance, "g": chance}).fit(rng)
    return {
        "D1 of a category": accepts(model.term_tests().set_index("term").at["g", "p_value"]),
        "D1 of non-linearity": accepts(model.nonlinearity_tests()["p_value"].iloc[0]),
    }


SCENARIOS = [
    Scenario("a straight line", partial(coefficients, linear), 170),
    Scenario("an interaction", partial(coefficients, interaction), 170),
    Scenario("an interaction, both with gaps", partial(coefficients, both_with_gaps), 170, 20),
    Scenario("a square", partial(coefficients, square), 170, 30),
    Scenario("a spline", spline, 170),
    Scenario("a logarithm", partial(coefficients, logarithm), 170),
    Scenario("a curved confounder", partial(coefficients, curved_confounder), 170),
    Scenario("a category", partial(coefficients, category), 170),
    Scenario("a rating", partial(coefficients, rating), 170),
    Scenario("150 rows", partial(coefficients, few_rows), 170),
    Scenario("variables missing together", partial(coefficients, missing_together), 100),
    Scenario("constant in clusters", partial(coefficients, constant_in_clusters), 120, 15),
    Scenario("varying in clusters", partial(coefficients, varying_in_clusters), 120),
    Scenario("lost by cluster", partial(coefficients, lost_by_cluster), 60),
    Scenario("ordered classes", partial(coefficients, ordinal), 120, 10),
    Scenario("unordered classes", partial(coefficients, softmax), 170),
    Scenario("a survey", partial(coefficients, survey), 120),
    Scenario("an auxiliary variable", partial(coefficients, auxiliary), 170, 15),
    Scenario("marginal effects and risks", averages, 170, 15),
    Scenario("tests of terms", joint_tests, 170, 15),
]
