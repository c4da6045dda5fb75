import csv
import io
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from suites import CASES, cli

import oddsmith

CLEAN = pd.read_csv(CASES / "files/clean.csv")
NEW = 'id,지역,소득,note\n007,서울,"1,500",=1+1\n008,화성,2000,[bold]x\n,,,\n009,부산,-5,"a,""b"""\n합계,,3495,\n'


@pytest.fixture
def folder(tmp_path):
    oddsmith.fit("저체중 ~ 소득 + 지역", CLEAN).save(tmp_path / "m.json")
    (tmp_path / "new.csv").write_text(NEW, encoding="utf-8")
    return tmp_path


def test_every_row_and_cell_is_kept(folder):
    done = cli("predict", "m.json", "new.csv", "-o", "out.csv", cwd=folder)
    assert "No probability for 1 of 3 rows" in done.stderr
    content = (folder / "out.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert header == ["id", "지역", "소득", "note_input", "p_no", "p_yes", "predicted", "note"]
    assert [row[:4] for row in rows] == list(csv.reader(io.StringIO(NEW.replace("=1", "'=1"))))[1:]
    assert [bool(row[5]) for row in rows] == [True, False, False, True, False]
    assert (
        float(rows[0][5])
        == oddsmith.load(folder / "m.json").predict_proba({"지역": "서울", "소득": 1500})["yes"][0]
    )


def test_a_formula_stays_text_in_a_workbook(folder):
    cli("predict", "m.json", "new.csv", "-o", "out.xlsx", cwd=folder)
    sheet = openpyxl.load_workbook(folder / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2][:4]] == [
        (v, "s") for v in ("007", "서울", "1,500", "=1+1")
    ]


def test_many_batches(folder):
    table = pd.concat([CLEAN] * 1500, ignore_index=True).reset_index()
    table.to_csv(folder / "big.csv", index=False)
    cli("predict", "m.json", "big.csv", "-o", "out.parquet", cwd=folder)
    scored = pd.read_parquet(folder / "out.parquet")
    assert list(scored["index"].astype(int)) == list(table.index)
    assert_allclose(
        scored["p_yes"], np.tile(oddsmith.load(folder / "m.json").predict_proba(CLEAN)["yes"], 1500)
    )


def test_nothing_is_lost(folder):
    os.link(folder / "new.csv", folder / "alias.csv")
    assert cli("predict", "m.json", "new.csv", "-o", "alias.csv", cwd=folder).returncode == 2
    (folder / "bad.csv").write_text(
        "소득,지역\n" + "1500,서울\n" * 300_000 + "1,2,3\n", encoding="utf-8"
    )
    done = cli("predict", "m.json", "bad.csv", "-o", "new.csv", cwd=folder)
    assert done.returncode == 2 and "Row 300,002 has 3 cells" in done.stderr
    assert (folder / "new.csv").read_text(encoding="utf-8") == NEW and len(
        list(folder.iterdir())
    ) == 4
