"""adelie on `wide`. Run by benchmarks.paths in adelie's own environment; prints one JSON line."""

import json
import sys
from types import SimpleNamespace

import adelie
import numpy as np

from benchmarks import workloads
from benchmarks.harness import at_its_best, objective

alphas, best = json.load(sys.stdin)
X, y = workloads.wide()


def score(state):
    last = SimpleNamespace(coef_=state.betas[-1].toarray(), intercept_=state.intercepts[-1])
    return objective(X, y, last, l1=alphas[-1])


runs = []
for n_threads in (1, 2):

    def path(tol, n_threads=n_threads):
        return adelie.grpnet(
            adelie.matrix.dense(X, n_threads=n_threads),
            adelie.glm.binomial(y),
            lmda_path=np.array(alphas),
            tol=tol,
            early_exit=False,
            n_threads=n_threads,
            progress_bar=False,
        )

    run = at_its_best(
        f"adelie, {n_threads} thread(s)", path, (1e-7, 3e-8, 1e-8, 3e-9, 1e-9), score, best
    )
    runs.append([run.name, run.seconds, run.megabytes, None, run.objective])
print(json.dumps(runs))
