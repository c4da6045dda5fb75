"""Choose how to minimise a smooth objective, from the cost of its Hessian."""

from oddsmith.engine import thresholds
from oddsmith.engine.fitting.spec import MAX_COVARIANCE, FitSpec
from oddsmith.engine.fitting.storage import is_large
from oddsmith.engine.likelihood import Likelihood
from oddsmith.engine.solvers.base import Objective, Solution
from oddsmith.engine.solvers.newton import newton, with_final_factor
from oddsmith.engine.solvers.preconditioners import Shape
from oddsmith.engine.solvers.quasi_newton import Plan, pilot, quasi_newton
from oddsmith.runtime.arrays import FloatArray

PASSES_PER_ITERATION = 20  # what one of `max_iter` buys where steps are cheap


def hessian_size(likelihood: Likelihood) -> int:
    """The order of one diagonal block of the Hessian."""
    k, p = likelihood.shape
    return k * p if likelihood.family.coupled else p


def _hessian_cost(likelihood: Likelihood) -> float:
    """Multiplications to form and factor the exact Hessian."""
    (k, p), size = likelihood.shape, hessian_size(likelihood)
    per_row = likelihood.cells / likelihood.n_rows * size / p
    return (likelihood.n_rows * per_row**2 + size**3 / 3) * k * p / size


def _plan(likelihood: Likelihood, passes: int, strictness: float, most: int | None) -> Plan:
    """How much of the Hessian L-BFGS starts from, and from how many rows: at `most` so many."""
    p, n, size = likelihood.shape[1], likelihood.n_rows, hessian_size(likelihood)
    dear = p > thresholds.SMALL_HESSIAN and p**3 > thresholds.FACTOR_COST * likelihood.cells
    if dear or p > thresholds.LARGE_HESSIAN:
        shape = Shape.DIAGONAL
    else:
        shape = Shape.WHOLE if size <= thresholds.SMALL_HESSIAN or size == p else Shape.BLOCKS
    sample = min(n, max(int(0.06 * n * min(1, 150 / size)), 6 * p, 3000))
    single = is_large(likelihood, likelihood.family)
    return Plan(shape, min(sample, most or n), single, max_passes=passes, strictness=strictness)


def minimise(
    objective: Objective,
    spec: FitSpec,
    start: FloatArray | None,
    *,
    exact: bool = False,
    patience: int | None = None,
    passes: int | None = None,
    sample: int | None = None,
) -> Solution:
    """`exact` ends on a Newton step, which gives the Hessian at the optimum.

    `patience` bounds the Newton steps, for a caller that suspects there is no optimum.
    `passes` bounds L-BFGS and rules out the Newton finish, for one that has another way.
    `sample` is the number of rows behind the first Hessian, where only that many are at hand.
    """
    likelihood, patience = objective.likelihood, patience or spec.max_iter
    steps, size = min(patience, spec.max_iter), hessian_size(likelihood)
    precise, cost = spec.precise or exact, _hessian_cost(likelihood)
    can_finish = size <= MAX_COVARIANCE and passes is None
    # A few codes a row make the exact Hessian cost little more than the gradient.
    coded = likelihood.cells < likelihood.n_rows * likelihood.shape[1] / 3
    affordable = 12 * likelihood.cells + (5e8 if exact else 0)
    if cost < thresholds.NEWTON_COST or (coded and can_finish and cost < affordable):
        move = thresholds.PRECISE_MOVE if precise or spec.strictness < 1 else thresholds.LOOSE_MOVE
        solution = newton(objective, objective.start(start), steps, move)
        return with_final_factor(objective, solution) if exact else solution

    passes = passes or PASSES_PER_ITERATION * spec.max_iter
    if can_finish:  # by then, exact Newton would have been cheaper
        budget = 25 + cost / (5 * likelihood.cells * likelihood.shape[0])
        passes = int(min(passes, budget, 8 * patience))
    strictness = thresholds.PRECISE_STRICTNESS if precise else spec.strictness
    plan = _plan(likelihood, passes, strictness, most=sample)
    few = max(likelihood.n_rows // 33, 30 * size, 3000)
    if start is None and plan.shape is Shape.WHOLE and likelihood.n_rows > 5 * few:
        start = pilot(objective, few)
    near = quasi_newton(objective, objective.start(start), plan, warm=start is not None)
    if not can_finish or (near.converged and not exact):
        return near
    state = objective.at(near.coef) if near.converged else near.state
    history = near.history
    del near  # its scores are as long as the data
    steps = steps if patience < spec.max_iter else 3 * steps
    return newton(objective, state, steps, thresholds.PRECISE_MOVE).after(history)
