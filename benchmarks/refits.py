"""Inference that refits the model."""

import warnings

import numpy as np
import pandas as pd

import oddsmith
from benchmarks import workloads
from benchmarks.harness import measure, report


def firth():
    from firthmodels import FirthLogisticRegression

    X, y = workloads.easy(20_000, 50)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)

    def fit():
        found = oddsmith.fit("y ~ .", table, method="firth").coefficients(interval="profile")
        return found[["profile_low", "profile_high"]].to_numpy()

    def peer(backend, rows=slice(None)):
        return FirthLogisticRegression(backend=backend).fit(X[rows], y[rows]).conf_int(method="pl")

    peer("numba", slice(1000))  # compile
    runs = [measure("oddsmith, with likelihood-ratio p-values too", fit)]
    runs += [measure(f"firthmodels, {b}", lambda b=b: peer(b)) for b in ("numba", "numpy")]
    report("Firth with profile intervals, 20,000 x 50", runs, 1)
    print(
        f"  the limits differ by up to {np.abs(runs[0].result[1:] - runs[1].result[:-1]).max():.0e}"
    )


def term_tests():
    table = workloads.flights()
    model = oddsmith.fit(workloads.FLIGHTS_FORMULA, table)
    fit = measure("one fit", lambda: oddsmith.fit(workloads.FLIGHTS_FORMULA, table))
    tests = measure("all seven term tests", model.term_tests)
    report("flights", [fit, tests])
    print(f"  the tests cost {tests.seconds / fit.seconds:.1f} fits; the goal is under 10")


def with_levels(n, n_levels, n_classes):
    """Five numbers and a category."""
    rng = np.random.default_rng(0)
    X, level = rng.standard_normal((n, 5)), rng.integers(n_levels, size=n)
    scores = X @ rng.normal(0, 0.3, (5, n_classes))
    scores += rng.normal(0, 0.3, (n_levels, n_classes))[level] + rng.gumbel(size=scores.shape)
    return pd.DataFrame(X, columns=list("abcde")).assign(g=level, y=scores.argmax(axis=1))


def cliffs():
    """One level that lacks a class, beside the same table without it."""
    warnings.simplefilter("ignore", oddsmith.OddsmithWarning)
    formula = "y ~ a + b + c + d + e + C(g)"
    for n, n_levels, n_classes in [
        (5000, 20, 2), (200_000, 50, 2), (1_000_000, 300, 2), (30_000, 20, 5), (30_000, 4, 100),
    ]:  # fmt: skip
        table = with_levels(n, n_levels, n_classes)
        if n_classes == 2:
            odd = table.assign(y=table["y"].mask(table["g"] == 3, 0))
        else:
            odd = table.assign(g=table["g"].mask(table.index < 4, n_levels))
        runs = [
            measure(name, lambda t=t: oddsmith.fit(formula, t).method)
            for name, t in (("as drawn", table), ("with such a level", odd))
        ]
        report(f"{n:,} rows, {n_levels} levels, {n_classes} classes", runs)
    model = oddsmith.fit(formula, with_levels(20_000, 400, 2), method="firth")
    report("Firth, 400 levels", [measure("the full summary", lambda: model.summary(full=True))])
