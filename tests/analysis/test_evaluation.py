import json

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn import metrics
from suites import cli, data, quiet_fit

import oddsmith
from oddsmith.engine.selection.folds import make_folds, ordered_folds

PIMA, WOMEN = data("pima"), data("womenlf")
FORMULA = "type ~ glu + age + ped"


@pytest.mark.parametrize(
    ("formula", "table"), [(FORMULA, PIMA), ("partic ~ hincome * children + region", WOMEN)]
)
def test_figures_match_scikit_learn(formula, table):
    model, test = (
        oddsmith.fit(formula, table[::2]),
        table[1::2].assign(w=lambda t: t.index % 3 + 0.5),
    )
    got = model.evaluate(test, weights="w", weight_type="frequency")
    weighted = {"sample_weight": test["w"]}
    y, p, predicted = test[formula.split()[0]], model.predict_proba(test), model.predict(test)
    assert got.source == "test"
    assert_allclose(got.confusion, metrics.confusion_matrix(y, predicted, **weighted))
    rates = metrics.precision_recall_fscore_support(
        y, predicted, average=None, zero_division=np.nan, **weighted
    )
    assert_allclose(got.per_class[["precision", "recall", "f1", "n"]].T, rates)
    assert got.averages["f1"]["weighted"] == pytest.approx(
        metrics.f1_score(y, predicted, average="weighted", **weighted)
    )
    scored = model.classes if model.event is None else [model.event]
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, **weighted),
        "mcc": metrics.matthews_corrcoef(y, predicted, **weighted),
        "log_loss": metrics.log_loss(y, p, **weighted),
        "auc": np.mean([metrics.roc_auc_score(y == c, p[c].round(12), **weighted) for c in scored]),
        "average_precision": np.mean(
            [metrics.average_precision_score(y == c, p[c].round(12), **weighted) for c in scored]
        ),
    }
    assert {key: got.metrics[key] for key in expected} == pytest.approx(expected)
    last = model.classes[-1]
    slope = oracle.newton(logit(p[[last]].values), (y == last).values * 1, test["w"].values)[0][1]
    assert got.per_class["calibration_slope"][last] == pytest.approx(slope)
    shifted = 1 / (1 + np.exp(-logit(p[last]) - got.per_class["calibration_intercept"][last]))
    assert np.average(shifted - (y == last), weights=test["w"]) == pytest.approx(0, abs=1e-9)


def test_undefined_is_not_zero():
    got = oddsmith.fit(FORMULA, PIMA, threshold=1).evaluate(PIMA[PIMA["type"] == "No"])
    found = json.loads(json.dumps(got.to_dict(), allow_nan=False))
    assert [found[key] for key in ("precision", "recall", "auc", "mcc", "accuracy")] == [
        None
    ] * 4 + [1]
    assert "undefined" in str(got) and "No row is predicted 'Yes'" in str(got)


@pytest.mark.filterwarnings("ignore:The prediction is doubtful")
def test_folds_repeat_the_whole_fit():
    formula, options = "type ~ rcs(glu, 3) + skin", {"missing": "impute", "alpha": "cv"}
    loss = 0
    for train, test in make_folds((PIMA["type"] == "Yes").values * 1, None, 5, seed=1):
        p = oddsmith.fit(formula, PIMA.iloc[train.rows], **options).predict_proba(
            PIMA.iloc[test.rows]
        )
        loss += metrics.log_loss(PIMA["type"][test.rows], p, normalize=False)
    got = oddsmith.fit(formula, PIMA, **options).evaluate()
    assert (got.source, got.metrics["log_loss"]) == ("out-of-fold", pytest.approx(loss / len(PIMA)))


@pytest.mark.parametrize("options", [{}, {"multiclass": "ovr"}])
def test_training_rows_are_never_passed_off_as_a_test(options):
    model = oddsmith.fit("partic ~ hincome + children", WOMEN, **options)
    assert model.evaluate(WOMEN).metrics == pytest.approx(model.evaluate().metrics, nan_ok=True)
    assert model.evaluate(WOMEN[::-1]).source == "out-of-fold"


def test_noise_looks_like_noise():
    rng = np.random.default_rng(0)
    table = (
        pd.DataFrame(rng.normal(size=(150, 25))).add_prefix("x").assign(y=rng.integers(2, size=150))
    )
    model = quiet_fit("y ~ .", table)
    apparent = model.summary(full=True).to_dict()["auc"]
    corrected = model.evaluate(bootstrap=40)
    assert corrected.source == "optimism-corrected" and "(in-sample)" in str(corrected)
    assert apparent > 0.7 and corrected.metrics["auc"] < apparent - 0.1
    # Four copies of each row leak into other folds, unless they are grouped.
    copied = quiet_fit("y ~ . - index", table.reset_index().loc[np.arange(150).repeat(4)])
    assert copied.evaluate(groups="index").metrics["auc"] < 0.6 < copied.evaluate().metrics["auc"]


def test_time_runs_forwards():
    times = np.random.default_rng(0).integers(40, size=300)
    for train, test in ordered_folds(np.arange(300) % 2, None, 4, times):
        assert times[train.rows].max() < times[test.rows].min()
    got = oddsmith.fit(FORMULA, PIMA.assign(day=times)).evaluate(time="day", folds=4)
    assert "time-ordered" in got.description and got.n < 300


@pytest.mark.parametrize("event", ["Yes", "No"])
def test_costs_give_the_bayes_rule_and_are_saved(event, tmp_path):
    oddsmith.fit(FORMULA, PIMA, event=event, costs={"fp": 1, "fn": 5}).save(tmp_path / "m.json")
    model = oddsmith.load(tmp_path / "m.json")
    assert model.threshold == pytest.approx(1 / 6)
    p, hit = model.predict_proba(PIMA)[event], PIMA["type"] == event
    assert_array_equal(model.predict(PIMA) == event, p >= 1 / 6)
    got = model.evaluate(PIMA[:100])
    for row in got.thresholds([0.1, 1 / 6, 0.7]).itertuples():
        alarm = p[:100] >= row.threshold
        misses, false_alarms = (hit[:100] & ~alarm).sum(), (~hit[:100] & alarm).sum()
        assert (row.fn, row.fp, row.cost) == (
            misses,
            false_alarms,
            pytest.approx((false_alarms + 5 * misses) / 100),
        )
    assert got.metrics["cost"] == pytest.approx(got.thresholds(1 / 6)["cost"][0])


def test_a_cost_matrix():
    costs = np.array([[0, 1, 2], [1, 0, 1], [9, 6, 0]])
    model = oddsmith.fit("partic ~ hincome + children", WOMEN, costs=costs)
    expected = np.array(model.classes)[(model.predict_proba(WOMEN).values @ costs).argmin(axis=1)]
    assert_array_equal(model.predict(WOMEN), expected)
    named = pd.DataFrame(costs, model.classes, model.classes).iloc[::-1]
    assert_array_equal(model.with_rule(costs=named).predict(WOMEN), expected)


@pytest.mark.parametrize("target", ["recall>=0.9", "precision=0.7", "f1", "youden"])
def test_targets_are_met_out_of_fold(target):
    model = oddsmith.fit(FORMULA, PIMA, threshold=target)
    table, chosen = (
        model.evaluate().thresholds(),
        model.evaluate().thresholds(model.threshold).iloc[0],
    )
    merit = {
        "recall>=0.9": lambda t: t["specificity"] * (t["recall"] >= 0.9),
        "precision=0.7": lambda t: t["recall"] * (t["precision"] >= 0.7),
        "f1": lambda t: t["f1"],
        "youden": lambda t: t["recall"] + t["specificity"],
    }[target]
    assert merit(chosen) == merit(table).max() > 0


@pytest.mark.parametrize(
    "options",
    [{"threshold": 2}, {"threshold": "best"}, {"costs": [1, 2, 3]}, {"costs": {"fp": -1, "fn": 1}}],
)
def test_bad_rules(options):
    with pytest.raises(oddsmith.OptionError, match=next(iter(options))):
        oddsmith.fit(FORMULA, PIMA, **options)


def test_explanations_add_up():
    model = oddsmith.fit("type ~ glu + poly(age, 2)", PIMA, offset="ped")
    shares = model.explain(PIMA)
    assert_allclose(shares.sum(axis=1), model.decision_function(PIMA))
    assert_allclose(
        shares["glu"], (PIMA["glu"] - PIMA["glu"].mean()) * model.coefficients()["estimate"][1]
    )
    model = oddsmith.fit("partic ~ hincome + region", WOMEN)
    assert_allclose(
        model.explain(WOMEN)["parttime"].sum(axis=1), model.decision_function(WOMEN)["parttime"]
    )


def test_command_line(tmp_path):
    PIMA[:200].to_csv(tmp_path / "train.csv", index=False)
    PIMA[200:].to_csv(tmp_path / "test.csv", index=False)
    cli(
        "fit",
        "train.csv",
        "--formula",
        FORMULA,
        "--costs",
        "fp=1,fn=3",
        "-o",
        "m.json",
        cwd=tmp_path,
    )
    done = cli("evaluate", "m.json", "test.csv", "--json", "--report", "r.html", cwd=tmp_path)
    expected = oddsmith.fit(FORMULA, PIMA[:200], costs=(1, 3)).evaluate(PIMA[200:]).to_dict()
    assert json.loads(done.stdout) == expected and expected["threshold"] == 0.25
    assert "On the test data" in (tmp_path / "r.html").read_text(encoding="utf-8")
