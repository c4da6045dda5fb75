"""Maximum likelihood where it exists, and Firth's estimate where it does not."""

from dataclasses import replace

import numpy as np

from oddsmith.engine import thresholds
from oddsmith.engine.design import Design
from oddsmith.engine.devices.likelihood import DeviceLikelihood
from oddsmith.engine.devices.rows import DeviceRows
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting.smooth import hessian_size, minimise
from oddsmith.engine.fitting.spec import (
    MAX_COVARIANCE,
    MAX_FIRTH,
    Fit,
    FitSpec,
    NothingToFitError,
    TooLargeError,
    TooWideError,
    separated_and_wide,
)
from oddsmith.engine.fitting.storage import (
    InMemoryLikelihood,
    centred,
    likelihood_for,
    out_of_range,
    uncentred,
    with_extras,
)
from oddsmith.engine.identification import (
    Separated,
    empty_levels,
    find_separation,
    has_empty_cell,
    rank,
)
from oddsmith.engine.likelihood import Factor, Likelihood, RowLikelihood, Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import NotFiniteError, Objective, Solution, Stop
from oddsmith.engine.solvers.convergence import allowed_decrement
from oddsmith.engine.solvers.firth import firth, settle
from oddsmith.engine.solvers.newton import newton, with_final_factor
from oddsmith.errors import counted
from oddsmith.language import later
from oddsmith.runtime.arrays import FloatArray, IndexArray

FAINT_RIDGE = 1e-12  # as a share of a column's usual curvature

Solved = tuple[Solution, Separated | None]


def fit_unpenalised(spec: FitSpec) -> Fit:
    """Where the data are separated and Firth's method does not step in, the Fit says so and its
    numbers mean nothing.
    """
    family = spec.family
    spec = replace(spec, rows=family.arranged(spec.rows))
    design = spec.rows.design
    n, p = design.n_rows, design.n_columns
    if p > n and spec.method == "auto":
        raise TooWideError(
            later("The model has {p:,} columns but only {rows}", p=p, rows=counted(n, "row"))
        )
    size = p * family.n_logits if family.coupled else p + family.n_extras
    if size > MAX_COVARIANCE and not spec.precise and spec.method == "auto":
        return _without_hessian(spec, size)
    if size > MAX_COVARIANCE:
        raise TooLargeError(
            f"The model has {size:,} coefficients, and an unpenalised fit takes at most "
            f"{MAX_COVARIANCE:,}. Merge rare levels, drop terms, or fit with a penalty."
        )
    kept = rank.independent_columns(design)
    if (
        len(kept) < p and not isinstance(design, DeviceRows) and out_of_range(design).any()
    ):  # their squares were the trouble
        raise NotFiniteError
    if len(kept) == 0:
        raise NothingToFitError("Every column of the model is zero, so there is nothing to fit.")
    rows, start = spec.rows.select(kept), None
    if spec.start is not None:
        start = centred(spec.start[:, with_extras(kept, p, family)], rows.design)
    solved = _solve_each(spec, rows, start)
    fit = unpenalised_fit(spec, rows.design, kept, solved, rows.total_weight)
    stepped_in = fit.separated and spec.method == "auto" and isinstance(family, Logits)
    return replace(fit, method="firth") if stepped_in or spec.method == "firth" else fit


def unpenalised_fit(
    spec: FitSpec, design: Design, kept: IndexArray, solved: list[Solved], total_weight: float
) -> Fit:
    """From one solution, or one for each logit, on the `design` of the columns that were kept."""
    family, p = spec.family, spec.rows.design.n_columns
    places, width = with_extras(kept, p, family), p + family.n_extras
    solutions = [solution for solution, _ in solved]
    coef = np.zeros((family.n_logits, width))
    coef[:, places] = uncentred(np.vstack([s.coef for s in solutions]), design)
    longest = max(len(s.history) for s in solutions)
    history = sum(np.pad(s.history, (0, longest - len(s.history)), "edge") for s in solutions)
    factors = [s.factor for s in solutions if spec.precise and s.factor is not None]
    roots = [covariance_root(factor, design, places, width) for factor in factors]
    logits = range(family.n_logits) if family.one_vs_rest else [None]
    separated = [
        replace(_placed(found, design, places, width), logit=logit)
        for logit, (_, found) in zip(logits, solved, strict=False)
        if found is not None
    ]
    return Fit(
        coef=coef,
        method="ml",
        converged=all(s.converged for s in solutions),
        loss=sum(s.state.point.loss for s in solutions),
        history=tuple((np.asarray(history) / total_weight).tolist()),
        route=", ".join(dict.fromkeys(s.route for s in solutions)),
        aliased=tuple(np.delete(np.arange(p), kept).tolist()),
        separated=tuple(separated),
        root=np.concatenate(roots) if len(roots) == len(solutions) else None,
    )


def _placed(found: Separated, design: Design, places: IndexArray, width: int) -> Separated:
    """Among all the columns, and on the user's scale."""
    directions = np.zeros((*found.directions.shape[:2], width))
    if len(directions):
        directions[..., places] = uncentred(found.directions, design)
    columns = tuple(places[list(found.columns)].tolist())
    return replace(found, columns=columns, directions=directions)


def _without_hessian(spec: FitSpec, size: int) -> Fit:
    """The bound on collinear columns is so tight that a runaway row shows by its score."""
    rows, likelihood = spec.rows, likelihood_for(spec.rows, spec.family)
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    solution = minimise(objective, spec, None, patience=1, passes=5 * spec.max_iter)
    if not solution.converged or solution.state.point.largest_score > thresholds.RUNAWAY_SCORE:
        raise TooWideError(
            later(
                "The data seem to be separated and the model has {size:,} coefficients", size=size
            )
        )
    kept = np.arange(rows.design.n_columns)
    return unpenalised_fit(spec, rows.design, kept, [(solution, None)], rows.total_weight)


def _solve_each(spec: FitSpec, rows: Rows, start: FloatArray | None) -> list[Solved]:
    """The equations of one-vs-rest share their passes, unless one of them may be separated."""
    if not spec.family.one_vs_rest:
        return [_solve(spec, likelihood_for(rows, spec.family), start)]
    together, certain = _attempt(spec, likelihood_for(rows, spec.family), start)
    if certain and spec.method != "firth":
        return [(together, None)]
    each = map(rows.one_against_rest, range(spec.family.n_classes))
    return [_solve(spec, likelihood_for(own, Logits.against(0, 2)), None) for own in each]


def _patience(likelihood: Likelihood) -> int:
    """The Newton steps after which a fit that has not converged is searched for separation."""
    return 30 if likelihood.cells * likelihood.shape[0] < 100_000 else 12


def _attempt(
    spec: FitSpec, likelihood: Likelihood, start: FloatArray | None
) -> tuple[Solution, bool]:
    """Try maximum likelihood, and say whether the result proves that the classes overlap.

    By Stiemke's lemma they overlap if some positive row weights balance the design. The residuals
    after a Newton step are such weights, provided that the step moves no score by as much as 1.
    Rounding can only spoil this where the Hessian is ill conditioned and some residuals vanish.
    """
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    patience = _patience(likelihood)
    # A runaway fit is always ill conditioned, and not worth a large QR at every step.
    qr_cost = hessian_size(likelihood) ** 2 * likelihood.n_rows * likelihood.shape[0]
    hasty = replace(objective, careful=qr_cost < thresholds.CHEAP_QR)
    solution = minimise(hasty, spec, start, exact=spec.precise, patience=patience)
    if not hasty.careful and solution.factor and not solution.well_conditioned:
        if _vanishing(solution):
            return replace(solution, stop=Stop.ITERATION_LIMIT), False
        solution = newton(objective, solution.state, patience).after(solution.history)
    if not solution.converged:
        return solution, False
    # L-BFGS has no factor. Its bound was the same proof, from a well-conditioned subset of the rows.
    return solution, solution.factor is None or solution.well_conditioned or not _vanishing(
        solution
    )


def _vanishing(solution: Solution) -> bool:
    """Whether some row's curvature is small enough to pass for converged while it runs away."""
    return solution.state.point.largest_score > thresholds.RUNAWAY_SCORE


def _solve(spec: FitSpec, likelihood: InMemoryLikelihood, start: FloatArray | None) -> Solved:
    """Try maximum likelihood. Unless that proves overlap, test for separation, and act on it."""
    size, of_logits = hessian_size(likelihood), isinstance(likelihood, RowLikelihood)
    too_wide = size > MAX_FIRTH and spec.method == "auto"
    refusal = separated_and_wide(size)
    if isinstance(likelihood, DeviceLikelihood):
        return _solve_on_device(spec, likelihood, start, refusal if too_wide else None)
    if too_wide and of_logits and has_empty_cell(likelihood.rows, likelihood.family.n_classes):
        raise refusal
    if isinstance(likelihood, RowLikelihood) and spec.method != "ml" and not too_wide:
        rows, family = likelihood.rows, likelihood.family
        if (direction := empty_levels(rows, family)) is not None:  # there is no maximum to try for
            solution = firth(likelihood, start, lead=direction)
            return solution, find_separation(rows, family, [solution.coef, direction])
    solution, certain = _attempt(spec, likelihood, start)
    if not of_logits and solution.state.point.largest_score > thresholds.LOST_SCORE:
        certain = False
    separation = None if certain else _separation(likelihood, solution, describe=not too_wide)
    if separation is not None and too_wide:
        raise refusal
    by_firth = spec.method == "firth" or (separation is not None and spec.method == "auto")
    if by_firth and isinstance(likelihood, RowLikelihood):
        return firth(likelihood, start), separation
    left = spec.max_iter - _patience(likelihood) if solution.factor else spec.max_iter
    if separation is None and not (solution.converged and _has_errors(solution)) and left > 0:
        solution = _overlapping(likelihood, solution, left)
    return solution, separation


def _has_errors(solution: Solution) -> bool:
    """Whether its Hessian, if it has one, is regular enough for even a QR to invert."""
    return solution.factor is None or solution.factor.floor > thresholds.INVERTIBLE


def _overlapping(likelihood: Likelihood, attempt: Solution, max_steps: int) -> Solution:
    """Go on from an attempt, now that a maximum is known to exist.

    It may rest on rows that are fitted with certainty, as does the cutpoint below a class of one far
    row. Rounding then hides its place, and any place in the gap is as likely. A faint ridge picks one,
    and gives it a vast standard error. That counts only if the ridge adds nothing to the objective.
    """
    plain = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    solution = newton(plain, attempt.state, max_steps).after(attempt.history)
    is_settled = solution.converged and _has_errors(solution)
    if is_settled or attempt.state.point.largest_score < thresholds.LOST_SCORE:
        return solution
    faint = Penalty.elastic_net(FAINT_RIDGE * likelihood.null_loss(), 0, likelihood.scale)
    steadied = Objective(likelihood, faint)
    found = newton(steadied, steadied.at(attempt.coef), max_steps).after(attempt.history)
    found = with_final_factor(steadied, found)
    highest = solution.state.value + allowed_decrement(solution.state.value) / 4
    return found if found.converged and found.state.value <= highest else solution


def _solve_on_device(
    spec: FitSpec, likelihood: DeviceLikelihood, start: FloatArray | None, refusal: Exception | None
) -> Solved:
    """`refusal` is raised if the data are separated."""
    from oddsmith.engine.devices.solving import DeviceFirth, DeviceMargins
    from oddsmith.engine.sources.separation import newton_or_separation

    solution, certain = _attempt(spec, likelihood, start)
    separation = None
    if not certain or (likelihood.epsilon > 1e-10 and _vanishing(solution)):
        move = thresholds.PRECISE_MOVE if spec.precise else thresholds.LOOSE_MOVE
        solution, separation = newton_or_separation(
            likelihood, DeviceMargins(likelihood), None, spec.max_iter, move
        )
    if separation is not None and refusal is not None:
        raise refusal
    if spec.method == "firth" or (separation is not None and spec.method == "auto"):
        solution = settle(DeviceFirth(likelihood), likelihood.null_coef(), likelihood.epsilon)
    return solution, separation


def _separation(
    likelihood: InMemoryLikelihood, solution: Solution, describe: bool
) -> Separated | None:
    """Search from where the fit got to. Other losses stand in their two-class inequalities."""
    hints = [solution.coef] if solution.step is None else [solution.coef, solution.step]
    if isinstance(likelihood, RowLikelihood):
        return find_separation(likelihood.rows, likelihood.family, hints, describe=describe)
    rows, origin = likelihood.family.inequalities(likelihood.rows, solution.coef)
    found = find_separation(rows, Logits.against(0, 2), hints, describe=describe)
    return found and replace(found, rows=np.bincount(origin, found.rows, likelihood.n_rows) > 0)


def covariance_root(factor: Factor, design: Design, places: IndexArray, width: int) -> FloatArray:
    """On the user's scale. Of each logit's `width` parameters, only `places` are not zero."""
    root = factor.inverse_root()
    n_blocks, size, _ = root.shape
    k = size // len(places)
    by_column = root.reshape(n_blocks, k, len(places), size).swapaxes(2, 3)
    flat = (np.arange(k)[:, None] * width + places).ravel()
    full = np.zeros((n_blocks, k * width, k * width))
    full[:, flat[:, None], flat] = uncentred(by_column, design).swapaxes(2, 3).reshape(root.shape)
    return full
