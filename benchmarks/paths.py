"""Lasso, paths and cross-validation."""

import json
import os
import subprocess
from types import SimpleNamespace

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

import oddsmith
from benchmarks import workloads
from benchmarks.harness import Run, at_its_best, objective, ours, report


def wide():
    X, y = workloads.wide()

    def score(path):
        last = SimpleNamespace(coef_=path.coef[-1], intercept_=path.intercept[-1])
        return objective(X, y, last, l1=path.alphas[-1])

    run = ours(lambda: oddsmith.logistic_path(X, y), score)
    peer = subprocess.check_output(
        [
            os.environ.get("ADELIE_PYTHON", ".venv-adelie/bin/python"),
            "-m",
            "benchmarks.adelie_path",
        ],
        input=json.dumps([run.result.alphas.tolist(), run.objective]),
        text=True,
    )
    report("wide: 100 alphas", [run, *(Run(*row) for row in json.loads(peer))], 1.5, 0.0886893662)


def sparse_lasso():
    import skglm

    X, y = workloads.text()
    for c in (0.2, 1.0):
        alpha = 1 / (c * len(y))

        def score(model, alpha=alpha):
            return objective(X, y, model, l1=alpha)

        def liblinear(tol, c=c):
            # liblinear penalises the intercept; a large scaling makes that negligible.
            options = {"solver": "liblinear", "intercept_scaling": 10, "max_iter": 1000}
            return linear_model.LogisticRegression(C=c, l1_ratio=1, tol=tol, **options).fit(X, y)

        def by_skglm(tol, alpha=alpha, rows=slice(None)):
            return skglm.SparseLogisticRegression(alpha, tol=tol).fit(X[rows].tocsc(), y[rows])

        by_skglm(1e-3, rows=slice(500))  # compile
        runs = [ours(lambda c=c: oddsmith.LogisticRegression(C=c, l1_ratio=1).fit(X, y), score)]
        best = runs[0].objective
        runs.append(
            at_its_best("liblinear", liblinear, (1e-2, 3e-3, 1e-3, 1e-4, 1e-5), score, best)
        )
        runs.append(at_its_best("skglm", by_skglm, (1e-5, 3e-6, 1e-6, 1e-7), score, best))
        report(
            f"text, lasso, C={c}: {np.count_nonzero(runs[0].result.coef_):,} words kept", runs, 1
        )


def ten_fold():
    for name, n, p in (("easy", 100_000, 50), ("tabular", 100_000, 50), ("easy", 2000, 20)):
        X, y = getattr(workloads, name)(n, p)

        def score(model, X=X, y=y):
            """Every fit of the first fold must be at its optimum, not only the last refit."""
            train = next(StratifiedKFold(10).split(X, y))[0]
            return sum(
                objective(
                    X[train], y[train], SimpleNamespace(coef_=b[:, :-1], intercept_=b[:, -1]),
                    l2=1 / (c * len(train)),
                )
                for c, b in zip(model.Cs_, model.coefs_paths_[0, 0], strict=True)
            )  # fmt: skip

        runs = [ours(lambda X=X, y=y: oddsmith.LogisticRegressionCV(cv=10).fit(X, y), score)]
        for solver in ("newton-cholesky", "lbfgs")[: 1 + (name == "easy")]:
            for jobs in (1, 2):

                def peer(tol, solver=solver, jobs=jobs, X=X, y=y):
                    options = {"scoring": "neg_log_loss", "use_legacy_attributes": False}
                    return linear_model.LogisticRegressionCV(
                        cv=10, l1_ratios=(0,), solver=solver, tol=tol, n_jobs=jobs, **options
                    ).fit(X, y)

                label = f"scikit-learn {solver}, {jobs} job(s)"
                runs.append(
                    at_its_best(label, peer, (1e-2, 1e-3, 1e-4, 1e-5), score, runs[0].objective)
                )
        report(f"ten-fold CV of ten Cs on {name}, {n:,} x {p}", runs, 1)
