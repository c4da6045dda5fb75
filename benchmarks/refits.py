"""Inference that refits the model."""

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
