"""Every public method on every kind: it works, or it says why that is not meaningful."""

import json

import pandas as pd
import pytest
from examples import EXAMPLES, RANDOM, example, example_table
from matplotlib import pyplot
from suites import cli

import oddsmith
from oddsmith.interface import command_line
from oddsmith.present.charts.plots import Plots

TABLE, NEW = example_table(), example_table(60, seed=1)

ARGUMENTS = {
    **dict.fromkeys(["predict", "predict_proba", "decision_function", "score_rows", "explain", "predict_interval", "expected"], (NEW,)),
    "summary": (True,),
    "odds_ratio": ("u", 2, 1),
    "with_rule": (0.3,),
    **dict.fromkeys(["plot.effect", "plot.odds_ratio", "risks"], ("u",)),
    **dict.fromkeys(["subgroups", "plot.subgroups"], ("x", "g")),
    **dict.fromkeys(["recalibrate", "drift"], (NEW,)),
}  # fmt: skip
REFUSED = {
    "binary": {"cutpoints", "parallel_tests"},
    "softmax": {"cutpoints", "parallel_tests", "with_rule", "plot.curve", "plot.thresholds"},
    "ordinal": {"with_rule", "plot.curve", "plot.thresholds"},
    **dict.fromkeys(
        ["one event", "several events"],
        frozenset({"cutpoints", "parallel_tests", "with_rule", "marginal_effects", "expected", "plot.curve", "plot.boundary", "plot.thresholds", "plot.decision_curve", "risks", "recalibrate"}),
    ),
}  # fmt: skip
OF_A_PENALTY = {"cv_curve", "path", "plot.cv_curve", "plot.path"}
OF_GROUPS = {"variances", "group_effects", "plot.group_effects"}
REFUSED = {name: methods | OF_GROUPS for name, methods in REFUSED.items()}
REFUSED |= dict.fromkeys(RANDOM, {"cutpoints", "parallel_tests", "recalibrate"} | OF_A_PENALTY)
REFUSED = {name: methods | {"scorecard"} for name, methods in REFUSED.items()}  # all have a curve


def public(kind):
    return [name for name in vars(kind) if not name.startswith("_")]


@pytest.mark.filterwarnings("ignore:The names and effects of the groups")
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_method(name, tmp_path):
    formula, keywords = example(name)
    model, tuned = (
        oddsmith.fit(formula, TABLE, **keywords, alpha=alpha)
        for alpha in (None, 0.01 if name in RANDOM else "cv")
    )
    smaller = oddsmith.fit(example(name, "x")[0], TABLE, **keywords)
    arguments = ARGUMENTS | {
        "compare": (smaller,),
        "save": (tmp_path / "m.json",),
        "report": (tmp_path / "r.html",),
    }
    refused = set()
    for method in [*public(oddsmith.Model), *(f"plot.{plot}" for plot in public(Plots))]:
        owner = tuned if method in OF_A_PENALTY else model
        try:
            result = (
                getattr(owner.plot, method[5:])
                if method.startswith("plot.")
                else getattr(owner, method)
            )
            result = result(*arguments.get(method, ())) if callable(result) else result
        except (oddsmith.NotValidError, oddsmith.OptionError) as error:
            assert len(str(error)) > 25
            refused.add(method)
            continue
        finally:
            pyplot.close("all")
        if isinstance(result, pd.DataFrame):
            assert len(result) and result.select_dtypes("number").notna().all(axis=None), method
        if hasattr(result, "grids"):
            assert "nan" not in str(result).lower().split() and result._repr_html_(), method
        if method in ("summary", "evaluate"):
            json.dumps(result.to_dict(), allow_nan=False)
    assert refused == REFUSED[name]
    assert tuned.report_html() and str(tuned.summary(full=True)) and str(tuned.table())


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("how", [{"data": NEW}, {"folds": 3}, {"groups": "site"}, {"time": "day"}, {"bootstrap": 5}], ids=lambda how: next(iter(how)))  # fmt: skip
def test_every_way_to_evaluate(name, how):
    formula, keywords = example(name)
    model = oddsmith.fit(formula, TABLE, **keywords)
    if name in RANDOM and "bootstrap" in how:
        with pytest.raises(oddsmith.NotValidError, match="hold out whole groups"):
            model.evaluate(**how)
        return
    result = model.evaluate(**how)
    assert 0.6 < result.metrics["auc"] < 0.85 and result.source != "in-sample"


@pytest.mark.parametrize("name", ["ordinal", "several events", "random slope"])
def test_the_command_line(name, tmp_path):
    formula, keywords = example(name)
    TABLE.to_csv(tmp_path / "d.csv", index=False)
    flags = [
        part
        for key, value in keywords.items()
        for part in (f"--{key}", value if isinstance(value, str) else ",".join(value))
    ]
    done = cli(
        "fit",
        "d.csv",
        "--formula",
        formula,
        *flags,
        "--json",
        "--full",
        "-o",
        "m.json",
        "--table",
        "t.md",
        *(["--group-effects"] if name in RANDOM else []),
        cwd=tmp_path,
    )
    with command_line():
        model = oddsmith.fit(formula, tmp_path / "d.csv", **keywords)
        assert json.loads(done.stdout) == model.summary(full=True).to_dict()
    assert cli("predict", "m.json", "d.csv", "-o", "p.csv", cwd=tmp_path).returncode == 0
    scored = pd.read_csv(tmp_path / "p.csv").filter(regex="^p_|^predicted")
    pd.testing.assert_frame_equal(scored, model.score_rows(TABLE).drop(columns="note"))
