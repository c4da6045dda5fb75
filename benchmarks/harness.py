"""Timing, memory, and the rule that a time counts only at the optimum."""

import ctypes
import gc
import re
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp

GAP = 1e-6  # relative, above the best objective known


@dataclass
class Run:
    name: str
    seconds: float
    megabytes: float
    result: Any
    objective: float = np.nan


def _resident(field: str) -> float:
    if sys.platform != "linux":
        return np.nan
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def peak_memory(work: Callable[[], Any]) -> float:
    """How far the resident size rises above where it started, in MB. Linux only."""
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    work()
    return _resident("VmHWM") - before


def measure(name: str, work: Callable[[], Any], repeats: int = 5, budget: float = 10) -> Run:
    """The best of `repeats` runs, or of as many as fit in `budget` seconds."""
    times, results = [], []

    def timed() -> None:
        start = time.perf_counter()
        results[:] = [work()]
        times.append(time.perf_counter() - start)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        time.sleep(0.3)  # BLAS threads spin for a while after the last contender
        megabytes = peak_memory(timed)
        while len(times) < repeats and sum(times) < budget:
            timed()
    return Run(name, min(times), megabytes, results[0])


def ours(work: Callable[[], Any], score: Callable[[Any], float], **options: Any) -> Run:
    """After one run that loads the compiled kernels."""
    work()
    run = measure("oddsmith", work, **options)
    run.objective = score(run.result)
    return run


def at_its_best(
    name: str,
    work: Callable[[float], Any],
    tolerances: Sequence[float],
    score: Callable[[Any], float],
    best: float,
) -> Run:
    """The peer at the loosest tolerance that reaches the optimum.

    If the first of `tolerances` already does, looser ones are tried until one does not.
    """

    def attempt(tol: float) -> tuple[Run, bool]:
        run = measure(f"{name}, tol={tol:.0e}", lambda: work(tol), repeats=1)
        run.objective = score(run.result)
        return run, run.objective <= best + GAP * abs(best)

    for tol in tolerances:
        run, reached = attempt(tol)
        if reached:
            break
    for _ in range(3 if reached and tol == tolerances[0] else 0):
        looser, still = attempt(3 * tol)
        if not still:
            break
        run, tol = looser, 3 * tol
    if reached and run.seconds < 8:
        again = measure(name, lambda: work(tol), repeats=4)
        run.seconds, run.megabytes = min(run.seconds, again.seconds), again.megabytes
    return run


def objective(X: Any, y: np.ndarray, model: Any, l2: float = 0, l1: float = 0) -> float:
    """Mean log loss plus the penalty, from a model's coef_ and intercept_ alone."""
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    scores = X @ coef.T + model.intercept_
    if len(coef) == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y.astype(int)]
    return loss.mean() + l2 * (coef**2).sum() / 2 + l1 * np.abs(coef).sum()


def report(title: str, runs: list[Run], goal: float | None = None, best: float = np.inf) -> None:
    """The first run is ours. The ratio is to the fastest other that reached the optimum."""
    best = np.nanmin([best, *(run.objective for run in runs)])
    print(f"\n{title}\n  {'':46}{'seconds':>11}{'gap':>10}{'peak MB':>9}")
    arrived = []
    for run in runs:
        gap = (run.objective - best) / abs(best)
        short = "  short of the optimum" if gap > GAP else ""
        shown = "" if np.isnan(gap) else f"{gap:.0e}"
        memory = "" if np.isnan(run.megabytes) else f"{run.megabytes:.0f}"
        print(f"  {run.name:46}{run.seconds:11.4g}{shown:>10}{memory:>9}{short}", flush=True)
        arrived += [] if short else [run]
    if goal is not None and len(arrived) > 1 and arrived[0] is runs[0]:
        ratio = min(run.seconds for run in arrived[1:]) / runs[0].seconds
        print(f"  {ratio:.2f}x; the goal of {goal:.3g}x is {'met' if ratio >= goal else 'MISSED'}")
    elif goal is not None:
        print("  no ratio: one side did not reach the optimum")
