"""Stratified samples of units whose covariates differ, with rows drawn according to their outcome."""

from functools import partial

import numpy as np
import pandas as pd

import oddsmith
from benchmarks.coverage import _population as population
from benchmarks.coverage._population import TERMS
from benchmarks.coverage.simulation import Scenario, Verdicts

WITH_SIX = 0.90
CORRELATION = 0.05  # of the latent outcome within a unit
DESIGN = {"weights": "w", "strata": "stratum", "cluster": "cluster"}


def sample(
    rng: np.random.Generator, n_strata: int, per_stratum: int, n_treated: int | None, n_levels: int
) -> pd.DataFrame:
    sizes = rng.integers(40, 100, n_strata * per_stratum)
    table = population.clustered_rows(rng, sizes, n_treated, CORRELATION, n_levels)
    chance = np.where(table["y"], 0.8, 0.5) * rng.uniform(0.6, 1.2, len(table))
    table = table.assign(w=1 / chance, stratum=table["cluster"] // per_stratum)
    return table[rng.random(len(table)) < chance]


def everything(
    n_strata: int, per_stratum: int, n_treated: int | None, rng: np.random.Generator
) -> Verdicts:
    table = sample(rng, n_strata, per_stratum, n_treated, 3)
    model = oddsmith.fit(f"y ~ {TERMS}", table, **DESIGN)
    share = 0.5 if n_treated is None else n_treated / (n_strata * per_stratum)
    verdicts = population.of_everything(model, table, share, shares=True)
    return {**verdicts, **population.of_subgroups(model)}


def levels(n_strata: int, n_levels: int, rng: np.random.Generator) -> Verdicts:
    table = sample(rng, n_strata, 2, None, n_levels)
    return population.of_coefficients(oddsmith.fit(f"y ~ {TERMS}", table, **DESIGN))


def subset(rng: np.random.Generator) -> Verdicts:
    """The subset leaves some units with no rows."""
    table = sample(rng, 20, 2, None, 3)
    table["inside"] = (population.normals(rng, table["cluster"].to_numpy(), 0.7) > -0.3) * 1
    model = oddsmith.fit(f"y ~ {TERMS}", table, subset="inside == 1", **DESIGN)
    return population.of_everything(model, table, 0.5, shares=True)


def imputed(rng: np.random.Generator) -> Verdicts:
    table = sample(rng, 10, 2, None, 3)
    with_gaps = table.assign(x=table["x"].mask(rng.random(len(table)) < 0.15))
    model = oddsmith.fit(f"y ~ {TERMS}", with_gaps, missing="multiple", imputations=5, **DESIGN)
    return population.of_everything(model, table, 0.5, shares=True)


SCENARIOS = [
    Scenario("twenty strata of two units", partial(everything, 20, 2, None), 200, 25),
    Scenario("five strata of two units, five treated", partial(everything, 5, 2, 5), 200),
    Scenario("one stratum of six units", partial(everything, 1, 6, 3), 200, 0, WITH_SIX),
    Scenario("forty units, three treated", partial(everything, 20, 2, 3), 150),
    Scenario("a test of four levels on 16 df", partial(levels, 16, 4), 400),
    Scenario("a test of eight levels on 16 df", partial(levels, 16, 8), 400, 60),
    Scenario("a subset", subset, 200),
    Scenario("imputation", imputed, 80),
]
