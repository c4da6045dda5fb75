"""After a fit, nothing that the reader was told has to be said again."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from suites import cli

import oddsmith
from oddsmith.export.program import program

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

FORMULA = "y ~ bmi + smoke + C(ward) + seen + I(job == 'desk')"
MARKS = ["bmi=999", "ward=9", "seen=1900-01-01", "y=-1", "Refused"]


def tables():
    """The same rows with marks, and with gaps in their place."""
    rng, n = np.random.default_rng(0), 200
    raw = pd.DataFrame(
        {
            "y": rng.choice([0, 1, -1], n, p=[0.5, 0.45, 0.05]),
            "bmi": np.where(rng.random(n) < 0.1, 999, rng.normal(26, 4, n).round(1)),
            "smoke": rng.choice(["never", "daily", "Refused"], n, p=[0.5, 0.4, 0.1]),
            "job": rng.choice(["desk", "field", "Refused"], n, p=[0.5, 0.4, 0.1]),
            "ward": rng.choice([1, 2, 9], n, p=[0.5, 0.4, 0.1]),
            "seen": pd.to_datetime(
                rng.choice(["2020-03-01", "2021-06-01", "1900-01-01"], n, p=[0.5, 0.4, 0.1])
            ),
        }
    )
    marks = {"y": -1, "bmi": 999, "smoke": "Refused", "job": "Refused", "ward": 9}
    return raw, raw.mask(raw.eq(pd.Series(marks | {"seen": pd.Timestamp("1900-01-01")})))


RAW, CLEAN = tables()


@pytest.fixture(scope="module", params=["drop", "impute"])
def saved(request, tmp_path_factory):
    """A model that was told the marks, one that never met any, and the folder of the first."""
    folder = tmp_path_factory.mktemp("marks")
    RAW.to_csv(folder / "d.csv", index=False)
    table = oddsmith.read(folder / "d.csv", na=MARKS)
    oddsmith.fit(FORMULA, table, missing=request.param).save(folder / "m.json")
    return (
        oddsmith.load(folder / "m.json"),
        oddsmith.fit(FORMULA, CLEAN, missing=request.param),
        folder,
    )


def test_marks_hold_in_every_sort_of_data(saved):
    model, clean, folder = saved
    RAW.drop(columns="y").to_parquet(folder / "d.parquet")
    RAW.to_parquet(folder / "whole.parquet")
    sources = [RAW, pa.table(RAW), folder / "d.csv", oddsmith.read(folder / "d.csv")]
    expected = clean.predict_proba(CLEAN)
    for rows in (*sources, folder / "d.parquet"):
        assert_allclose(model.predict_proba(rows), expected, atol=1e-8)
    for rows in (*sources, folder / "whole.parquet"):
        assert model.describe(rows).to_frame().equals(clean.describe(CLEAN).to_frame())
        assert_allclose(model.term_tests(rows)["p_value"], clean.term_tests()["p_value"])
        assert_allclose(model.drift(rows)["psi"], clean.drift(CLEAN)["psi"], atol=1e-9)
    assert model.evaluate(RAW).source == "out-of-fold"


def test_marks_hold_in_the_exports(saved, exported):
    exported(saved[0], RAW)


def test_marks_hold_for_one_row_and_in_the_calculator(saved):
    folder = saved[2]
    model = oddsmith.fit(
        "y ~ bmi + smoke", oddsmith.read(folder / "d.csv", na=MARKS), missing="impute"
    )
    marked = model.predict_proba({"bmi": 999, "smoke": "Refused"})
    assert_allclose(marked, model.predict_proba({"bmi": None, "smoke": None}))
    assert ["constant", [], 999.0] in program(model._fitted, errors=False)["steps"]


def test_flags_of_one_file_do_not_spoil_another(tmp_path):
    rows = CLEAN.dropna()[["y", "bmi", "smoke"]].replace({"never": "żaden"})
    rows = rows.assign(bmi=rows["bmi"] / 1000 + 1).round(3)
    text = rows.to_csv(sep="|", decimal=",", index=False) + "1|1,500|daily\n"
    (tmp_path / "d.csv").write_text(text, encoding="cp1250")
    flags = ["--encoding", "cp1250", "--decimal", ",", "--footer", "1", "--delimiter", "|"]
    cli("fit", "d.csv", "--formula", "y ~ bmi + smoke", "-o", "m.json", *flags, cwd=tmp_path)
    model = oddsmith.load(tmp_path / "m.json")
    expected = oddsmith.fit("y ~ bmi + smoke", rows).predict_proba(rows)[1].to_numpy()
    scored = pd.read_csv(io.StringIO(cli("predict", "m.json", "d.csv", cwd=tmp_path).stdout))
    assert_allclose(scored["p_1"], [*expected, np.nan], atol=1e-6)
    assert model.evaluate(tmp_path / "d.csv").source == "out-of-fold"
    rows[:50].to_csv(tmp_path / "alike.csv", sep="|", decimal=",", index=False, encoding="cp1250")
    rows[:50].to_csv(tmp_path / "plain.csv", index=False)
    for name in ("alike.csv", "plain.csv"):
        assert_allclose(model.predict_proba(tmp_path / name)[1], expected[:50], atol=1e-6)


def test_the_sheet_is_remembered(tmp_path):
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        RAW.assign(bmi=20).to_excel(book, sheet_name="Old", index=False)
        CLEAN[:100].to_excel(book, sheet_name="New", index=False)
    model = oddsmith.fit("y ~ bmi", oddsmith.read(tmp_path / "d.xlsx", sheet="New"))
    assert_allclose(model.predict_proba(tmp_path / "d.xlsx"), model.predict_proba(CLEAN[:100]))


@pytest.mark.parametrize("wrap", ["pandas", "arrow"])
def test_a_large_array_that_is_edited_after_the_fit(wrap):
    array = np.zeros((2100, 2000))  # a row for each column
    array[:3] = np.random.default_rng(0).normal(size=(3, 2000))
    array[0] = array[0] + array[1] > 0
    names = [f"x{j}" for j in range(len(array))]
    table = (
        pd.DataFrame(array.T, columns=names, copy=False)
        if wrap == "pandas"
        else pa.table(list(array), names)
    )
    model = oddsmith.fit("x0 ~ x1", table)
    before = model.describe(columns="x2").to_frame(), model.marginal_effects()
    array[1:] += 5
    assert model.describe(columns="x2").to_frame().equals(before[0])
    assert model.marginal_effects().equals(before[1])
