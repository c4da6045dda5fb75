"""Survey designs, beyond R's stored answers."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from suites import KINDS, cli

import oddsmith
from oddsmith.runtime import sampling

PATH = KINDS["survey_nhanes_subset"]["path"]
NHANES = pd.read_csv(PATH)
DESIGN = {"weights": "WTMEC2YR", "strata": "SDMVSTRA", "cluster": "SDMVPSU"}
FORMULA = "HI_CHOL ~ C(race) + age + C(RIAGENDR)"


@pytest.fixture(scope="module")
def model():
    return oddsmith.fit(FORMULA, NHANES, **DESIGN)


def test_intervals_cover_in_a_stratified_cluster_sample():
    """Units differ in their slopes, and rows are drawn by outcome, so plain errors would not do."""
    rng = np.random.default_rng(0)
    unit = np.arange(2000).repeat(40)
    people = pd.DataFrame({"stratum": unit % 10, "unit": unit, "x": rng.normal(size=len(unit))})
    slopes = 0.6 + rng.normal(0, 0.5, 2000) + (np.arange(2000) % 10 - 4.5) / 8
    people["y"] = rng.random(len(unit)) < expit(slopes[unit] * people["x"] - 0.7)
    truth = oddsmith.fit("y ~ x", people).coefficients()["estimate"]
    chance = np.where(people["y"], 0.9, 0.45)
    people["w"] = 1 / chance
    covered = []
    for _ in range(300):
        drawn = [10 * rng.choice(200, 3, replace=False) + stratum for stratum in range(10)]
        sample = people[np.isin(unit, drawn) & (rng.random(len(unit)) < chance)]
        found = oddsmith.fit("y ~ x", sample, weights="w", strata="stratum", cluster="unit")
        limits = found.coefficients()
        covered.append((limits["wald_low"] < truth) & (truth < limits["wald_high"]))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_everything_uses_t_on_the_designs_degrees_of_freedom(model):
    critical = stats.t.ppf(0.975, 16)
    effects = model.marginal_effects()
    assert_allclose(effects["high"] - effects["estimate"], critical * effects["std_error"])
    slope = model.coefficients().set_index("term").loc["age"]
    high = model.odds_ratio("age", 50, 40)["high"][0]
    assert_allclose(np.log(high), 10 * (slope["estimate"] + critical * slope["std_error"]))
    assert "3, 16" in str(model)
    assert "16 df" in model.report_html()


def test_the_table_counts_real_rows_and_weights_its_percentages(model):
    used = NHANES.dropna(subset="HI_CHOL")
    first = used[used["race"] == 1]
    row = model.table().to_frame().iloc[0]
    assert (row["events"], row["n"]) == (first["HI_CHOL"].sum(), len(first))
    share = np.average(first["HI_CHOL"], weights=first["WTMEC2YR"])
    assert_allclose(row["weighted_percent"], 100 * share)
    crude = oddsmith.fit("HI_CHOL ~ C(race)", NHANES, **DESIGN).odds_ratios()
    assert_allclose(model.table().to_frame()["crude_high"][1:4], crude["high"])
    prevalence = np.average(used["HI_CHOL"], weights=used["WTMEC2YR"])
    assert_allclose(model.expected(used)["share"][1], prevalence)


def test_units_are_read_within_strata_everywhere(model):
    unique = NHANES.assign(SDMVPSU=NHANES["SDMVSTRA"] * 10 + NHANES["SDMVPSU"])
    other = oddsmith.fit(FORMULA, unique, **DESIGN)
    assert model.evaluate().metrics == pytest.approx(other.evaluate().metrics, nan_ok=True)
    assert model.evaluate(groups="SDMVPSU").metrics == pytest.approx(
        other.evaluate().metrics, nan_ok=True
    )
    half = oddsmith.fit(FORMULA, NHANES[::2], **DESIGN)
    assert half.evaluate(NHANES[1::2]).metrics == pytest.approx(
        half.evaluate(unique[1::2]).metrics, nan_ok=True
    )


def test_a_saved_model_keeps_its_design(model, tmp_path):
    model.save(tmp_path / "m.json")
    loaded = oddsmith.load(tmp_path / "m.json")
    assert str(loaded) == str(model)
    pd.testing.assert_frame_equal(loaded.table(data=NHANES).to_frame(), model.table().to_frame())


@pytest.mark.parametrize("name", [name for name in KINDS if name.startswith("survey")])
def test_partitions_give_the_answer_of_memory(name, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 200)
    case = KINDS[name]
    table = pd.read_csv(case["path"])
    got, expected = (
        oddsmith.fit(case["formula"], data, **case["options"])
        for data in (dd.from_pandas(table, npartitions=4), table)
    )
    pd.testing.assert_frame_equal(got.coefficients(), expected.coefficients(), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::oddsmith.SeparationWarning")
@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
@pytest.mark.parametrize("outcome", ["HI_CHOL", "race"])
def test_an_empty_cell_leaves_the_other_intervals(outcome, multiclass):
    table = NHANES.assign(group="a")
    table.loc[table.index[table[outcome] == 1][:400:20], "group"] = "rare"
    options = DESIGN | {"multiclass": multiclass}
    found = oddsmith.fit(f"{outcome} ~ age + group", table, **options).coefficients()
    without = oddsmith.fit(f"{outcome} ~ age", table, subset="group == 'a'", **options)
    is_rare = found["term"] == "group[T.rare]"
    assert_allclose(found["std_error"][~is_rare], without.coefficients()["std_error"], rtol=0.02)
    assert (found["std_error"][is_rare] > 1.2).all()


def test_strata_need_no_weights():
    ones = NHANES.assign(w=1)
    got = oddsmith.fit(FORMULA, ones, strata="SDMVSTRA")
    expected = oddsmith.fit(FORMULA, ones, strata="SDMVSTRA", weights="w")
    pd.testing.assert_frame_equal(got.coefficients(), expected.coefficients())
    assert got.evaluate().metrics == pytest.approx(expected.evaluate().metrics, nan_ok=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_type": "frequency"}, "cannot go with frequency"),
        ({"cluster": None, "cov": "HC1"}, "cannot go with cov"),
        ({"cluster": "SDMVSTRA"}, "no degrees of freedom"),
        ({"matched": "race"}, "given by matched alone"),
    ],
)
def test_what_is_no_design_is_refused(options, message):
    with pytest.raises(oddsmith.OddsmithError, match=message):
        oddsmith.fit(FORMULA, NHANES, **(DESIGN | options))


def test_the_flags():
    flags = [f"--{key}={value}" for key, value in DESIGN.items()]
    result = cli("fit", PATH, "--formula", FORMULA, *flags, "--subset", "age >= 40")
    assert "31 sampling units of SDMVPSU, within strata of SDMVSTRA" in result.stdout
