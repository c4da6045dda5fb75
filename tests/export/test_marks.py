"""A model that was fitted to a labelled file scores the same rows when they come as bare codes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith

pyreadstat = pytest.importorskip("pyreadstat")
pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

SMOKE = {1: "Never", 2: "Former", 3: "Current", 8: "Moved", 9: "Refused"}
FORMULA = "y ~ smoke + income + I(job == 'Desk')"


def coded_rows():
    rng, n = np.random.default_rng(0), 200
    return pd.DataFrame(
        {
            "y": rng.integers(0, 2, n),
            "smoke": rng.choice(list(SMOKE), n),
            "job": rng.choice([1, 2], n),
            "income": np.where(
                rng.random(n) < 0.2, rng.choice([-9, 9998], n), rng.normal(50, 9, n).round()
            ),
        }
    )


CODES = coded_rows()


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "d.sav"
    pyreadstat.write_sav(
        CODES,
        path,
        variable_value_labels={"smoke": SMOKE, "job": {1: "Desk", 2: "Field"}},
        missing_ranges={"smoke": [8], "income": [{"lo": 9000, "hi": 9999}, -9]},
    )
    return path


@pytest.fixture(scope="module", params=["drop", "impute"])
def model(request, survey):
    oddsmith.fit(FORMULA, survey, missing=request.param).save(survey.with_name("m.json"))
    return oddsmith.load(survey.with_name("m.json"))


def test_codes_are_scored_as_their_labels_and_missing_ones_as_gaps(model, survey, tmp_path):
    clean = CODES.assign(
        smoke=CODES["smoke"].map({1: "Never", 2: "Former", 3: "Current"}),
        job=CODES["job"].map({1: "Desk", 2: "Field"}),
        income=CODES["income"].where(CODES["income"].between(0, 200)),
    )
    expected = oddsmith.fit(FORMULA, clean, missing=model._fitted.spec.missing).predict_proba(clean)
    CODES.to_csv(tmp_path / "codes.csv", index=False)
    clean.to_csv(tmp_path / "labels.csv", index=False, na_rep="NA")
    for rows in (survey, CODES, CODES.astype(float), *tmp_path.iterdir()):
        assert_allclose(model.predict_proba(rows), expected, atol=1e-7)
    for i, row in enumerate(CODES[:12].astype({"smoke": str, "job": str}).to_dict("records")):
        assert_allclose(model.predict_proba(row), expected[i : i + 1], atol=1e-7)


def test_the_exports_take_codes(model, exported, request):
    is_onnx = request.node.callspec.params["exported"] == "onnx"
    for kind in (str,) if is_onnx else (str, int, float):
        exported(model, CODES[:40].astype({"smoke": kind, "job": kind}))


def test_a_label_outranks_a_code_and_a_pooled_level_has_none(tmp_path):
    rows = CODES.assign(kids=[0, 1, 2] * 66 + [7, 7])
    labels = {"kids": {0: "1", 1: "2", 2: "more", 7: "Rare"}}
    pyreadstat.write_sav(rows, tmp_path / "d.sav", variable_value_labels=labels)
    model = oddsmith.fit("y ~ C(kids, min_count=5)", tmp_path / "d.sav")
    assert model._fitted.variables[0].codes == (("0", "1"),)


def test_kept_codes_are_kept_in_a_table_that_was_already_read(survey):
    for na in ("smoke=", {"smoke": []}):
        model = oddsmith.fit("y ~ smoke", oddsmith.read(survey, na=na))
        refused = CODES["smoke"] == 9
        for rows in (survey, oddsmith.read(survey), CODES):
            found = model.predict_proba(rows)[1]
            assert_allclose(found[refused], CODES["y"][refused].mean())
            assert found.isna().equals(CODES["smoke"] == 8)


def test_a_footer_is_not_cut_from_another_file_of_the_same_size(tmp_path):
    CODES.to_csv(tmp_path / "a.csv", index=False)
    CODES[::-1].to_csv(tmp_path / "b.csv", index=False)
    oddsmith.fit("y ~ income", oddsmith.read(tmp_path / "a.csv", footer=2)).save(
        tmp_path / "m.json"
    )
    model = oddsmith.load(tmp_path / "m.json")
    assert [len(model.predict_proba(tmp_path / name)) for name in ("a.csv", "b.csv")] == [198, 200]
