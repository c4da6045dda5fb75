"""Results on the probability scale, with intervals by the delta method."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith.analysis.inference import validity
from oddsmith.analysis.inference.levels import AtEachLevel, log_slopes, share_slopes
from oddsmith.analysis.inference.probability_errors import ProbabilityErrors
from oddsmith.analysis.inference.steps import step_contrasts
from oddsmith.analysis.inference.wald import interval_columns, quantile
from oddsmith.data.table import Table
from oddsmith.errors import DataError
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import Array, blocks
from oddsmith.terms.encoding import Encoded, Encoding
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors import Category, Numeric
from oddsmith.terms.slopes import slopes
from oddsmith.training.dataset import read_weights
from oddsmith.training.fitted import Fitted
from oddsmith.training.scoring import read_frame, score
from oddsmith.training.train import Trained, offsets

JACOBIAN_CELLS = 2_000_000  # held at once

Estimate = tuple[Array, Array]  # a value for each class (K,), and its Jacobian (K, k, p)
Effect = tuple[str, str, Array, Array | None]  # a term, its label, and (K,) values and errors


def _probabilities(fitted: Fitted, encoded: Encoded, offset: Array | None) -> Array:
    scores = encoded.times(fitted.coefficients, fitted.encoding.intercept)
    shift = offsets(offset, fitted.family, fitted.outcome.baseline)
    return fitted.family.probabilities(scores if shift is None else scores + shift)


def mean_probability(
    fitted: Fitted, encoded: Encoded, offset: Array | None, shares: Array
) -> Estimate:
    probabilities, intercept = _probabilities(fitted, encoded, offset), fitted.encoding.intercept
    by_class = share_slopes(fitted, probabilities, shares)
    return probabilities @ shares, np.stack([encoded.weighed(s, intercept) for s in by_class])


def _errors(fitted: Fitted, jacobian: Array) -> Array | None:
    """(...,) from (..., k, p)."""
    if fitted.covariance_root is None or fitted.family.one_vs_rest:
        return None
    flat = jacobian.reshape(-1, fitted.coefficients.size)
    return np.linalg.norm(flat @ fitted.covariance_root[0], axis=1).reshape(jacobian.shape[:-2])


class _Averages:
    """Effects averaged over the rows of a fit."""

    def __init__(self, trained: Trained) -> None:
        self.fitted, self.frame = trained.fitted, trained.frame
        self.offset, rows = trained.dataset.offset, trained.rows
        self.shares = rows.weighted(np.full(self.frame.n_rows, 1 / rows.total_weight))

    def of(self, name: str) -> Iterator[Effect]:
        """A slope if the variable has one; else its levels; else its steps."""
        encoding = self.fitted.encoding
        used = {i: f for i, f in enumerate(encoding.factors) if name in f.expr.columns()}
        used = {i: f for i, f in used.items() if f.expr.op != "missing"}
        plain = [f for f in used.values() if not isinstance(f, Numeric) and f.expr.op == "column"]
        with np.errstate(all="ignore"):
            parts = list(slopes(encoding, name, self.frame))
        if parts:
            values, jacobian = self._slope(parts)
            yield name, name, values, _errors(self.fitted, jacobian)
        elif plain and isinstance(category := plain[-1], Category):
            if len(used) == 1:
                yield from self._levels(category, *used)
            else:
                yield from self._levels_through_several_factors(category)
        elif plain:
            none = np.full(self.fitted.family.n_classes, np.nan)
            yield plain[0].name, f"{name}: free text has no single effect", none, None
        else:
            for step in step_contrasts(encoding, self.frame, name):
                changed = self._mean(step.changed, self.frame)
                baseline = self._mean(step.baseline, self.frame)
                yield step.term, step.label, *self._difference(changed, baseline)

    def _mean(self, encoding: Encoding, frame: Frame) -> Estimate:
        progress.tick()
        return mean_probability(self.fitted, encoding.encode(frame), self.offset, self.shares)

    def _difference(self, changed: Estimate, baseline: Estimate) -> tuple[Array, Array | None]:
        return changed[0] - baseline[0], _errors(self.fitted, changed[1] - baseline[1])

    def _slope(self, parts: list[tuple[Array, Encoded]]) -> Estimate:
        fitted, family, shares = self.fitted, self.fitted.family, self.shares
        encoded = fitted.encoding.encode(self.frame)
        probabilities = _probabilities(fitted, encoded, self.offset)
        rates = family.class_scores(
            np.sum([part.times(fitted.coefficients[:, at], False) for at, part in parts], 0)
        )
        effects = probabilities * (rates - (probabilities * rates).sum(axis=0))
        jacobian = np.zeros((family.n_classes, *fitted.coefficients.shape))
        for c, p in enumerate(probabilities):
            of_log = log_slopes(fitted, probabilities, c)
            of_effect = of_log * effects[c] - p * effects[list(family.modelled)]
            jacobian[c] = encoded.weighed(of_effect * shares, fitted.encoding.intercept)
            for at, part in parts:
                jacobian[c][:, at] += part.weighed(of_log * p * shares, False)
        return effects @ shares, jacobian

    def _levels(self, category: Category, index: int) -> Iterator[Effect]:
        fitted, coded, names = self.fitted, category.coded(True), category.names(True)
        at = AtEachLevel(fitted, self.frame, self.offset, index)
        means = at.means(self.shares)
        values = means[coded] - means[category.baseline]
        # A level with the baseline's coefficients has no effect, however the sums were rounded.
        values[(at.coef[:, coded] == at.coef[:, [category.baseline]]).all(axis=(0, 2))] = 0
        errors: list[Any] = [None] * len(coded)
        if fitted.covariance_root is not None:
            baseline = at.jacobian(category.baseline, self.shares)
            for some in blocks(len(coded), JACOBIAN_CELLS // baseline.size):
                jacobians = np.stack([at.jacobian(level, self.shares) for level in coded[some]])
                errors[some] = cast(Array, _errors(fitted, jacobians - baseline))
        for (term, label), value, error in zip(names, values, errors, strict=True):
            yield term, label, value, error

    def _levels_through_several_factors(self, category: Category) -> Iterator[Effect]:
        name, frame = category.expr.name, self.frame
        codes, rows = np.unique(category.codes(frame), return_index=True)
        example = dict(zip(codes.tolist(), rows, strict=True))

        def at(level: int) -> Estimate:
            fixed = frame.columns[name][np.full(frame.n_rows, example[level])]
            return self._mean(self.fitted.encoding, frame.with_columns({name: fixed}))

        baseline = at(category.baseline)
        for level, names in zip(category.coded(True), category.names(True), strict=True):
            yield *names, *self._difference(at(level), baseline)


def marginal_effects(trained: Trained, level: float) -> pd.DataFrame:
    """Per variable, through all its terms: a derivative, or else contrasts with a baseline."""
    fitted = trained.fitted
    validity.require(validity.why_not_joint(fitted))
    quantile(level)  # a bad level is refused also where there are no intervals
    averages, found = _Averages(trained), {}
    with progress.task("Averaging effects"):
        for variable in fitted.variables:  # a step of two variables is found twice, and kept once
            for term, label, values, errors in averages.of(variable.name):
                if values.any() or not fitted.aliased:  # else all its columns were redundant
                    found[term, label] = interval_columns(values, errors, level)
    event = fitted.outcome.event
    rows = [
        {"class": fitted.outcome.classes[c], "term": term, "label": label}
        | {key: column[c] for key, column in columns.items()}
        for (term, label), columns in found.items()
        for c in (range(fitted.family.n_classes) if event is None else [event])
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


def probability_intervals(fitted: Fitted, frame: Frame, scores: Array, level: float) -> Array:
    """(2, K, n): the lower and upper limits of each row's probabilities."""
    validity.require(validity.why_no_errors(fitted) or validity.why_not_joint(fitted))
    quantile(level)  # a bad level is refused also where there are no rows
    family = fitted.family
    errors = ProbabilityErrors(fitted.whole_root(), family, fitted.encoding.intercept)
    limits = np.empty((2, family.n_classes, frame.n_rows))
    for span in blocks(frame.n_rows, errors.block_rows):
        with np.errstate(all="ignore"):
            probabilities = family.probabilities(scores[:, span])
            error = errors.of(fitted.encoding.encode(frame.take(np.r_[span])), probabilities)
        likely = probabilities > 0.75  # 1 - p would lose its digits
        rest = np.where(likely, np.where(likely, 0, probabilities).sum(axis=0), 1 - probabilities)
        limits[:, :, span] = _logit_interval(probabilities, rest, error, level)
    return limits


def population(fitted: Fitted, source: Table, counts: str | None, level: float) -> pd.DataFrame:
    """The mean of the probabilities. The interval reflects the uncertainty of the coefficients."""
    quantile(level)  # a bad level is refused also where there are no intervals
    frame, offset = read_frame(fitted, source)
    scored, given = score(fitted, frame, offset), read_weights(source, counts)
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
    share, jacobian = mean_probability(
        fitted, fitted.encoding.encode(frame), offset, weights / total
    )
    table = pd.DataFrame({"class": fitted.outcome.classes, "share": share})
    if (error := _errors(fitted, jacobian)) is not None:
        table["share_low"], table["share_high"] = _logit_interval(
            share, 1 - share, error / share, level
        )
    counts = (table.filter(like="share") * total).rename(
        columns=lambda c: c.replace("share", "count")
    )
    return pd.concat([table, counts], axis=1)
