"""Limits and tests with few groups. With 20,000 trials a group's log-odds are as good as known,
so least squares on them is the truth.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import oddsmith

TRIALS = 20_000


def large_groups(count, arms):
    rng = np.random.default_rng(4)
    arm = np.arange(count) % arms
    y = rng.binomial(TRIALS, expit(rng.normal(0.8 * arm - 1, 0.5)))
    table = pd.DataFrame({"g": np.arange(count), "arm": arm, "n": TRIALS, "y": y})
    return table, [logit(y[arm == level] / TRIALS) for level in range(arms)]


def eight_groups():
    rng = np.random.default_rng(1)
    g, x = np.arange(240) // 30, rng.normal(size=240)
    table = pd.DataFrame({"g": g, "x": x, "f": rng.choice(list("abc"), 240), "arm": g % 2})
    table["h"] = rng.integers(30, size=240)
    return table.assign(y=(x + rng.normal(size=8)[g] + rng.logistic(size=240) > 0) * 1)


@pytest.mark.parametrize("count", [6, 24])
def test_the_limits_asked_of_a_profile_are_those_of_a_t_test(count):
    table, (first, second) = large_groups(count, 2)
    model = oddsmith.fit("y ~ arm + (1 | g)", table, trials="n")
    found = model.coefficients(interval="profile").loc[1, ["profile_low", "profile_high"]]
    assert_allclose(found.tolist(), stats.ttest_ind(second, first).confidence_interval(), atol=5e-3)
    assert model.term_tests()["p_value"][0] == pytest.approx(model.coefficients()["p_value"][1])


def test_a_term_of_several_columns_is_tested_as_by_an_analysis_of_variance():
    table, arms = large_groups(6, 3)
    model = oddsmith.fit("y ~ C(arm) + (1 | g)", table, trials="n")
    test, anova = model.term_tests().iloc[0], stats.f_oneway(*arms)
    assert test["f"] * 3 / 6 == pytest.approx(anova.statistic, rel=5e-3)
    assert test["p_value"] == pytest.approx(anova.pvalue, abs=0.015)
    assert "undefined" not in str(model)


@pytest.mark.filterwarnings("ignore:The prediction is doubtful")  # the group is new
@pytest.mark.parametrize(
    ("usual", "recoded"),
    [("x + f", "0 + x + f"), ("x + f * arm", "0 + x + f + f:arm"), ("x + arm", "x + I(x + arm)")],
)
def test_limits_do_not_depend_on_the_coding(usual, recoded, tmp_path):
    new = pd.DataFrame({"x": [0.0, 2.0], "f": ["a", "c"], "arm": [0, 1], "g": -1})
    one, other = (
        oddsmith.fit(f"y ~ {terms} + (1 | g)", eight_groups()) for terms in (usual, recoded)
    )
    other.save(tmp_path / "model.json", group_effects=True)
    limits = [
        model.predict_interval(new)[["low_1", "high_1"]]
        for model in (one, oddsmith.load(tmp_path / "model.json"))
    ]
    assert_allclose(*limits, atol=1e-4)


def test_a_variance_of_zero_keeps_the_estimates_and_the_few_degrees_of_freedom():
    table = pd.DataFrame({"g": range(8), "arm": [0, 1] * 4, "n": 30, "y": [10, 16, 11, 15] * 2})
    mixed = oddsmith.fit("y ~ arm + (1 | g)", table, trials="n")
    found, plain = mixed.coefficients(), oddsmith.fit("y ~ arm", table, trials="n").coefficients()
    assert mixed.variances()["std_dev"][0] == 0
    assert_allclose(found[["estimate", "std_error"]], plain[["estimate", "std_error"]], rtol=1e-4)
    half = stats.t.ppf(0.975, 6) * np.sqrt(8 / 6) * plain["std_error"]
    assert_allclose(found["wald_high"] - found["estimate"], half, rtol=1e-3)


def test_a_known_group_has_about_the_limits_of_its_own_trials():
    table, _ = large_groups(6, 2)
    found = oddsmith.fit("y ~ 1 + (1 | g)", table, trials="n").predict_interval(table)
    share = table["y"] / TRIALS
    width = 2 * stats.norm.ppf(0.975) * np.sqrt(share * (1 - share) / TRIALS)
    low, high = (found.filter(like=side).iloc[:, -1] for side in ("low", "high"))
    assert_allclose(high - low, width, rtol=0.02)


def test_the_summary_says_which_measures_have_no_interval():
    lines = str(oddsmith.fit("y ~ x + (1 | g) + (1 | h)", eight_groups())).splitlines()
    said = [line for line in lines if "rests on several variances" in line]
    assert len(said) == 2 and all("Intraclass correlation" in line for line in said)
