"""The evidence for a target threshold, from folds of rows that are in partitions."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import log_expit

from oddsmith.analysis.evaluation.decisions import Evidence
from oddsmith.analysis.evaluation.partitioned import REACH, STEP
from oddsmith.analysis.evaluation.predictions import Predictions
from oddsmith.analysis.evaluation.units import Units
from oddsmith.engine.fitting.storage import centred
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.sources.folds import Folds
from oddsmith.runtime.arrays import Array, FloatArray
from oddsmith.training.train import Trained, set_up

MOST_STEPS = round(REACH / STEP)  # on either side of zero

Cells = tuple[Array, FloatArray]  # keys, and (3, keys): their weights, and weighted sums of scores


def _added(*parts: Cells) -> Cells:
    keys, places = np.unique(np.concatenate([own for own, _ in parts]), return_inverse=True)
    sums = np.hstack([own for _, own in parts])
    return keys, np.array([np.bincount(places, row) for row in sums])


def _cells(whole: FloatArray, coefs: list[FloatArray], i: int, rows: Rows) -> Cells:
    """Rows are alike if they share a class, a held-out bin and an in-sample bin."""
    scores = np.vstack(
        [
            rows.scores(centred(coef, rows.design)[:, : rows.design.n_columns])
            for coef in (coefs[i], whole)
        ]
    )
    bins = np.clip(np.floor(scores / STEP), -MOST_STEPS, MOST_STEPS).astype(np.int64) + MOST_STEPS
    keys = (bins[0] * (2 * MOST_STEPS + 1) + bins[1]) * 2 + rows.y
    return _added((keys, rows.weighted(np.vstack([np.ones(len(keys)), scores]))))


def evidence_in_partitions(trained: Trained) -> Evidence:
    """The folds share the model's penalty, levels and knots."""
    fitted = trained.fitted
    spec = replace(fitted.spec, alpha=fitted.alpha).falling_back()
    setup = set_up(trained.dataset, spec, trained.origin)
    whole_rows = fitted.sampling or bool(spec.overdispersion)
    folds = Folds(cast(Any, setup.source), spec.folds, sampling=whole_rows, seed=1)
    whole = setup.source.fit(replace(setup.problem, precise=False))
    coefs = [fit.coef for fit in folds.fits(setup.problem, whole)]
    keys, (weights, held_out, in_sample) = folds.on_held_out(
        partial(_cells, whole.coef, coefs), _added
    )
    # One probability for a whole in-sample bin, so that no threshold cuts through it.
    places = np.unique(keys // 2 % (2 * MOST_STEPS + 1), return_inverse=True)[1]
    in_sample = (np.bincount(places, in_sample) / np.bincount(places, weights))[places]
    signs = np.where(np.arange(2) == fitted.outcome.event, 1.0, -1.0)[:, None]
    logs, y = log_expit(signs * held_out / weights), keys % 2
    found = Predictions(logs, -logs[y, np.arange(len(y))], y, weights, Units.of(weights))
    return Evidence(found, log_expit(signs * in_sample))
