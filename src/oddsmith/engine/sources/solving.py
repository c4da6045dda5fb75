"""Fit partitioned rows in as few passes as may be: start from the sample, finish by Newton."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.engine import fitting, thresholds
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import Fit, FitSpec
from oddsmith.engine.fitting.bounded import separated_where_exempt, within_bounds
from oddsmith.engine.fitting.penalised import (
    penalised_fit,
    penalty_of,
    penalty_scale,
)
from oddsmith.engine.fitting.smooth import hessian_size, minimise, pilot
from oddsmith.engine.fitting.spec import MAX_COVARIANCE, MAX_FIRTH, PathPoint, separated_and_wide
from oddsmith.engine.fitting.storage import centred
from oddsmith.engine.fitting.unpenalised import Solved, unpenalised_fit
from oddsmith.engine.identification import rank
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.penalties import Penalty
from oddsmith.engine.solvers.base import Objective, Stop
from oddsmith.engine.solvers.newton import newton, with_final_factor
from oddsmith.engine.sources.firth import firth_in_partitions
from oddsmith.engine.sources.likelihood import PartitionedLikelihood, join_roots
from oddsmith.engine.sources.separation import PartitionedMargins, newton_or_separation
from oddsmith.errors import NotValidError, SeparationError, listing
from oddsmith.runtime.arrays import FloatArray, IndexArray

if TYPE_CHECKING:
    from oddsmith.engine.sources.partitioned import Partitioned


_ON_A_SAMPLE = "Work on a sample that fits in memory, such as data.sample(frac=0.01).compute()."
_IN_PARTITIONS = "needs all the rows at once, and these are in partitions"


def refusal(what: str, way_out: str = "") -> NotValidError:
    return NotValidError(f"{what} {_IN_PARTITIONS}. {way_out or _ON_A_SAMPLE}")


def separation_refusal(names: list[str]) -> SeparationError:
    return SeparationError(
        f"The data are separated: maximum likelihood has no finite estimate for {listing(names)}. "
        "Merge levels, drop the term, or fit with a penalty."
    )


def _tamed_root(size: FloatArray, rows: Rows) -> FloatArray:
    return rank.root(rows.design, rank.taming_weights(rows.design, size))[None]


def _independent(source: "Partitioned") -> IndexArray:
    """The columns to keep: from the sample if it can tell, else by a Gram matrix, else by QR."""
    design, _ = source.sample.design, source.moments  # that pass also finds what is not finite
    clear = rank.clearly_independent(design, rank.gram(design), design.n_rows)
    if clear or rank.clearly_independent(design, source.reduce(rank.plain_gram), source.n_rows):
        return np.arange(design.n_columns)
    root = source.reduce(partial(_tamed_root, source.scale), join_roots)[0]
    return rank.independent_in(design, root, source.n_rows)


def _maximum_likelihood(likelihood: PartitionedLikelihood, spec: FitSpec) -> Solved:
    objective = Objective(likelihood, Penalty.none(likelihood.shape[1]))
    start, margins = pilot(objective, len(spec.rows.y)), PartitionedMargins(likelihood)
    tolerance = thresholds.PRECISE_MOVE if spec.precise else 1e-4
    solution, separated = newton_or_separation(likelihood, margins, start, spec.max_iter, tolerance)
    at_hand = likelihood.eager == "hessian" and separated is None
    return with_final_factor(objective, solution) if at_hand else solution, separated


def _penalised(likelihood: PartitionedLikelihood, spec: FitSpec) -> PathPoint:
    """Start from the fit to the sample."""
    source, design = likelihood.source, spec.rows.design
    scale = penalty_scale(spec, lambda _: (source.moments.means, source.moments.squares))
    penalty = penalty_of(spec, spec.alpha * float(source.class_totals.sum()), scale)
    objective = Objective(likelihood, penalty)
    few = replace(spec, rows=likelihood.sample(0).rows, precise=False)
    if spec.penalty_weights is not None:  # the sample alone may be separated
        few = replace(few, penalty_weights=np.maximum(spec.penalty_weights, 1e-3))
    start = centred(fitting.run(few).coef if spec.start is None else spec.start, design)
    if not spec.l1_ratio and spec.bounds is None:
        if likelihood.eager == "hessian" and spec.precise:
            found = newton(objective, objective.start(start), spec.max_iter)
        else:  # the fused kernels alone, guided by the sample's Hessian
            likelihood.eager = "diagonal"
            found = minimise(objective, spec, start, sample=len(spec.rows.y))
        return PathPoint.of(found)

    from oddsmith.engine.solvers.proximal import descend
    from oddsmith.engine.solvers.quadratic import GramQuadratic

    history: list[float] = []
    strictness = 3e-5 if spec.precise else 1e-2  # the last of Newton's steps squares what is left
    model = GramQuadratic(likelihood, every_step=True)
    coef, local, stop = descend(
        model, penalty, [start], strictness, history, max_steps=5 * spec.max_iter, inexact=False
    )
    return PathPoint(coef, stop is Stop.CONVERGED, local.loss, history, model.route)


def fit_partitioned(source: "Partitioned", spec: FitSpec) -> Fit:
    """`spec` holds the sample's rows."""
    design, family = spec.rows.design, spec.family
    everything = source.likelihood(np.arange(design.n_columns), family)
    is_ridge = spec.alpha and not spec.l1_ratio and spec.bounds is None
    if not is_ridge and hessian_size(everything) > MAX_COVARIANCE:
        what = f"A lasso, bounded or unpenalised fit of over {MAX_COVARIANCE:,} coefficients"
        raise refusal(what, "Use ridge.")
    with fitting.working_on(design):
        total = float(source.class_totals.sum())
        if spec.method == "firth" and family.one_vs_rest:
            raise refusal("Firth's method for one-vs-rest")
        if spec.alpha:
            exempt = separated_where_exempt(spec, partial(_plainly, source))
            return exempt or penalised_fit(spec, spec.alpha, _penalised(everything, spec), total)
        kept = _independent(source)
        likelihood = source.likelihood(kept, family)
        if spec.bounds is not None:
            return within_bounds(spec, likelihood, kept, total, partial(_plainly, source))
        solution, separated = _maximum_likelihood(likelihood, spec)
        by_firth = spec.method == "firth" or (separated is not None and spec.method == "auto")
        by_firth = by_firth and isinstance(family, Logits) and not family.one_vs_rest
        if by_firth and spec.method == "auto" and (size := hessian_size(likelihood)) > MAX_FIRTH:
            raise separated_and_wide(size)
        solution = firth_in_partitions(likelihood) if by_firth else solution
    fit = unpenalised_fit(spec, design.select(kept), kept, [(solution, separated)], total)
    return replace(fit, method="firth") if by_firth else fit


def _plainly(source: "Partitioned", spec: FitSpec, columns: IndexArray) -> Fit:
    own = spec.on_columns(columns)
    solved = _maximum_likelihood(source.likelihood(columns, spec.family), own)
    total = float(source.class_totals.sum())
    return unpenalised_fit(own, own.rows.design, np.arange(len(columns)), [solved], total)
