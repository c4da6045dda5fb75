"""python -m benchmarks.sweep [--seed N] [--count N]: random shapes, beside the fastest peer.

Each peer runs in a child process, which is stopped once it can no longer be the fastest.
"""

import argparse
import multiprocessing
import platform
import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import oddsmith
from benchmarks.drawn import draw_problem
from benchmarks.harness import GAP, objective

CEILING = 15  # a peer that takes this many times as long as oddsmith is stopped
TOLERANCES = [10 ** (-step / 2) for step in range(1, 21)]


def best_time(work, seconds=0.5, most=30):
    """Of at least two runs, unless one takes ten times `seconds`. Also the last result."""
    times = []
    while not times or (len(times) < most and sum(times) < seconds * (1 if times[1:] else 10)):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def scorer(X, y, keywords):
    alpha, l1_ratio = 1 / (keywords["C"] * len(y)), keywords["l1_ratio"]
    return lambda model: objective(X, y, model, alpha * (1 - l1_ratio), alpha * l1_ratio)


def peers_for(shape, keywords):
    """By name: where LogisticRegression comes from, and its options. The likeliest first."""
    found = {}
    liblinear = {"solver": "liblinear", "intercept_scaling": 100}  # it penalises the intercept
    if not keywords["l1_ratio"]:
        found["lbfgs"] = "sklearn", {"solver": "lbfgs"}
        found["newton-cg"] = "sklearn", {"solver": "newton-cg"}
        if shape.p * (shape.n_classes - 1) <= 3000:
            found["newton-cholesky"] = "sklearn", {"solver": "newton-cholesky"}
        if platform.machine() in ("x86_64", "AMD64") and find_spec("sklearnex") and shape.columns:
            found["Intel lbfgs"] = "sklearnex", {"solver": "lbfgs"}
        found["sag"] = "sklearn", {"solver": "sag"}
    if shape.n_classes == 2 and shape.penalty in ("ridge", "lasso"):
        found["liblinear"] = "sklearn", liblinear
    if shape.n_classes == 2 and shape.penalty == "ridge":
        found["liblinear dual"] = "sklearn", liblinear | {"dual": True, "intercept_scaling": 3}
    if keywords["l1_ratio"]:
        found["saga"] = "sklearn", {"solver": "saga"}
    return found


def _climb(pipe, library, options, X, y, score, best):
    """Tighten the tolerance until the optimum is reached. Each fit is announced, for the clock."""
    estimator = linear_model.LogisticRegression
    if library == "sklearnex":
        from sklearnex.linear_model import LogisticRegression as estimator

    def fit():
        pipe.send("fitting")
        model = estimator(tol=tol, max_iter=100_000, random_state=0, **options).fit(X, y)
        pipe.send("fitted")
        return model

    tolerances, gaps = iter(TOLERANCES), []
    for tol in tolerances:  # noqa: B007
        gaps.append(score(fit()) / best - 1)
        if gaps[-1] <= GAP:
            break
        if gaps[-1] > 1e4 * GAP:
            next(tolerances, None)
    else:
        return pipe.send((np.inf, np.inf))

    def unannounced():
        return estimator(tol=tol, max_iter=100_000, random_state=0, **options).fit(X, y)

    seconds = best_time(unannounced, 0.2)[0]
    with threadpool_limits(1):  # small fits are often quicker so
        seconds = min(seconds, best_time(unannounced, 0.1)[0])
    return pipe.send((seconds, gaps[-1]))


def peer_time(limit, *job):
    """Its seconds and its gap, or infinity if a fit took over `limit` or none reached the optimum."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_climb, args=(theirs, *job))
    child.start()
    theirs.close()
    try:
        while isinstance(message := ours.recv(), str):
            if message == "fitting" and not ours.poll(1.5 * limit + 0.1):
                return np.inf, np.inf
        return message
    except EOFError:
        return np.inf, np.inf
    finally:
        child.kill()
        child.join()


def race(seed, number):
    """The shape; oddsmith's seconds and objective; the fastest peer, its seconds and the least gap."""
    shape, X, y, keywords = draw_problem(seed, number)
    score = scorer(X, y, keywords)

    def fit(**more):
        return oddsmith.LogisticRegression(**keywords, **more).fit(X, y)

    best = score(fit(tol=1e-7, max_iter=1000))
    seconds, model = best_time(fit)
    reached = score(model)
    best = min(best, reached)
    winner, fastest, least = "none in time", CEILING * seconds, 0.0
    given = sp.csr_matrix(X) if sp.issparse(X) else X
    for name, (library, options) in peers_for(shape, keywords).items():
        own, gap = peer_time(fastest, library, options | keywords, given, y, score, best)
        least = min(least, gap)
        if own < fastest:
            winner, fastest = name, own
    return shape, seconds, reached, winner, fastest, best * (1 + least)


def sweep(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--count", type=int, default=30)
    given = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    ratios, many = [], []
    for number in range(given.count):
        shape, seconds, reached, winner, fastest, best = race(given.seed, number)
        short = reached > best * (1 + GAP)
        ratios.append(0 if short else fastest / seconds)
        many += ratios[-1:] if shape.columns and shape.n_classes >= 20 else []
        verdict = "short of the optimum" if short else f"{ratios[-1]:5.1f}x {winner}"
        print(f"{number:3} {shape!s:74}{seconds:10.4g} s {verdict}", flush=True)
    print(f"Median {np.median(ratios):.1f}x, from {min(ratios):.1f}x to {max(ratios):.1f}x.")
    print(f"{np.count_nonzero(np.array(ratios) < 2)} of {len(ratios)} are under 2x.")
    if many:
        print(
            f"Dense with 20 classes or more: from {min(many):.1f}x, median {np.median(many):.1f}x."
        )


if __name__ == "__main__":
    sweep(sys.argv[1:])
