"""Row order, units, spelling and the baseline change no prediction, and no model drifts from itself."""

from dataclasses import replace

import pytest
from generated.cases import SEEDS
from generated.draws import REGIONS
from numpy.testing import assert_allclose

import oddsmith

TOLERANCE = 1e-4  # of a probability: two fits each stop a little short of the optimum


def _shuffled(drawn):
    return replace(drawn, table=drawn.table.sample(frac=1, random_state=0))


def _in_other_units(drawn):
    table, new = (t.assign(dose=1000 * t["dose"]) for t in (drawn.table, drawn.new))
    return replace(drawn, table=table, new=new)


def _respelled(drawn):
    """The levels sort in another order, and the new rows have them in other case and padding."""
    names = dict(zip(REGIONS, ["zulu", "Alpha", "mike"], strict=True))
    table, new = (t.assign(region=t["region"].replace(names)) for t in (drawn.table, drawn.new))
    new = new.assign(region=" " + new["region"].str.upper()).rename(columns={"dose": "DOSE"})
    return replace(drawn, table=table, new=new)


def _with_other_baselines(drawn):
    terms = (t.replace("region", f"C(region, reference='{REGIONS[-1]}')") for t in drawn.terms)
    reference = {"binary": "yes", "mixed": "yes", "softmax": "mid"}
    keywords = drawn.keywords | {"reference": reference.get(drawn.kind)}
    if "offset" in keywords:  # which is added to the log-odds against the baseline class
        keywords = drawn.keywords
    return replace(drawn, terms=tuple(terms), keywords=keywords)


def _predictions(drawn):
    return oddsmith.fit(drawn.formula, drawn.table, **drawn.keywords).predict_proba(drawn.new)


@pytest.mark.parametrize("change", [_shuffled, _in_other_units, _respelled, _with_other_baselines])
@pytest.mark.parametrize("seed", SEEDS)
def test_it_changes_no_prediction(case, change):
    drawn, expected = case.draw, case.model.predict_proba(case.draw.new)
    # Folds and imputations are random, so they are taken out on both sides.
    if case.model.alpha:
        drawn = replace(drawn, keywords=drawn.keywords | {"alpha": case.model.alpha})
    if "imputations" in drawn.keywords:
        drawn = replace(drawn, keywords=drawn.keywords | {"missing": "drop", "imputations": None})
        expected = _predictions(drawn)
    assert_allclose(_predictions(change(drawn)), expected, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_does_not_drift_from_its_own_rows(case):
    for model, data in (
        (case.model, case.draw.table.drop(columns="y")),
        (oddsmith.load(case.model_file), case.training_file),
    ):
        found = model.drift(data)
        assert (found["psi"] < 1e-9).all(), found
