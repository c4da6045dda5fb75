"""scikit-learn's interface, over the same core."""

from oddsmith.estimators.logistic import LogisticRegression

__all__ = ["LogisticRegression"]
