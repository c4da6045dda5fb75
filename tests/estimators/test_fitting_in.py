"""FormulaClassifier, and the way out through scikit-learn's own classes."""

import pickle

import numpy as np
import onnxruntime
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suites import data

import oddsmith
from oddsmith import FormulaClassifier, LogisticRegression, LogisticRegressionCV

TABLE = data("birthwt")
X = TABLE[["age", "lwt", "smoke", "race"]]


@pytest.mark.parametrize(
    "y",
    [
        TABLE["low"],
        TABLE["low"].to_numpy() == 1,
        TABLE["low"].map({1: "sick", 0: "sick not"}).rename("age"),
        TABLE["low"].map({1: "Yes", 0: "no"}),
        TABLE["ftv"].clip(0, 2).map({0: "none", 1: "one", 2: "more"}).tolist(),
    ],
)
def test_it_is_fit_with_scikit_learns_conventions(y):
    terms = "age + rcs(lwt, 3) + C(race)"
    fitted = pickle.loads(pickle.dumps(FormulaClassifier(terms).fit(X, y)))
    expected = oddsmith.fit(f"t ~ {terms}", X.assign(t=y))
    p = fitted.predict_proba(X)
    assert fitted.classes_.tolist() == np.unique(y).tolist()
    assert_allclose(
        p, np.transpose([expected.predict_proba(X)[c] for c in fitted.classes_.tolist()])
    )
    assert (fitted.predict(X) == fitted.classes_[p.argmax(axis=1)]).all()
    assert_allclose(fitted.model_.odds_ratios()["low"], expected.odds_ratios()["low"])
    if p.shape[1] == 2:
        assert_allclose(fitted.decision_function(X), np.log(p[:, 1] / p[:, 0]))


def test_it_says_whether_and_how_it_converged():
    fitted = FormulaClassifier("age").fit(X, TABLE["low"])
    assert fitted.converged_ is True
    assert fitted.route_ == fitted.model_.route != ""


def test_a_pickle_holds_no_rows():
    fitted = pickle.loads(pickle.dumps(FormulaClassifier("age").fit(X, TABLE["low"])))
    with pytest.raises(oddsmith.OptionError, match="holds no rows"):
        fitted.model_.diagnostics()
    assert fitted.model_.drift(X)["psi"].max() < 1e-12


@pytest.mark.filterwarnings("ignore:The prediction is doubtful")
def test_searches_and_pipelines():
    gappy = X.assign(lwt=X["lwt"].mask(X.index % 9 == 0))
    grid = {"formula": ["age", "bins(lwt) + smoke + C(race)", "."], "alpha": [None, 0.01]}
    search = model_selection.GridSearchCV(
        FormulaClassifier(), grid, scoring="roc_auc", error_score="raise"
    )
    assert search.fit(gappy, TABLE["low"]).best_params_["formula"] != "age"
    pipeline = make_pipeline(StandardScaler(), FormulaClassifier("x0 + x1"))
    assert model_selection.cross_val_score(pipeline, X, TABLE["low"]).mean() > 0.6


def test_weights_and_rows_that_cannot_be_scored():
    weights = TABLE["ftv"] + 1
    weighted = FormulaClassifier(missing="drop").fit(X, TABLE["low"], sample_weight=weights)
    repeated = TABLE.loc[TABLE.index.repeat(weights)]
    expected = FormulaClassifier().fit(repeated[X.columns], repeated["low"])
    assert_allclose(weighted.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(oddsmith.DataError, match="age is missing"):
        weighted.predict(X.assign(age=np.nan))


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
@pytest.mark.parametrize("outcome", ["low", "race"])
@pytest.mark.parametrize("make", [LogisticRegression, LogisticRegressionCV])
def test_to_sklearn_predicts_alike_and_goes_through_skl2onnx(make, outcome, multiclass):
    values = StandardScaler().fit_transform(X[["age", "lwt", "smoke"]])
    ours = make(multiclass=multiclass).fit(values, TABLE[outcome])
    theirs = ours.to_sklearn()
    assert type(theirs).__module__.startswith("sklearn.")
    assert_allclose(theirs.predict_proba(values), ours.predict_proba(values), atol=1e-12)
    assert (theirs.predict(values) == ours.predict(values)).all()
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # it may lag scikit-learn
    single = values.astype(np.float32)
    proto = skl2onnx.to_onnx(theirs, single[:1], options={"zipmap": False})
    labels, p = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"X": single})
    assert_allclose(p, ours.predict_proba(values), atol=1e-5)
    assert (labels.ravel() == ours.predict(values)).all()


def test_groups_are_routed_through_a_pipeline():
    groups, cv = np.arange(len(X)) // 10, model_selection.GroupKFold(3)
    scaled = StandardScaler().fit_transform(X)
    expected = LogisticRegressionCV(cv=cv).fit(scaled, TABLE["low"], groups=groups)
    pipeline = make_pipeline(StandardScaler(), LogisticRegressionCV(cv=cv))
    pipeline.fit(X, TABLE["low"], logisticregressioncv__groups=groups)
    assert_allclose(pipeline[-1].scores_, expected.scores_)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.fit(X, TABLE["low"], groups=groups)
    assert_allclose(pipeline[-1].scores_, expected.scores_)


def test_a_strength_that_is_ignored_is_warned_of():
    with pytest.warns(UserWarning, match="penalty=None will ignore the C"):
        LogisticRegression(penalty=None, C=4).fit(X, TABLE["low"])


@pytest.mark.parametrize(("n_classes", "brier"), [(2, 1), (3, 1.5)])
def test_folds_that_hold_out_whole_classes(n_classes, brier):
    y = np.arange(n_classes).repeat(3)
    options = {"cv": model_selection.KFold(n_classes), "scoring": "neg_brier_score"}
    model = LogisticRegressionCV(Cs=[1e-8, 1], **options).fit(np.arange(len(y))[:, None], y)
    assert model.C_ == 1e-8
    assert_allclose(-model.scores_[:, 0, 0], brier)
