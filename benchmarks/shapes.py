"""Sparse, many-class and categorical fits, and prediction."""

import numpy as np
import pandas as pd
from sklearn import linear_model

import oddsmith
from benchmarks import workloads
from benchmarks.dense import beside_sklearn
from benchmarks.harness import Run, at_its_best, measure, ours, report


def text():
    peers = {"liblinear": (3, 1, 0.3, 0.1, 1e-2), "newton-cg": (1e-6, 1e-7, 1e-8)}
    report("text", beside_sklearn(*workloads.text(), peers, c=10), 8, 0.364233691460)


def fashion():
    runs = beside_sklearn(*workloads.fashion(), {"newton-cg": (3e-6, 1e-6, 1e-7)})
    report("fashion", runs, 10, 0.349892805739)


def flights():
    import glum

    table, formula = workloads.flights(), workloads.FLIGHTS_FORMULA

    def fit():
        model = oddsmith.fit(formula, table)
        model.coefficients()
        return model

    def peer(tol):
        model = glum.GeneralizedLinearRegressor(
            family="binomial",
            alpha=0,
            formula=formula,
            drop_first=True,
            gradient_tol=tol,
            robust=False,
        )
        return model.fit(table, store_covariance_matrix=True)

    def loss(chance):
        return -np.log(np.where(table["late"], chance, 1 - chance)).sum()

    runs = [ours(fit, lambda model: loss(model.predict_proba(table)[1]))]
    tolerances = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
    runs.append(
        at_its_best("glum", peer, tolerances, lambda m: loss(m.predict(table)), 166528.117927)
    )
    report("flights, from the DataFrame to standard errors", runs, 6, 166528.117927)


def levels():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(1000, size=1_000_000), rng.standard_normal((1_000_000, 3))
    table = pd.DataFrame(x, columns=list("abc")).assign(shop=np.char.mod("s%04d", codes))
    table["y"] = rng.logistic(x.sum(axis=1) + rng.standard_normal(1000)[codes] / 2) > 0
    run = measure("oddsmith", lambda: oddsmith.fit("y ~ .", table))
    report("a million rows with a 1,000-level category (goal: under 500 MB)", [run])


def predict():
    for n_classes in (2, 10):
        X, _ = workloads.easy()
        y = (X[:5000, :n_classes] + X[:5000, -n_classes:]).argmax(axis=1)
        kinds = {
            "oddsmith": oddsmith.LogisticRegression,
            "scikit-learn": linear_model.LogisticRegression,
        }
        models = {name: kind().fit(X[:5000], y) for name, kind in kinds.items()}
        for rows, calls in ((X[:1], 1000), (X, 1)):
            runs = []
            for name, model in models.items():
                run = measure(
                    name, lambda m=model, r=rows, c=calls: [m.predict_proba(r) for _ in range(c)]
                )
                runs.append(Run(name, run.seconds / calls, run.megabytes, None))
            report(f"predict_proba, {n_classes} classes, {len(rows):,} x 100", runs, 1)
