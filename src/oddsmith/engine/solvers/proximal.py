"""Lasso and elastic net: proximal Newton on a working set, until the KKT conditions hold for all."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.likelihood import Likelihood
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import THINNEST_WALL, NotFiniteError, Route, Stop
from oddsmith.engine.solvers.convergence import allowed_decrement
from oddsmith.engine.solvers.quadratic import Lessons, Local, Need, Quadratic, Request
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array

INEXACT_SHARE = 0.3  # of the first step's gain, at which a working set that will grow is left
CUT_SHORT = 0.1  # of a step's length
FIRST_CAUTION = 0.1  # which lets a score move by 10
MOST_IDLE = 10  # steps whose gain single precision cannot see


@dataclass(frozen=True, slots=True, eq=False)
class Sparse:
    """A solution with exact zeros, and the gradient that the next penalty of a path starts from."""

    coef: Array
    loss: float
    gradient: Array  # of the loss, for every column
    stop: Stop
    history: list[float]
    route: Route = Route.PROXIMAL_NEWTON


class Problem(Protocol):
    lessons: Lessons

    def quadratic(self, columns: Array) -> Quadratic:
        """The loss with every other coefficient held at zero."""

    def gradient(self, coef: Array, local: Local, penalty: Penalty, known: Array) -> Array:
        """Of the loss. It need be exact only where it may exceed the l1 penalty and is not `known`."""


def starting_at(likelihood: Likelihood, coef: Array) -> Sparse:
    point = likelihood.at(coef)
    if not np.isfinite(point.loss + point.gradient.sum()):
        raise NotFiniteError
    return Sparse(coef, point.loss, point.gradient, Stop.CONVERGED, [])


def proximal_newton(
    problem: Problem,
    penalty: Penalty,
    start: Sparse,
    strictness: float,
    max_steps: int,
    guess: Array | None = None,
) -> Sparse:
    """`guess` may be nearer the optimum than `start`. Its support lies within that of `start`."""
    coef, loss, gradient = start.coef, start.loss, start.gradient
    history, stop = [loss + penalty.value(coef)], Stop.ITERATION_LIMIT
    route = start.route
    everything = coef.size <= thresholds.GRAM_ALWAYS
    # Nothing holds these at zero: neither a lasso nor a bound.
    always = (penalty.l1 == 0) & (penalty.box != 0).all(axis=0)
    held = always | everything
    while len(history) <= max_steps:
        ratio = penalty.gradient_ratio(gradient)
        support = coef.any(axis=0) | always
        wanting = np.flatnonzero((ratio > 1) & ~support)
        # Of nearly equal columns, many want to come in and few will stay.
        room = max(20 if problem.lessons.collinear else 100, 3 * int(support.sum()))
        crowded = len(wanting) > room and not everything
        if crowded:
            wanting = wanting[np.argpartition(-ratio[wanting], room)[:room]]
        held = held & (everything | (ratio > 0.9)) | support
        held[wanting] = True
        if len(history) == 1 and not crowded:
            held |= ratio > 0.97
        columns = np.flatnonzero(held)
        if len(columns) == 0:
            return Sparse(coef, loss, gradient, Stop.CONVERGED, history)
        model, own = problem.quadratic(columns), penalty.select(columns)
        starts = [each[:, columns] for each in (guess, coef) if each is not None]
        n_steps = len(history)
        found, local, stop = descend(
            model, own, starts, strictness, history, max_steps, inexact=crowded
        )
        route = model.route
        coef, guess, loss = np.zeros_like(coef), None, local.loss
        coef[:, columns] = found
        gradient = local.gradient
        if not held.all():
            gradient = problem.gradient(coef, local, penalty, held)
        gradient[:, columns] = local.gradient
        is_stuck = len(history) == n_steps and stop is Stop.STALLED
        is_complete = not crowded and not (penalty.gradient_ratio(gradient)[~held] > 1).any()
        if stop is Stop.HANDED_OVER:
            problem.lessons.crawled = True
        elif is_stuck or is_complete:
            break
        stop = Stop.ITERATION_LIMIT
    return Sparse(coef, loss, gradient, stop, history, route)


def descend(
    model: Quadratic,
    penalty: Penalty,
    starts: list[Array],
    strictness: float,
    history: list[float],
    max_steps: int,
    *,
    inexact: bool,
) -> tuple[Array, Local, Stop]:
    """Step to the model's minimum until that gains little and the model can prove convergence.

    It begins at the first of `starts` that is no worse than the end of `history`, or else the last.
    An `inexact` descent is on a working set that is about to grow, and ends at a small gain alone.

    A column whose rows are all but certain has no curvature, and the model sends it to infinity. So
    after a step that had to be cut short, each column gets `caution` times its gradient and its
    typical size as more curvature. Its step then moves a typical score by about 1 / caution at most.
    """
    for coef in map(np.ascontiguousarray, starts):
        local = model.at(coef)
        value = local.loss + penalty.value(coef)
        if not history or value <= history[-1]:
            break
    if not history:
        history.append(value)
    first_gain = last_gain = np.inf
    need, caution, idle = Need.NOTHING, 0.0, 0
    enough, stop = allowed_decrement(value, strictness), Stop.ITERATION_LIMIT
    while len(history) <= max_steps:
        progress.tick()
        damping = None
        if caution:
            slopes = np.abs(penalty.violation(coef, local.gradient)).max(axis=0)
            damping = caution * slopes * model.column_sizes
        if model.gives_up:
            return coef, local, Stop.HANDED_OVER
        target = penalty.inside(model.minimum(coef, local, penalty, Request(need, enough, damping)))
        gain = penalty.fall(coef, target, local.gradient)
        length, new, trial = _line_search(model, penalty, coef, value, target, gain)
        if length < CUT_SHORT:
            caution = max(4 * caution, FIRST_CAUTION)
        elif length == 1:
            caution = caution / 4 if caution > FIRST_CAUTION / 100 else 0.0
        if trial is None:
            if need is Need.EXACT and caution > 100 * FIRST_CAUTION:
                stop = Stop.STALLED
                break
            need = Need.EXACT
            continue
        coef, local, value = new, trial, trial.loss + penalty.value(new)
        history.append(value)
        allowed = allowed_decrement(value, strictness)
        if inexact:
            first_gain = gain if last_gain == np.inf else first_gain
            allowed = max(allowed, INEXACT_SHARE * first_gain)
        enough = allowed if inexact else min(enough, allowed)
        # Gains that shrink slowly have a long tail still to come.
        ratio = min(gain / last_gain, 0.9) if last_gain > 0 else 0
        is_near = gain * model.safety <= allowed * (1 - ratio)
        at_rounding = gain <= max(1e-13, model.epsilon / 100) * value and gain > last_gain / 2
        # The first step is long, so the curvature at its start is soon out of date.
        is_slow = length < 1 or gain > last_gain / 16 or gain > 0.05 * value
        need = Need.EXACT if length < CUT_SHORT else Need.BETTER if is_slow else Need.NOTHING
        if is_near and inexact:
            return coef, local, Stop.NEAR
        if is_near or at_rounding:
            proved = strictness if is_near else max(strictness, 1)
            shortfall = model.shortfall(coef, local, penalty, proved, gain * ratio)
            if shortfall <= 1:
                return coef, local, Stop.CONVERGED
            if (idle := idle + at_rounding) > MOST_IDLE and model.epsilon > 1e-10:
                stop = Stop.STALLED
                break
            enough = min(enough, max(gain, 1e-300) / min(shortfall, 1e6) ** 2)
        last_gain = gain
    if max_steps and model.shortfall(coef, local, penalty, max(strictness, 1), np.inf) <= 1:
        stop = Stop.CONVERGED
    return coef, local, stop


def _line_search(
    model: Quadratic, penalty: Penalty, coef: Array, value: float, target: Array, gain: float
) -> tuple[float, Array, Local | None]:
    """From `coef` towards `target`, as base.line_search: the length, the coefficients and their loss."""
    noise = max(1e-12, 3 * model.epsilon) * value
    best: tuple[float, Array, Local | None] = 0.0, coef, None
    if not -noise <= gain < 1e6 * value:  # the objective cannot fall below zero
        return best
    length, too_long, lowest = 1.0, 1.0, np.inf
    while too_long > max(THINNEST_WALL * best[0], 1e-18):
        new = target if length == 1 else coef + length * (target - coef)
        local = model.at(new)
        reached = local.loss + penalty.value(new)
        if reached <= min(value - 1e-4 * length * gain + noise, lowest):
            best, lowest = (length, new, local), reached
            if length == 1 or penalty.fall(new, target, local.gradient) < (1 - length) * gain / 2:
                break
        else:
            too_long = length
        length = np.sqrt(best[0] * too_long) if best[0] else too_long / 4
    return best
