"""Choose how to minimise a smooth objective, from the cost of its Hessian."""

from dataclasses import replace

from oddsmith.engine.fitting.spec import MAX_COVARIANCE, FitSpec
from oddsmith.engine.fitting.storage import is_large
from oddsmith.engine.likelihood import Likelihood
from oddsmith.engine.solvers.base import Objective, Solution
from oddsmith.engine.solvers.newton import newton
from oddsmith.engine.solvers.preconditioners import Shape
from oddsmith.engine.solvers.quasi_newton import Plan, pilot, quasi_newton
from oddsmith.runtime.arrays import Array

PASSES_PER_ITERATION = 20  # what one of `max_iter` buys where steps are cheap
NEWTON_COST = 1e7  # multiplications per Hessian, below which plain Newton is fastest


def hessian_size(likelihood: Likelihood) -> int:
    k, p = likelihood.shape
    return k * p if likelihood.family.coupled else p


def _hessian_cost(likelihood: Likelihood) -> float:
    """Multiplications to form and factor the exact Hessian."""
    (k, p), size = likelihood.shape, hessian_size(likelihood)
    per_row = likelihood.cells / likelihood.n_rows * size / p
    return (likelihood.n_rows * per_row**2 + size**3 / 3) * k * p / size


def _plan(likelihood: Likelihood, max_passes: int, strictness: float) -> Plan:
    p, n, size = likelihood.shape[1], likelihood.n_rows, hessian_size(likelihood)
    if p > 2048 or (p > 300 and p**3 > 1500 * likelihood.cells):
        shape = Shape.DIAGONAL
    else:
        shape = Shape.WHOLE if size <= 300 or size == p else Shape.BLOCKS
    sample = min(n, max(int(0.06 * n * min(1, 150 / size)), 6 * p, 3000))
    return Plan(shape, sample, is_large(likelihood, likelihood.family), max_passes, strictness)


def minimise(
    objective: Objective,
    spec: FitSpec,
    start: Array | None,
    *,
    exact: bool,
    patience: int,
    passes: int | None = None,
    sample: int | None = None,
) -> Solution:
    """`exact` ends on a Newton step, which gives the Hessian at the optimum.

    `patience` bounds the Newton steps, for a caller that suspects there is no optimum.
    `passes` bounds L-BFGS and rules out the Newton finish, for one that has another way.
    `sample` is the number of rows behind the first Hessian, where only that many are at hand.
    """
    likelihood = objective.likelihood
    steps, size = min(patience, spec.max_iter), hessian_size(likelihood)
    tolerance = 1e-7 if spec.precise or exact or spec.strictness < 1 else 1e-3
    if _hessian_cost(likelihood) < NEWTON_COST:
        return newton(objective, objective.start(start), steps, tolerance)

    can_finish = size <= MAX_COVARIANCE and passes is None
    passes = passes or PASSES_PER_ITERATION * spec.max_iter
    plan = _plan(likelihood, passes, 1e-5 if spec.precise or exact else spec.strictness)
    plan = replace(plan, sample=min(sample or plan.sample, plan.sample))
    if can_finish:  # by then, exact Newton would have been cheaper
        budget = 25 + _hessian_cost(likelihood) / (5 * likelihood.cells * likelihood.shape[0])
        plan = replace(plan, max_passes=int(min(passes, budget, 8 * patience)))
    # A few codes a row make the exact Hessian cost little more than the gradient.
    coded = likelihood.cells < likelihood.n_rows * likelihood.shape[1] / 3
    if coded and can_finish and _hessian_cost(likelihood) < 12 * likelihood.cells + 5e8 * exact:
        return newton(objective, objective.start(start), steps, tolerance)
    few = max(likelihood.n_rows // 33, 30 * size, 3000)
    if start is None and plan.shape is Shape.WHOLE and likelihood.n_rows > 5 * few:
        start = pilot(objective, few)
    near = quasi_newton(objective, objective.start(start), plan, warm=start is not None)
    if not can_finish or (near.converged and not exact):
        return near
    state = objective.at(near.coef) if near.converged else near.state
    history = near.history
    del near  # its scores are as long as the data
    finished = newton(objective, state, steps if patience < spec.max_iter else 3 * steps)
    return replace(finished, history=history + finished.history[1:])
