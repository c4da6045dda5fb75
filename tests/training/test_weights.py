"""A weight is a count of observations or a sampling weight, and the intervals depend on which."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from suites import data

import oddsmith

BIRTHS = data("birthwt").assign(w=np.random.default_rng(0).uniform(300, 9000, 189))


def sandwich(X, events, trials, weights, coef, units):
    p = expit(X @ coef)
    bread = np.linalg.inv(X.T * (weights * trials * p * (1 - p)) @ X)
    sums = pd.DataFrame(X * (weights * (events - trials * p))[:, None]).groupby(units).sum().values
    return bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1)


@pytest.mark.parametrize("design", ["rows", "clusters", "trials"])
def test_sampling_weights_give_the_linearised_covariance(design):
    table = BIRTHS.assign(site=BIRTHS.index % 40, n=1)
    options = {"clusters": {"cluster": "site"}, "trials": {"trials": "n"}}.get(design, {})
    if design == "trials":
        table = table.assign(n=3, low=table["low"] + table["ui"])
    model = oddsmith.fit("low ~ age + smoke", table, weights="w", **options)
    X, units = (
        np.c_[np.ones(189), table[["age", "smoke"]]],
        table["site"] if options.get("cluster") else table.index,
    )
    y, n, w = (table[name].values for name in ("low", "n", "w"))
    coef = model.coefficients()["estimate"].values
    assert_allclose(X.T @ (w * (y - n * expit(X @ coef))) / w.sum(), 0, atol=1e-10)
    assert_allclose(model.covariance(), sandwich(X, y, n, w, coef, np.asarray(units)), rtol=1e-7)
    assert model.summary().to_dict()["n"] == n.sum()


@pytest.mark.parametrize(
    "options", [{}, {"method": "firth"}, {"alpha": "cv"}, {"missing": "impute"}]
)
def test_their_scale_changes_nothing(options):
    formula = "race ~ rcs(age, 3) + scale(lwt) + C(smoke)"
    large, small = (
        oddsmith.fit(formula, BIRTHS.assign(w=BIRTHS["w"] * k), weights="w", **options)
        for k in (1, 1e-9)
    )
    pd.testing.assert_frame_equal(large.coefficients(), small.coefficients(), rtol=1e-6)


def test_noise_is_seldom_significant():
    rng, significant = np.random.default_rng(0), 0
    for _ in range(100):
        table = {
            "x": rng.normal(size=300),
            "y": rng.integers(2, size=300),
            "w": rng.lognormal(7, 0.5, 300),
        }
        significant += oddsmith.fit("y ~ x", table, weights="w").odds_ratios()["p_value"][0] < 0.05
    assert significant <= 10


def test_there_is_no_likelihood():
    model = oddsmith.fit("low ~ age + C(race)", BIRTHS, weights="w")
    assert set(model.term_tests()["test"]) == {"Wald"}
    with pytest.raises(oddsmith.NotValidError, match="Sampling weights"):
        model.odds_ratios(interval="profile")


COUNTS = data("ucb_admissions").rename(columns={"Freq": "w"}).assign(w=lambda t: 10 * t["w"])


@pytest.mark.parametrize(
    ("table", "formula", "name", "total"),
    [
        (BIRTHS.assign(w=BIRTHS["ftv"] + 1), "low ~ age", "w", 339),
        (BIRTHS.assign(w=3), "low ~ age", "w", 567),
        (BIRTHS.assign(n_people=200), "low ~ age", "n_people", 37_800),
        (BIRTHS.assign(인원=200), "low ~ age", "인원", 37_800),
        (COUNTS, "Admit ~ Gender + Dept", "w", 45_260),
        (COUNTS.reset_index(), "Admit ~ Gender", "w", 45_260),
    ],
)
def test_whole_numbers_that_are_counts(table, formula, name, total):
    assert oddsmith.fit(formula, table, weights=name).summary().to_dict()["n"] == total


@pytest.mark.parametrize("weights", [BIRTHS["w"].round(), np.where(BIRTHS["low"], 1, 20)])
def test_whole_numbers_in_doubt(weights):
    table = BIRTHS.assign(w=weights)
    for formula in ("low ~ smoke", "low ~ age + lwt"):
        with pytest.raises(oddsmith.OptionError, match=r"'w'.*weight_type='sampling'"):
            oddsmith.fit(formula, table, weights="w")
    sizes = [
        oddsmith.fit("low ~ age", table, weights="w", weight_type=kind).summary().to_dict()["n"]
        for kind in ("sampling", "frequency")
    ]
    assert sizes == [189, table["w"].sum()]
