"""Few clusters, uneven clusters and few treated clusters; and the sandwiches of independent rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, softmax

import oddsmith
from benchmarks.coverage import _population as population
from benchmarks.coverage._population import INTERCEPT, OF_T, OF_X, TERMS
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

WITH_SIX = 0.90
UNEVEN = np.array([8, 10, 14, 18, 24, 32, 42, 56, 76, 120])


def even(count: int, size: int = 40) -> np.ndarray:
    return np.full(count, size)


def everything(
    sizes: np.ndarray, n_treated: int | None, rng: np.random.Generator, **keywords: Any
) -> Verdicts:
    table = population.clustered_rows(rng, sizes, n_treated)
    model = oddsmith.fit(f"y ~ {TERMS}", table, **(keywords or {"cluster": "cluster"}))
    share = 0.5 if n_treated is None else n_treated / len(sizes)
    fixed = np.ones(len(table)) if keywords else None  # only clusters are taken as a sample
    verdicts = population.of_everything(model, table, share, weights=fixed)
    return {**verdicts, **population.of_subgroups(model)}


def coefficients(
    sizes: np.ndarray, n_treated: int, rng: np.random.Generator, n_levels: int = 3, **keywords: Any
) -> Verdicts:
    table = population.clustered_rows(rng, sizes, n_treated, n_levels=n_levels)
    model = oddsmith.fit(f"y ~ {TERMS}", table, cluster="cluster", **keywords)
    return population.of_coefficients(model)


def category_of_clusters(counts: list[int], rng: np.random.Generator) -> Verdicts:
    """Each level of g is given to that many whole clusters."""
    table = population.clustered_rows(rng, even(sum(counts), 30), None)
    table["g"] = np.array(list("abcdefgh"))[: len(counts)].repeat(counts)[table["cluster"]]
    return population.of_coefficients(oddsmith.fit(f"y ~ {TERMS}", table, cluster="cluster"))


def empty_cell(rng: np.random.Generator) -> Verdicts:
    """A flag on a few rows has no events, so Firth's method steps in."""
    table = population.clustered_rows(rng, even(10), 5)
    table["flag"] = (rng.random(len(table)) < 0.03) * 1
    table["y"] *= 1 - table["flag"]
    return population.of_coefficients(oddsmith.fit(f"y ~ {TERMS} + flag", table, cluster="cluster"))


def imputed(rng: np.random.Generator) -> Verdicts:
    table = population.clustered_rows(rng, even(10), 5)
    table["x"] = table["x"].mask(rng.random(len(table)) < 0.15)
    keywords: dict[str, Any] = {"cluster": "cluster", "missing": "multiple", "imputations": 5}
    return population.of_coefficients(oddsmith.fit(f"y ~ {TERMS}", table, **keywords))


def ordinal(rng: np.random.Generator) -> Verdicts:
    table = population.clustered_rows(rng, UNEVEN, 4)
    latent = OF_T * table["t"] + OF_X * table["x"] + logit(table["chance"])
    table["y"] = np.digitize(latent, [-0.8, 0.3, 1.3])
    model = oddsmith.fit(f"y ~ {TERMS}", table, cluster="cluster", multiclass="ordinal")
    return population.of_coefficients(model)


def three_classes(rng: np.random.Generator) -> Verdicts:
    table = population.clustered_rows(rng, even(10, 60), 4)
    score = INTERCEPT + OF_T * table["t"] + OF_X * table["x"]
    below = softmax(np.outer(score, [0, 1, -0.5]), axis=1).cumsum(axis=1)
    table["y"] = (table[["chance"]].to_numpy() > below).sum(axis=1)
    return population.of_coefficients(oddsmith.fit(f"y ~ {TERMS}", table, cluster="cluster"))


def matched(rng: np.random.Generator) -> Verdicts:
    """Each cluster's sets of three have a slope of their own, whose mean is zero."""
    cluster = np.arange(len(UNEVEN)).repeat(UNEVEN)
    x = rng.normal(size=(len(cluster), 3))
    utility = rng.normal(0, 0.5, len(UNEVEN))[cluster, None] * x + rng.gumbel(size=x.shape)
    columns = {"y": (utility == utility.max(axis=1, keepdims=True)).ravel(), "x": x.ravel()}
    table = pd.DataFrame(columns).assign(set=np.arange(x.size) // 3, cluster=cluster.repeat(3))
    row = oddsmith.fit("y ~ x", table, matched="set", cluster="cluster").coefficients().iloc[0]
    return {"coefficient of x": covers(row["wald_low"], row["wald_high"], 0)}


def crude(rng: np.random.Generator) -> Verdicts:
    table = population.clustered_rows(rng, UNEVEN, 3)
    table["y"] = (table["chance"] < population.risk(table["t"].to_numpy(), 0)) * 1
    model = oddsmith.fit("y ~ t + x", table, cluster="cluster")
    row = model.table().to_frame().dropna(subset="crude_low").iloc[0]
    smaller = oddsmith.fit("y ~ t", table, cluster="cluster")
    return {
        "crude odds ratio of t": covers(row["crude_low"], row["crude_high"], np.exp(OF_T)),
        "comparison of two models": accepts(model.compare(smaller)["p_value"][0]),
    }


SCENARIOS = [
    Scenario("six clusters", partial(everything, even(6), 3), 200, 20, WITH_SIX),
    Scenario("ten clusters", partial(everything, even(10), 5), 200),
    Scenario("ten uneven clusters, three treated", partial(everything, UNEVEN, 3), 200),
    Scenario("six uneven, two treated", partial(coefficients, UNEVEN[4:], 2), 400, 0, WITH_SIX),
    Scenario("thirty clusters, two treated", partial(coefficients, even(30, 20), 2), 400, 60),
    Scenario("ten clusters, one treated", partial(coefficients, even(10), 1), 300),
    Scenario("400 small clusters, four treated", partial(coefficients, even(400, 8), 4), 150),
    Scenario("a test of six levels", partial(coefficients, even(15), 7, n_levels=6), 400),
    Scenario("three arms of four clusters", partial(category_of_clusters, [4, 4, 4]), 400),
    Scenario("one arm of two clusters", partial(category_of_clusters, [9, 9, 9, 2]), 400),
    Scenario("Firth's method", partial(coefficients, even(10, 20), 5, method="firth"), 300),
    Scenario("an empty cell", empty_cell, 200),
    Scenario("imputation", imputed, 100),
    Scenario("ordinal", ordinal, 300),
    Scenario("three classes", three_classes, 300),
    Scenario("matched sets", matched, 400),
    Scenario("crude fits and comparisons", crude, 250),
    Scenario("HC0, 300 rows", partial(everything, even(300, 1), None, cov="HC0"), 150),
    Scenario("HC1, 300 rows", partial(everything, even(300, 1), None, cov="HC1"), 150),
]
