"""Lasso and elastic net: proximal Newton on a working set, until the KKT conditions hold for all."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.likelihood import Likelihood
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import NotFiniteError, Stop
from oddsmith.engine.solvers.quadratic import CrawlingError, Lessons, Local, Need, Quadratic
from oddsmith.engine.solvers.quasi_newton import allowed_decrement, drifted
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array


@dataclass(frozen=True, slots=True, eq=False)
class Sparse:
    """A solution with exact zeros, and the gradient that the next penalty of a path starts from."""

    coef: Array
    loss: float
    gradient: Array  # of the loss, for every column
    stop: Stop
    history: list[float]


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
    everything = coef.size <= thresholds.GRAM_ALWAYS
    held = (penalty.l1 == 0) | everything
    while len(history) <= max_steps:
        ratio = penalty.gradient_ratio(gradient)
        support = coef.any(axis=0) | (penalty.l1 == 0)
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
        first = (coef if guess is None else guess)[:, columns]
        task = penalty.select(columns), first, strictness, history, max_steps
        done = len(history)
        try:
            found, local, stop = descend(problem.quadratic(columns), *task, inexact=crowded)
        except CrawlingError:
            del history[done:]
            problem.lessons.crawled = True
            found, local, stop = descend(problem.quadratic(columns), *task, inexact=crowded)
        coef, guess, loss = np.zeros_like(coef), None, local.loss
        coef[:, columns] = found
        gradient = local.gradient
        if not held.all():
            gradient = problem.gradient(coef, local, penalty, held)
        gradient[:, columns] = local.gradient
        if not crowded and not (penalty.gradient_ratio(gradient)[~held] > 1).any():
            break
        stop = Stop.ITERATION_LIMIT
    return Sparse(coef, loss, gradient, stop, history)


def descend(
    model: Quadratic, penalty: Penalty, coef: Array, strictness: float, history: list[float],
    max_steps: int, *, inexact: bool,
) -> tuple[Array, Local, Stop]:  # fmt: skip
    """Stop when the KKT violation and the model's step are both negligible."""
    coef = np.ascontiguousarray(coef)
    local = model.at(coef)
    value, before, need = local.loss + penalty.value(coef), np.inf, Need.NOTHING
    if not history:
        history.append(value)
    loose = 0.0  # where `inexact`, a gain that is small beside the first
    while len(history) <= max_steps:
        progress.tick()
        allowed = max(loose, allowed_decrement(value, int(np.count_nonzero(coef)), strictness))
        new = penalty.inside(model.minimum(coef, local, penalty, need, allowed))
        step, slope = new - coef, local.gradient + penalty.l2 * coef
        change = np.where(new * coef > 0, np.sign(coef) * step, np.abs(new) - np.abs(coef))
        gain = -float(np.vdot(slope, step) + change.sum(axis=0) @ penalty.l1)
        length = 1.0
        for _ in range(40):
            trial = model.at(new)
            reached = trial.loss + penalty.value(new)
            if reached <= value - 1e-4 * length * gain + max(1e-12, 3 * model.epsilon) * value:
                break
            length /= 4
            new = coef + length * step
        else:
            return coef, local, Stop.STALLED
        previous, coef, local, value = local, new, trial, reached
        history.append(value)
        if inexact and before == np.inf:
            loose = 0.3 * gain
        # Gains that shrink slowly have a long tail still to come.
        small = gain * model.safety <= allowed * (1 - min(gain / before, 0.9) if before > 0 else 1)
        if small:  # each violation is in units of its coefficient's curvature
            off = penalty.violation(coef, local.gradient) ** 2 / np.maximum(model.diagonal, 1e-300)
            small = bool(off.sum() <= allowed)
        at_rounding = gain <= max(1e-13, model.epsilon / 100) * value and gain > before / 2
        if inexact and small:
            return coef, local, Stop.CONVERGED
        # An extreme row can hide the distance left behind its own curvature, as it creeps away.
        if (small or at_rounding) and length == 1 and (moved := local.movement(previous)) < 0.25:
            current = need is Need.FRESH or moved < 1e-6 or local.point is None
            if current or not drifted(local.point, penalty, model.diagonal):
                return coef, local, Stop.CONVERGED
            need = Need.FRESH
        else:
            # The first step is long, so the curvature at its start is soon out of date.
            slow = length < 1 or gain > before / 16 or gain > 0.05 * value
            need = Need.BETTER if slow else Need.NOTHING
        before = gain
    return coef, local, Stop.ITERATION_LIMIT
