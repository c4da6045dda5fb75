import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from suites import messages

import oddsmith


def test_it_is_tf_idf_with_ridge():
    table = messages()
    train, test = table[:400], table[400:].assign(message=lambda t: t["message"] + " unheard")
    model = oddsmith.fit("label ~ text(message, ngrams=2)", train, alpha=0.001)
    words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), min_df=2).fit(
        train["message"]
    )
    # Weights set the strength of the penalty, whose keyword varies with scikit-learn's version.
    peer = LogisticRegression(tol=1e-10, solver="newton-cg").fit(
        words.transform(train["message"]), train["label"], sample_weight=1 / 0.4
    )
    assert_allclose(
        model.predict_proba(test), peer.predict_proba(words.transform(test["message"])), atol=1e-7
    )


@pytest.mark.parametrize("korean", [False, True])
def test_a_spam_filter(korean, tmp_path):
    table = messages(korean=korean)
    model = oddsmith.fit("label ~ text(message)", table[:400])
    assert model.method == "ridge" and model.evaluate(table[400:]).metrics["auc"] > 0.95
    assert "Top words" in str(model)
    # The Korean words have endings that never occurred in training.
    new = {
        "message": [
            "당첨되셨어요 상품권도" if korean else "FREE prize!",
            "회의하고 점심먹자" if korean else "lunch, mum?",
            None,
        ]
    }
    assert list(model.predict(new)[:2]) == ["spam", "ham"]
    model.save(tmp_path / "m.json")
    assert_array_equal(
        oddsmith.load(tmp_path / "m.json").predict_proba(new), model.predict_proba(new)
    )
    assert np.isfinite(model.predict_proba(new)).all(axis=None)
    saved = (tmp_path / "m.json").read_text(encoding="utf-8")
    assert not any(message in saved for message in table["message"])
