"""Choose alpha by the log loss of held-out rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from oddsmith import fitting, progress, threads
from oddsmith.arrays import Array
from oddsmith.design import Design
from oddsmith.families import Family
from oddsmith.fitting import Fit, FitSpec, storage
from oddsmith.fitting.storage import centred
from oddsmith.likelihood import Rows
from oddsmith.selection.folds import Fold, Share

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """Cross-validated log loss along falling alphas."""

    alphas: Array
    log_loss: Array
    std_error: Array
    nonzero: Array  # slopes, in the fit to all rows
    n_folds: int

    @property
    def best(self) -> int:
        return int(np.argmin(self.log_loss))

    @property
    def one_standard_error(self) -> int:
        """The strongest penalty whose loss is within one standard error of the best."""
        return int(np.argmax(self.log_loss <= self.log_loss[self.best] + self.std_error[self.best]))


def over_folds(work: Callable[[T], R], folds: Sequence[T], design: Design, label: str) -> list[R]:
    """Middling folds run side by side. Small ones would wait on the GIL, and large ones have
    threads of their own.
    """
    side_by_side = 100_000 < design.cells < storage.FUSED_CELLS
    with progress.task(label, len(folds)) as advance, fitting.working_on(design):
        results = []
        for result in (threads.spread if side_by_side else map)(work, folds):  # type: ignore[operator]
            results.append(result)
            advance()
    return results


def share_of(rows: Rows, share: Share) -> Rows:
    return replace(rows.take(share.rows), weights=share.weights)


def mean_log_loss(rows: Rows, family: Family, coef: Array) -> float:
    logs = family.log_probabilities(rows.scores(centred(coef, rows.design)))
    return -float(rows.weighted(logs[rows.y, np.arange(len(rows.y))]).sum()) / rows.total_weight


def automatic_path(spec: FitSpec) -> Iterator[Fit]:
    """Down the automatic grid, until the fit is all but perfect or has stopped changing."""
    losses: list[float] = []
    for fit in fitting.fit_path(spec, fitting.alpha_grid(spec)):
        yield fit
        losses.append(fit.loss)
        flat = len(losses) > 5 and losses[-4] - fit.loss < 1e-4 * (losses[0] - fit.loss)
        if fit.loss < 1e-3 * losses[0] or flat:
            return


def tune(
    spec: FitSpec,
    folds: list[Fold],
    prepare: Callable[[Fold], tuple[FitSpec, Rows]] | None = None,
    *,
    cautious: bool = False,
) -> tuple[Fit, Curve]:
    """Fit at the best alpha or, if `cautious`, at the one-standard-error choice.

    `prepare` builds a fold's problem and its test rows, learning nothing from the latter.
    """
    design = spec.rows.design

    def held_out(fold: Fold) -> tuple[list[float], float]:
        if prepare is None:
            part, test = (
                replace(spec, rows=share_of(spec.rows, fold[0])),
                share_of(spec.rows, fold[1]),
            )
        else:
            part, test = prepare(fold)
        path = fitting.fit_path(replace(part, precise=False, strictness=10), alphas)
        return [mean_log_loss(test, spec.family, fit.coef) for fit in path], test.total_weight

    with fitting.working_on(design, spec.n_threads):
        whole = list(automatic_path(replace(spec, precise=False)))
    alphas = np.array([fit.alpha for fit in whole])
    losses, sizes = map(
        np.array, zip(*over_folds(held_out, folds, design, "Choosing alpha"), strict=True)
    )
    mean = np.average(losses, axis=0, weights=sizes)
    error = np.sqrt(np.average((losses - mean) ** 2, axis=0, weights=sizes) / (len(folds) - 1))
    nonzero = [np.count_nonzero(fit.coef[:, int(design.intercept) :]) for fit in whole]
    curve = Curve(alphas, mean, error, np.array(nonzero, dtype=np.float64), len(folds))
    chosen = whole[curve.one_standard_error if cautious else curve.best]
    return fitting.run(replace(spec, alpha=chosen.alpha, start=chosen.coef)), curve
