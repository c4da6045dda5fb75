"""The intervals of an evaluation. The truth is how the fitted model does on a large population.

The calibration slope and the figures of the bootstrap have no intervals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, covers

COLUMNS = ["x0", "x1", "x2", "x3"]
POPULATION = 20_000  # rows, each counted as both classes in proportion to its probability
THRESHOLD = 0.3


@dataclass(frozen=True)
class World:
    """The log-odds are intercept + slope (x0 + x1). The other columns are noise."""

    intercept: float
    slope: float

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        return expit(self.intercept + self.slope * (X[:, 0] + X[:, 1]))

    def rows(self, rng: np.random.Generator, n: int, size: int = 1) -> pd.DataFrame:
        """Clusters of `size` rows share part of each predictor, and of the outcome's noise."""
        site = np.arange(n) // size
        normal = 0.6 * rng.normal(size=(n, 5))[site] + 0.8 * rng.normal(size=(n, 5))
        y = ndtr(normal[:, 4]) < self.probabilities(normal)
        return pd.DataFrame(normal[:, :4], columns=COLUMNS).assign(y=y * 1, site=site)


USUAL, RARE, WEAK = World(-1, 0.8), World(-3.5, 1.5), World(-0.8, 0.1)


@cache
def population() -> np.ndarray:
    half = np.random.default_rng(0).normal(size=(POPULATION // 2, len(COLUMNS)))
    return np.vstack([half, -half])


def true_figures(model: oddsmith.Model, world: World) -> dict[str, float]:
    coef = model.coefficients().set_index("term")["estimate"]
    scores = coef["Intercept"] + population() @ coef.reindex(COLUMNS, fill_value=0).values
    order = scores.argsort()
    predicted, p = expit(scores[order]), world.probabilities(population())[order]
    called, q = predicted >= THRESHOLD, 1 - p
    with np.errstate(invalid="ignore"):
        return {
            "auc": p @ (q.cumsum() - q / 2) / (p.sum() * q.sum()),
            "sensitivity": p @ called / p.sum(),
            "specificity": q @ ~called / q.sum(),
            "ppv": p @ called / called.sum(),
            "npv": q @ ~called / (~called).sum(),
            "observed_expected": p.sum() / predicted.sum(),
        }


def judged(figures: dict[str, float], truths: dict[str, float]) -> dict[str, bool | None]:
    return {
        key: covers(figures[f"{key}_low"], figures[f"{key}_high"], truth)
        for key, truth in truths.items()
        if not np.isnan(truth)
    }


@cache
def given_models(world: World) -> tuple[oddsmith.Model, oddsmith.Model, dict[str, float], float]:
    """A model of the true columns and one of x0 alone; the first's figures; their AUCs' difference."""
    table = world.rows(np.random.default_rng(1), 200_000)
    model, other = (oddsmith.fit(f, table, threshold=THRESHOLD) for f in ("y ~ x0 + x1", "y ~ x0"))
    truths = true_figures(model, world)
    # As after saving, they have no training rows to look for among the test data.
    model, other = (oddsmith.Model(own._fitted) for own in (model, other))
    return model, other, truths, truths["auc"] - true_figures(other, world)["auc"]


def on_test_data(
    world: World,
    draw: Callable[[World, np.random.Generator], pd.DataFrame],
    rng: np.random.Generator,
    **keywords: str,
) -> Verdicts:
    model, other, truths, difference = given_models(world)
    table = draw(world, rng)
    result = model.evaluate(table, **keywords)
    delong = result.compare(other.evaluate(table, **keywords)).to_frame().iloc[0]
    verdicts = judged(result.metrics, truths)
    verdicts["DeLong's difference"] = covers(delong["low"], delong["high"], difference)
    # The model is calibrated, so the true rate is the predicted one.
    for name, points in (("group", result.calibration()), ("curve", result.calibration_curve())):
        if len(points):
            point = points.iloc[len(points) * 3 // 4]
            verdicts[f"calibration {name}"] = covers(*point[["low", "high", "predicted"]])
    return verdicts


def simple(n: int, size: int, world: World, rng: np.random.Generator) -> pd.DataFrame:
    return world.rows(rng, n, size)


def unequal(world: World, rng: np.random.Generator) -> pd.DataFrame:
    """Events, and rows with a high x0, are sampled more often."""
    table = world.rows(rng, 1500)
    chance = np.where(table["y"], 0.5, 0.15) * np.where(table["x0"] > 0, 1.5, 0.4)
    return table.assign(w=1 / chance)[rng.random(len(table)) < chance]


def out_of_fold(world: World, n: int, size: int, rng: np.random.Generator) -> Verdicts:
    table, groups = world.rows(rng, n, size), "site" if size > 1 else None
    model, other = (
        oddsmith.fit(formula, table, threshold=THRESHOLD, groups=groups)
        for formula in ("y ~ x0 + x1 + x2 + x3", "y ~ x0 + x1")
    )
    result, truths = model.evaluate(), true_figures(model, world)
    delong = result.compare(other.evaluate()).to_frame().iloc[0]
    difference = truths["auc"] - true_figures(other, world)["auc"]
    return judged(result.metrics, truths) | {
        "DeLong's difference": covers(delong["low"], delong["high"], difference)
    }


SCENARIOS = [
    Scenario("test data, 300 rows", partial(on_test_data, USUAL, partial(simple, 300, 1)), 300, 15),
    Scenario("test data, 15 events", partial(on_test_data, RARE, partial(simple, 150, 1)), 300, 15),
    Scenario(
        "test data, 10 clusters",
        partial(on_test_data, USUAL, partial(simple, 400, 40), groups="site"),
        300,
    ),
    Scenario(
        "test data, sampling weights", partial(on_test_data, USUAL, unequal, weights="w"), 300
    ),
    Scenario("out of fold, 200 rows", partial(out_of_fold, USUAL, 200, 1), 250, 5),
    Scenario("out of fold, a weak model", partial(out_of_fold, WEAK, 200, 1), 250),
    Scenario("out of fold, 25 clusters", partial(out_of_fold, USUAL, 400, 16), 250),
]
