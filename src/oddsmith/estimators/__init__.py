"""scikit-learn's interface, over the same core."""

from oddsmith.estimators.cross_validated import LogisticRegressionCV
from oddsmith.estimators.logistic import LogisticRegression
from oddsmith.estimators.path import logistic_path

__all__ = ["LogisticRegression", "LogisticRegressionCV", "logistic_path"]
