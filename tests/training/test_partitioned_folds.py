"""Folds, Firth's method and constraints over partitions, beside the same rows in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from suites import quiet_fit

import oddsmith
from oddsmith.runtime import sampling


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 500)


def make_table(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    table["g"] = np.char.mod("g%d", rng.integers(60, size=n))
    table["rare"] = np.where(np.arange(n) % 2000 == 7, "r", "usual")
    score = table["x"] + table["g"].map({f"g{i}": v for i, v in enumerate(rng.normal(0, 0.3, 60))})
    table["y"] = ((score + rng.logistic(size=n) > 0.5) & (table["rare"] != "r")) * 1
    table["k"] = np.digitize(score + rng.logistic(size=n), [-1, 1]) * (table["rare"] != "r")
    return table.assign(id=np.arange(n) // 10, month=np.arange(n) % 12 + 1)


TABLE = make_table()
PARTS = dd.from_pandas(TABLE, npartitions=3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + rare", {}),
        ("k ~ x + rare", {}),
        ("y ~ x + z", {"method": "firth"}),
        ("y ~ x + z", {"bounds": {"x": [0, 0.5]}}),
        ("y ~ x + z + g", {"bounds": {"g": [0, None]}, "alpha": 0.01, "penalty_weights": {"x": 0}}),
        ("y ~ x + C(g, min_count=100) + cut(z, [0])", {}),
    ],
)
def test_the_fit_is_that_in_memory(formula, options):
    ours, expected = (quiet_fit(formula, data, **options) for data in (PARTS, TABLE))
    assert ours.method == expected.method
    assert ours.converged
    found, wanted = (m.coefficients(interval="wald").select_dtypes(float) for m in (ours, expected))
    assert_allclose(found, wanted, atol=1e-5)
    assert "nan" not in str(ours.summary(full=True))


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"groups": "id"}])
def test_alpha_is_near_the_best_in_memory(options):
    ours, expected = (oddsmith.fit("y ~ x + g", d, alpha="cv", **options) for d in (PARTS, TABLE))
    assert 1 / 4 < ours.alpha / expected.alpha < 4
    assert ours.cv_curve()["log_loss"].min() == pytest.approx(
        expected.cv_curve()["log_loss"].min(), abs=2e-3
    )
    again = oddsmith.fit("y ~ x + g", TABLE, alpha=ours.alpha, **options)
    assert_allclose(ours.predict_proba(TABLE), again.predict_proba(TABLE), atol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ cut(x, [-1, 0, 1])"])
def test_a_target_threshold_is_met(formula):
    ours, expected = (oddsmith.fit(formula, d, threshold="recall>=0.8") for d in (PARTS, TABLE))
    recalls = [(m.predict(TABLE)[TABLE["y"] == 1] == 1).mean() for m in (ours, expected)]
    assert recalls[0] >= 0.8
    assert recalls[0] == pytest.approx(recalls[1], abs=0.02)


def test_periods_and_scorecards():
    model, new = oddsmith.fit("y ~ bins(x) + g", PARTS), make_table(seed=1)
    parts = dd.from_pandas(new, npartitions=2)
    found, expected = (model.evaluate(data, period="month").periods() for data in (parts, new))
    pd.testing.assert_frame_equal(found, expected, atol=0.02)
    pd.testing.assert_frame_equal(model.drift(parts), model.drift(new))
    card = model.scorecard()
    assert_allclose(card.predict(parts).compute()["score"], card.predict(new)["score"])


def test_separation_by_an_unpenalised_column_is_named():
    with pytest.raises(oddsmith.SeparationError, match="rare"):
        oddsmith.fit("y ~ x + rare", PARTS, alpha=0.01, penalty_weights={"rare": 0})
