import engines
import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose
from suites import REFERENCE, cli, data, fit_case, messages, quiet_fit

import oddsmith
from oddsmith.export import graph
from oddsmith.tables import expressions

pytestmark = pytest.mark.filterwarnings("ignore:No probability")


@pytest.fixture(scope="module")
def postgres():
    with engines.postgres_server() as connection:
        yield connection


@pytest.fixture(params=["duckdb", "sqlite", "postgres", "onnx"])
def check(request, postgres):
    if request.param == "postgres" and postgres is None:
        pytest.skip("needs PostgreSQL")

    def same(model, table):
        got = (
            engines.by_onnx(model, table)
            if request.param == "onnx"
            else engines.by_sql(model, table, request.param, postgres)
        )
        expected = model.score_rows(table).drop(columns="note")
        assert list(got.columns) == list(expected.columns)
        assert_allclose(got.iloc[:, :-1].astype(float), expected.iloc[:, :-1], rtol=0, atol=1e-10)
        ours, theirs = (
            [None if pd.isna(v) else v for v in t["predicted"]] for t in (got, expected)
        )
        assert ours == theirs

    return same


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_models(name, check):
    check(fit_case(REFERENCE[name]), pd.read_csv(REFERENCE[name]["path"])[::3])


TERMS = [
    "x", "I(n / k)", "log(u) + log1p(u) + sqrt(u)", "log2(n) + log10(u)", "I(x**2) + I(u**0.5 * k) + I(u**x)",
    "poly(x, 3)", "bs(u, df=5)", "rcs(x, 4):`지역`", "scale(n)", "`지역` * `it's \"g\"`", "C(k):x", "flag + C(x > 0)",
    "I((x > 0) & (u <= 1) | (k != 2))", "I(`지역` == \"O'Neil\")", "exp(x / 3) + abs(x) + sin(x) + cos(u)",
    "minimum(x, u) + maximum(n, 20) + floor(u) + ceil(x)", "day", "C(flag):`it's \"g\"`:u",
]  # fmt: skip


def random_table(rng, n):
    return pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "u": rng.lognormal(0, 0.5, n),
            "n": rng.integers(1, 50, n),
            "k": rng.integers(1, 4, n),
            "flag": rng.random(n) < 0.5,
            "지역": rng.choice(["서울", "O'Neil", "a\\'; DROP TABLE x; --", "100%"], n),
            'it\'s "g"': rng.choice(["007", "Two\nlines"], n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9000, size=n), "h"),
            "shift": rng.normal(size=n),
        }
    )


@pytest.mark.parametrize("seed", range(len(TERMS)))
def test_random_models(seed, check):
    rng = np.random.default_rng(seed)
    classes = [["no", "y'es"], ["가", "나", '"다"'], [1, 2, 3, 10], [False, True]][seed % 4]
    train, new = random_table(rng, 400).assign(y=rng.choice(classes, 400)), random_table(rng, 60)
    for table in (train, new):
        for name in (
            ("x", "지역", "day")
            if table is train
            else ("x", "u", "지역", 'it\'s "g"', "day", "shift")
        ):
            table[name] = table[name].mask(rng.random(len(table)) < 0.05)
    new.loc[:7, "x"] = [0, 40, -3000, 1e9, -1e9, np.inf, 0.5, 1]
    new.loc[8:11, "u"], new.loc[12:13, "k"], new.loc[14:15, "지역"] = (
        [0, -2, 1e6, 1e-9],
        [0, 9],
        ["Mars", "O'NEIL"],
    )
    options = {
        "missing": rng.choice(["drop", "impute"]).item(),
        "multiclass": rng.choice(["softmax", "ovr"]).item(),
        "offset": rng.choice([None, "shift"]),
        "costs": rng.random((len(classes),) * 2) * (1 - np.eye(len(classes))) if seed % 3 else None,
    } | [{}, {"alpha": 0.01, "l1_ratio": 0.5}][rng.integers(2)]
    terms = [TERMS[seed], rng.choice(TERMS), rng.choice(["1", "0"], p=[0.8, 0.2])]
    check(quiet_fit("y ~ " + " + ".join(terms), train, **options), new)


def test_every_operation_of_a_formula_is_exported():
    assert graph.OPERATIONS.keys() == expressions.OPERATIONS.keys()


@pytest.mark.parametrize(
    "dialect", ["bigquery", "snowflake", "databricks", "redshift", "mysql", "trino", "tsql"]
)
def test_other_dialects_parse(dialect):
    model = oddsmith.fit("low ~ rcs(age, 3) + C(race) + log(lwt)", data("birthwt"))
    (query,) = sqlglot.parse(model.to_sql(dialect, "shop.births"), dialect)
    assert query.named_selects == ["p_0", "p_1", "predicted"]


def test_text_is_refused_by_name():
    model = oddsmith.fit("label ~ text(message)", messages(100), alpha=0.01)
    for export in (model.to_sql, model.to_onnx):
        with pytest.raises(oddsmith.NotValidError, match=r"text\(message\)"):
            export()


def test_command_line(tmp_path):
    model = oddsmith.fit("low ~ age", data("birthwt"))
    model.save(tmp_path / "m.json")
    printed = cli(
        "export", "m.json", "--to", "sql", "--dialect", "sqlite", "--table", "b", cwd=tmp_path
    ).stdout
    assert printed == model.to_sql("sqlite", "b") + "\n"
    cli("export", "m.json", "--to", "onnx", cwd=tmp_path)
    assert (tmp_path / "m.onnx").read_bytes() == model.to_onnx().SerializeToString()


def test_a_comparison_tells_genotypes_apart(check):
    table = data("birthwt").assign(g=lambda t: t["race"].map({1: "AA", 2: "Aa", 3: "aa"}))
    model = oddsmith.fit("low ~ I(g == 'Aa')", table)
    assert model.predict_proba({"g": "AA"})[1][0] == pytest.approx(
        table["low"][table["g"] != "Aa"].mean()
    )
    check(model, table)
