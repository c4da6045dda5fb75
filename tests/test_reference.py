"""R's answers, at the tolerances that cases/reference/README.md gives."""

import numpy as np
import pandas as pd
import pytest
from suites import REFERENCE, by_key, fit_case

NAMES = [
    name
    for name, case in REFERENCE.items()
    if "cov" not in case["options"] and "bs(" not in case["formula"]
]


def check(got, expected):
    penalised = "method" not in expected

    def close(value, **tolerance):
        if penalised:
            return pytest.approx(value, rel=1e-6, abs=1e-6)
        return pytest.approx(value, **{"rel": 0, "abs": 0} | tolerance)

    assert got["converged"]
    for key, value in expected.items():
        if key in ("n", "classes", "method", "separated"):
            assert got[key] == value, key
        elif key == "infinite_terms":
            assert set(got[key]) == set(value)
        elif key in ("log_likelihood", "null_log_likelihood", "aic", "bic"):
            assert got[key] == close(value, abs=1e-6), key
        elif key == "probabilities":
            assert np.array(got[key]) == close(np.array(value), abs=1e-7)
        elif key == "coefficients":
            found, wanted = by_key(got[key]), by_key(value)
            assert found.keys() == wanted.keys()
            for place, row in wanted.items():
                for name in row.keys() & {"estimate", "std_error", "wald_low", "wald_high"}:
                    assert found[place][name] == close(row[name], rel=1e-6), (place, name)


@pytest.mark.parametrize("name", NAMES)
def test_summary(name):
    case = REFERENCE[name]
    model = fit_case(case)
    check(model.summary().to_dict(), case["expected"])
    for row in case["expected"].get("predictions", []):
        assert model.predict_proba(pd.DataFrame([row])).iloc[0, 1] == pytest.approx(
            row["probability"], abs=1e-7
        )
