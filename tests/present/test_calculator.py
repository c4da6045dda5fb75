"""The report's calculator in a real browser, against predict_interval."""

import shutil

import numpy as np
import pandas as pd
import pytest
from examples import example, example_table
from numpy.testing import assert_allclose

import oddsmith

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def with_more(table):
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(table["day"] * 30, "D")
    g = table["g"].replace("a", "</script><b>")
    return table.assign(day=day, g=g, flag=table["w"] > 1, code=table["site"] % 25)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize(
    ("name", "terms", "keywords"),
    [
        ("binary", "rcs(u, 4) * g + log(z) + day + flag + C(code)", {"offset": "shift"}),
        ("binary", "x + g", {"missing": "impute", "alpha": 0.01}),
        ("binary", "x + g", {"missing": "multiple", "imputations": 3, "lang": "ko"}),
        ("softmax", "x + g", {"weights": "w", "weight_type": "sampling", "cluster": "site"}),
        ("binary", "x + g", {"cluster": "site"}),
        ("ordinal", "x + poly(z, 2)", {}),
        ("random slope", "x + g", {}),
    ],
)
def test_it_agrees_with_predict(name, terms, keywords, browser, tmp_path):
    table, new = with_more(example_table()), with_more(example_table(seed=1))[:4]
    if "missing" in keywords:
        table, new = (own.assign(x=own["x"].mask(own.index % 3 == 0)) for own in (table, new))
    formula, own = example(name, terms)
    model = oddsmith.fit(formula, table, **own, **keywords)
    model.report(tmp_path / "r.html")
    new = new.drop(columns=["site", "team"])
    expected = model.score_rows(new) if model.alpha else model.predict_interval(new)
    page, events = browser.new_page(), []
    for kind in ("console", "pageerror", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto((tmp_path / "r.html").as_uri())
    for i, row in enumerate(new.to_dict("records")):
        for field in page.locator("#calculator [name]").all():
            value = row[field.get_attribute("name")]
            text = "" if pd.isna(value) else str(value).removesuffix(" 00:00:00")
            (field.fill if field.get_attribute("type") else field.select_option)(text)
        for j, c in enumerate(model.classes if model.event is None else [model.event]):
            shown = page.locator(f"#probability-{j}")
            p, *limits = (float(shown.get_attribute(f"data-{key}")) for key in ("p", "low", "high"))
            assert p == pytest.approx(expected[f"p_{c}"][i], abs=1e-10)
            assert float(shown.inner_text().strip("%")) == pytest.approx(100 * p, abs=0.05)
            wanted = [expected.get(f"{side}_{c}", [np.nan] * 4)[i] for side in ("low", "high")]
            tolerance = 1e-5 if keywords == {"cluster": "site"} else 1e-6  # t is interpolated
            assert_allclose(limits, wanted, atol=1e-3 if "imputations" in keywords else tolerance)
    assert events == [(tmp_path / "r.html").as_uri()]
