"""The population stability index where rows have gaps, or lie in sets that the fit left out."""

import numpy as np
import pandas as pd
import pytest

import oddsmith

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")

RNG = np.random.default_rng(0)
PAIR = np.arange(2000) // 2
TABLE = pd.DataFrame({"pair": PAIR, "x": 2 * RNG.normal(size=1000)[PAIR] + RNG.normal(size=2000)})
TABLE["z"] = RNG.normal(size=2000)
TABLE["y"] = (TABLE["x"] + RNG.logistic(size=2000) > 2) * 1


def with_gaps(share):
    """Each row comes ten times, so that the values which are left have the same distribution."""
    table = pd.concat([TABLE] * 10, ignore_index=True)
    return table.assign(x=table["x"].mask(table.index < share * len(table)))


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.4), (0.6, 0.1), (0.6, 0.6), (0.1, 0.9)])
def test_a_change_in_the_share_of_gaps(before, after):
    found = oddsmith.fit("y ~ x + z", with_gaps(before)).drift(with_gaps(after))
    expected = (after - before) * np.log(after / before * (1 - before) / (1 - after))
    assert found["psi"].tolist() == pytest.approx([expected, 0, expected], abs=1e-12)
    assert found["missing"].tolist() == pytest.approx([after, 0, after])


def test_gaps_where_there_were_none():
    found = oddsmith.fit("y ~ x + z", TABLE).drift(with_gaps(0.2))
    assert found["shift"].tolist() == ["large", "stable", "large"]


def test_a_matched_model_counts_the_sets_that_it_left_out(tmp_path):
    table = TABLE.assign(z=TABLE["z"].mask(TABLE["x"] > 3))
    oddsmith.fit("y ~ x + z", table, matched="pair").save(tmp_path / "m.json")
    assert oddsmith.load(tmp_path / "m.json").drift(table.drop(columns="y"))["psi"].max() < 1e-12


def test_a_model_recalibrated_to_a_file_is_saved_with_its_counts(tmp_path):
    table = TABLE.assign(g=np.where(TABLE["z"] > 0, "north", "south"))
    table.to_csv(tmp_path / "new.csv", index=False)
    oddsmith.fit("y ~ x + g", table[:500]).recalibrate(tmp_path / "new.csv").save(
        tmp_path / "m.json"
    )
    assert oddsmith.load(tmp_path / "m.json").drift(table)["psi"].max() < 1e-12
