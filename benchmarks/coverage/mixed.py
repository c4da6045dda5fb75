"""Mixed models: small groups, nested and crossed ones, slopes, and few groups.

In every design x varies within the groups g, and arm only between the outermost groups. The columns
noise (within) and spare (between) have no effect, and neither has the grouping idle.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import oddsmith
from benchmarks.coverage.simulation import Scenario, Verdicts, accepts, covers

X, ARM = 0.7, 0.6  # log-odds ratios
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


@dataclass(frozen=True, slots=True)
class Design:
    n_groups: int
    size: int
    deviation: float
    intercept: float = -0.5
    slope: float = 0.0  # the deviation of x's effect
    second: str = ""  # "nested" or "crossed": how the grouping h lies
    n_second: int = 1
    second_deviation: float = 0.0

    @property
    def random(self) -> str:
        return ("(1 + x | g)" if self.slope else "(1 | g)") + " + (1 | h)" * bool(self.second)

    @property
    def deviations(self) -> dict[tuple[str, str], float]:
        every = {("g", "Intercept"): self.deviation, ("g", "x"): self.slope}
        every["h", "Intercept"] = self.second_deviation
        return {key: value for key, value in every.items() if value}

    def draw(self, rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """The rows with their true probabilities, and each grouping's true intercepts."""
        n = self.n_groups * self.size
        g = np.arange(n) // self.size
        h = rng.integers(self.n_second, size=n) if self.second == "crossed" else g % self.n_second
        outermost = h if self.second == "nested" else g
        x, noise = rng.normal(size=(2, n))
        effects = {
            "g": rng.normal(0, self.deviation, self.n_groups),
            "h": rng.normal(0, self.second_deviation, self.n_second),
        }
        slopes = X + rng.normal(0, self.slope, self.n_groups)
        arm = outermost % 2
        p = expit(self.intercept + slopes[g] * x + ARM * arm + effects["g"][g] + effects["h"][h])
        columns = {"g": g, "h": h, "x": x, "noise": noise, "arm": arm, "p": p}
        columns |= {"idle": rng.integers(12, size=n), "y": (rng.random(n) < p) * 1}
        columns["spare"] = rng.normal(size=self.n_groups)[outermost]
        return pd.DataFrame(columns), effects

    def risk(self, x: np.ndarray, arm: int) -> np.ndarray:
        """The true probability, averaged over new groups."""
        spread = np.sqrt(self.deviation**2 + self.second_deviation**2 + (self.slope * x) ** 2)
        scores = self.intercept + X * x + ARM * arm + np.outer(NODES, spread)
        return WEIGHTS @ expit(scores) / WEIGHTS.sum()


def intervals(design: Design, rng: np.random.Generator) -> Verdicts:
    table, effects = design.draw(rng)
    model = oddsmith.fit(f"y ~ x + arm + {design.random}", table)
    verdicts: dict[str, bool | None] = {}
    fixed = model.coefficients().set_index("term")
    for term, truth in {"Intercept": design.intercept, "x": X, "arm": ARM}.items():
        verdicts[term] = covers(*fixed.loc[term, ["wald_low", "wald_high"]], truth)
    found = model.variances().set_index(["group", "term"])
    for (group, term), truth in design.deviations.items():
        limits = found.loc[(group, term), ["low", "high"]]
        verdicts[f"SD of {term} by {group}"] = covers(*limits, truth)
    verdicts |= _of_groups(design, model.summary().to_dict())

    x = table["x"].to_numpy()
    marginal = model.marginal_effects().query("term == 'arm'").iloc[-1]
    difference = (design.risk(x, 1) - design.risk(x, 0)).mean()
    verdicts["marginal effect of arm"] = covers(marginal["low"], marginal["high"], difference)
    new = model.predict_interval(pd.DataFrame({"x": [1.0], "arm": 1, "g": -1, "h": -1})).iloc[0]
    risk = design.risk(np.ones(1), 1)[0]
    verdicts["probability in a new group"] = covers(new["low_1"], new["high_1"], risk)
    # These two hold on average over the groups, so each draw is judged by one row at random.
    row = table.iloc[[rng.integers(len(table))]]
    known = model.predict_interval(row).iloc[0]
    verdicts["probability in a known group"] = covers(
        known["low_1"], known["high_1"], row["p"].item()
    )
    estimated = model.group_effects().query("term == 'Intercept'").set_index(["group", "level"])
    for group in ("g", "h") if design.second else ("g",):
        level = row[group].item()
        limits = estimated.loc[(group, str(level)), ["low", "high"]]
        verdicts[f"effect of a group of {group}"] = covers(*limits, effects[group][level])
    return verdicts


def _of_groups(design: Design, summary: dict) -> Verdicts:
    first, variance = summary["groups"][0], design.deviation**2
    truths = {
        "icc": variance / (variance + math.pi**2 / 3),
        "median_odds_ratio": math.exp(math.sqrt(2 * variance) * ndtri(0.75)),
    }
    verdicts = {
        name: covers(first[f"{name}_low"], first[f"{name}_high"], truth)
        for name, truth in truths.items()
        if f"{name}_low" in first
    }
    for row in summary["correlations"]:
        limits = (math.nan if row[side] is None else row[side] for side in ("low", "high"))
        verdicts["correlation"] = covers(*limits, 0.0)
    return verdicts


def term_tests(design: Design, rng: np.random.Generator) -> Verdicts:
    model = oddsmith.fit(f"y ~ x + noise + spare + {design.random}", design.draw(rng)[0])
    tests, fixed = model.term_tests().set_index("term"), model.coefficients().set_index("term")
    profile = model.coefficients(interval="profile").set_index("term")
    return {
        "likelihood-ratio test within groups": accepts(tests.loc["noise", "p_value"]),
        "likelihood-ratio test between groups": accepts(tests.loc["spare", "p_value"]),
        "Wald test between groups": accepts(fixed.loc["spare", "p_value"]),
        "profile between groups": covers(*profile.loc["spare", ["profile_low", "profile_high"]], 0),
    }


def variance_test(design: Design, added: str, rng: np.random.Generator) -> Verdicts:
    table, formula = design.draw(rng)[0], f"y ~ x + arm + {design.random}"
    test = oddsmith.fit(f"{formula} + {added}", table).compare(oddsmith.fit(formula, table))
    return {f"test of {added}": accepts(test["p_value"].item())}


PAIRS = Design(400, 2, 1.5, intercept=-3.0)
TEN = Design(10, 40, 0.8)
SCENARIOS = [
    Scenario("pairs with a rare outcome", partial(intervals, PAIRS), 250, 20),
    Scenario("six groups", partial(intervals, Design(6, 60, 0.8)), 300),
    Scenario("six groups that differ little", partial(intervals, Design(6, 40, 0.4)), 300),
    Scenario("ten groups", partial(intervals, TEN), 400, 40),
    Scenario("twenty-four groups", partial(intervals, Design(24, 25, 0.8)), 300),
    Scenario(
        "two visits in twenty sites",
        partial(intervals, Design(160, 2, 1.5, -1.5, 0, "nested", 20, 0.7)),
        100,
        3,
    ),
    Scenario(
        "classes in twelve schools",
        partial(intervals, Design(36, 12, 0.6, -0.5, 0, "nested", 12, 0.7)),
        120,
    ),
    Scenario(
        "subjects by items",
        partial(intervals, Design(100, 5, 1.3, -0.5, 0, "crossed", 25, 0.8)),
        120,
        6,
    ),
    Scenario("a slope with five visits", partial(intervals, Design(100, 5, 1.2, slope=0.8)), 100),
    Scenario("a slope in twelve groups", partial(intervals, Design(12, 40, 0.8, slope=0.6)), 100),
    Scenario("term tests in pairs", partial(term_tests, PAIRS), 120),
    Scenario("term tests in ten groups", partial(term_tests, TEN), 300, 20),
    Scenario("a null grouping beside pairs", partial(variance_test, PAIRS, "(1 | idle)"), 40),
    Scenario("a null slope in ten groups", partial(variance_test, TEN, "(0 + x | g)"), 100),
]
