"""Results on the probability scale, with intervals by the delta method."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith import progress
from oddsmith.arrays import Array, blocks
from oddsmith.errors import DataError
from oddsmith.inference import validity
from oddsmith.inference.wald import interval_columns, quantile
from oddsmith.pipeline.dataset import read_weights
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.scoring import read_frame, score
from oddsmith.pipeline.training import Trained, offsets
from oddsmith.reading.table import Table
from oddsmith.reading.values import Labels
from oddsmith.tables.encoding import Encoded
from oddsmith.tables.expressions import Frame
from oddsmith.tables.factors import Category
from oddsmith.tables.slopes import slopes
from oddsmith.tables.variables import NUMERIC_KINDS

Estimate = tuple[Array, Array]  # a value for each class (K,), and its Jacobian (K, k, p)


def _chances(record: Record, encoded: Encoded, offset: Array | None) -> Array:
    scores = encoded.times(record.coefficients, record.encoding.intercept)
    shift = offsets(offset, record.family, record.outcome.baseline)
    return record.family.probabilities(scores if shift is None else scores + shift)


def _turn(record: Record, chance: Array, c: int) -> Array:
    """(k, n): the derivative of log p_c in each score."""
    modelled = np.array(record.family.modelled)
    return (modelled == c)[:, None] - chance[modelled]


def mean_probability(record: Record, frame: Frame, offset: Array | None, shares: Array) -> Estimate:
    encoded, intercept = record.encoding.encode(frame), record.encoding.intercept
    chance = _chances(record, encoded, offset)
    pulls = [_turn(record, chance, c) * (p * shares) for c, p in enumerate(chance)]
    return chance @ shares, np.stack([encoded.weighed(pull, intercept) for pull in pulls])


def _mean_slope(
    record: Record, frame: Frame, offset: Array | None, shares: Array, name: str
) -> Estimate | None:
    with np.errstate(all="ignore"):
        parts = list(slopes(record.encoding, name, frame))
    if not parts:
        return None
    family, encoded = record.family, record.encoding.encode(frame)
    chance = _chances(record, encoded, offset)
    rates = family.class_scores(
        np.sum([part.times(record.coefficients[:, at], False) for at, part in parts], 0)
    )
    effects = chance * (rates - (chance * rates).sum(axis=0))
    jacobian = np.zeros((family.n_classes, *record.coefficients.shape))
    for c, p in enumerate(chance):
        turn = _turn(record, chance, c)
        pull = turn * effects[c] - p * effects[list(family.modelled)]
        jacobian[c] = encoded.weighed(pull * shares, record.encoding.intercept)
        for at, part in parts:
            jacobian[c][:, at] += part.weighed(turn * p * shares, False)
    return effects @ shares, jacobian


def _errors(record: Record, jacobian: Array) -> Array | None:
    if record.covariance_root is None or record.family.one_vs_rest:
        return None
    return np.linalg.norm(jacobian.reshape(len(jacobian), -1) @ record.covariance_root[0], axis=1)


def marginal_effects(trained: Trained, level: float) -> pd.DataFrame:
    """Per variable, through all its terms: a derivative, or each level against the baseline."""
    record, frame, offset = trained.record, trained.frame, trained.dataset.offset
    validity.require(validity.why_not_joint(record))
    shares = trained.rows.weighted(np.full(frame.n_rows, 1 / record.n))
    found: list[tuple[str, str, Estimate]] = []
    categories = {
        f.expr.name: f
        for f in record.encoding.factors
        if isinstance(f, Category) and f.expr.op == "column"
    }

    def at_level(name: str, value: str) -> Estimate:
        progress.tick()
        fixed = Labels(np.zeros(frame.n_rows, dtype=np.int32), (value,))
        return mean_probability(record, frame.with_columns({name: fixed}), offset, shares)

    with progress.task("Averaging effects"):
        for variable in record.variables:
            name = variable.name
            if variable.kind in NUMERIC_KINDS:
                if (slope := _mean_slope(record, frame, offset, shares, name)) is not None:
                    found.append((name, name, slope))
            elif factor := categories.get(name):
                base = at_level(name, factor.levels[factor.baseline])
                for i, (term, label) in zip(factor.coded(True), factor.names(True), strict=True):
                    mean, jacobian = at_level(name, factor.levels[i])
                    found.append((term, label, (mean - base[0], jacobian - base[1])))
    event = record.outcome.event
    shown = list(range(record.family.n_classes)) if event is None else [event]
    rows: list[dict[str, Any]] = []
    for term, label, (values, jacobian) in found:
        if record.aliased and not values.any():
            continue  # every column of it was redundant
        columns = interval_columns(values, _errors(record, jacobian), level)
        rows += [
            {"class": record.outcome.classes[c], "term": term, "label": label}
            | {key: column[c] for key, column in columns.items()}
            for c in shown
        ]
    return (
        pd.DataFrame(rows) if rows else pd.DataFrame(columns=["class", "term", "label", "estimate"])
    )


def _logit_interval(p: Array, rest: Array, error: Array, level: float) -> tuple[Array, Array]:
    """`error` is that of log p. The interval is symmetric in the log-odds, so it stays in [0, 1]."""
    with np.errstate(all="ignore"):
        middle, half = (
            np.log(p) - np.log(rest),
            np.where(rest > 0, error / rest, 0) * quantile(level),
        )
        return expit(middle - half), expit(middle + half)


def probability_intervals(record: Record, frame: Frame, scores: Array, level: float) -> Array:
    """(2, K, n): the lower and upper limits of each row's probabilities."""
    validity.require(validity.why_no_errors(record) or validity.why_not_joint(record))
    (k, p), family = record.coefficients.shape, record.family
    sides = record.whole_root().reshape(k, p, -1).swapaxes(1, 2).reshape(-1, p)
    limits = np.empty((2, family.n_classes, frame.n_rows))
    for span in blocks(frame.n_rows, max(16, 2_000_000 // len(sides))):
        encoded = record.encoding.encode(frame.take(np.r_[span]))
        with np.errstate(all="ignore"):
            spread = encoded.times(sides, record.encoding.intercept).reshape(k, k * p, -1)
        chance = family.probabilities(scores[:, span])
        for c in range(family.n_classes):
            turn = -family.losses(scores[:, span], np.full(chance.shape[1], c))[1]
            error = np.linalg.norm(np.einsum("an,amn->mn", turn, spread), axis=0)
            rest = np.delete(chance, c, axis=0).sum(axis=0)
            limits[:, c, span] = _logit_interval(chance[c], rest, error, level)
    return limits


def population(record: Record, source: Table, counts: str | None, level: float) -> pd.DataFrame:
    """The mean of the probabilities. The interval reflects the uncertainty of the coefficients."""
    frame, offset = read_frame(record, source)
    scored, given = score(record, frame, offset), read_weights(source, counts)
    weights = np.ones(frame.n_rows) if given is None else given
    if (unusable := (scored.failed & (weights != 0)) | np.isnan(weights)).any():
        first = int(unusable.argmax())
        raise DataError(
            f"Leaving rows out would bias the shares, and {int(unusable.sum()):,} cannot be counted. "
            f"In {source.place(first)}, {scored.notes[first] or 'the weight is missing'}. Remove or "
            "complete them, or fit with missing='impute'."
        )
    if not len(used := np.flatnonzero(weights)):
        raise DataError("The population is empty.")
    frame, offset, weights = (
        frame.take(used),
        None if offset is None else offset[used],
        weights[used],
    )
    total = weights.sum()
    share, jacobian = mean_probability(record, frame, offset, weights / total)
    table = pd.DataFrame({"class": record.outcome.classes, "share": share})
    if (error := _errors(record, jacobian)) is not None:
        table["share_low"], table["share_high"] = _logit_interval(
            share, 1 - share, error / share, level
        )
    counts = (table.filter(like="share") * total).rename(
        columns=lambda c: c.replace("share", "count")
    )
    return pd.concat([table, counts], axis=1)
