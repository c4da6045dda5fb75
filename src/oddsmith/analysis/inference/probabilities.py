"""Intervals for the probabilities of rows, and for their mean over a population."""

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith.analysis.inference import rubin, separated, validity
from oddsmith.analysis.inference.levels import pulled_back
from oddsmith.analysis.inference.wald import critical_values, infer
from oddsmith.data.table import Table
from oddsmith.engine.estimates import Estimand
from oddsmith.errors import DataError
from oddsmith.kinds import Scores
from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Encoded
from oddsmith.terms.expressions import Frame
from oddsmith.terms.grouping import NEW
from oddsmith.training.fitted import Fitted
from oddsmith.training.outcomes import read_weights
from oddsmith.training.scoring import read_frame, score, scores_from
from oddsmith.training.subset import meets, subset_in


def mean_probability(fitted: Fitted, encoded: Encoded, frame: Frame, shares: Array) -> Estimand:
    """Of each class. `encoded` stands for the frame's columns, and `shares` add up to 1."""
    scores = scores_from(
        fitted, encoded.times(fitted.coefficients, fitted.encoding.intercept), frame
    )
    probabilities = fitted.kind.probabilities(scores)
    jacobian = [
        pulled_back(
            fitted, encoded, fitted.kind.log_slopes(scores, probabilities, c) * (p * shares)
        )
        for c, p in enumerate(probabilities)
    ]
    return Estimand(probabilities @ shares, np.array(jacobian))


def _logit_interval(p: Array, rest: Array, half_width: Array) -> Array:
    """From that of log p. The interval is symmetric in the log-odds, so it stays in [0, 1]."""
    with np.errstate(all="ignore"):
        middle, half = np.log(p) - np.log(rest), np.where(rest > 0, half_width / rest, 0)
        return expit(np.array([middle - half, middle + half]))


def probability_intervals(fitted: Fitted, frame: Frame, scores: Scores, level: float) -> Array:
    """(2, K, n): the lower and upper limits of each row's probabilities."""
    validity.require(validity.why_no_tests(fitted))
    estimates, kind = fitted.estimates, fitted.kind
    df: Array | float = estimates.df
    with np.errstate(all="ignore"):
        probabilities = kind.probabilities(scores)
        errors = kind.log_probability_errors(estimates, fitted.encoding, frame, scores)
        if estimates.n_imputations:
            gaps = estimates.owed_to_gaps
            owed = kind.log_probability_errors(gaps, fitted.encoding, frame, scores)
            df = rubin.degrees_of_freedom((owed / errors) ** 2, estimates)
    likely = probabilities > 0.75  # 1 - p would lose its digits
    rest = np.where(likely, np.where(likely, 0, probabilities).sum(axis=0), 1 - probabilities)
    limits = _logit_interval(probabilities, rest, critical_values(level, df) * errors)
    return separated.opened(limits, probabilities, separated.has_infinite_score(fitted, frame))


def population(fitted: Fitted, source: Table, counts: str | None, level: float) -> pd.DataFrame:
    """The mean of the probabilities. The interval reflects the uncertainty of the coefficients."""
    validity.require(fitted.kind.why_not("lone probabilities"))
    spec, frame = fitted.spec, read_frame(fitted, source)
    # A survey's own file stands for the population that its weights describe.
    is_survey = spec.sampling and spec.weights is not None and source.has(spec.weights)
    counts = counts or (spec.weights if is_survey else None)
    scored, given = score(fitted, frame), read_weights(source, counts)
    weights = np.ones(frame.n_rows) if given is None else given
    weights = np.where(meets(subset_in(spec.subset, source), source), weights, 0)
    if (unusable := (scored.failed & (weights != 0)) | np.isnan(weights)).any():
        first = int(unusable.argmax())
        raise DataError(
            f"Leaving rows out would bias the shares, and {int(unusable.sum()):,} cannot be counted. "
            f"In {source.place(first)}, {scored.notes[first] or 'the weight is missing'}. Remove or "
            "complete them, or fit with missing='impute'."
        )
    if not len(used := np.flatnonzero(weights)):
        raise DataError("The population is empty.")
    frame, total = frame.take(used), weights.sum()
    mean = mean_probability(fitted, fitted.encoding.encode(frame), frame, weights[used] / total)
    share, found = mean.values, infer(mean, fitted.estimates, level)
    shares = {"": share}
    if not validity.why_no_tests(fitted):
        sides, scores = fitted.estimates.whitened(mean.jacobian), scored.scores.take(used)
        error = fitted.kind.mean_error(frame, scores, weights[used] / total, sides)
        half = critical_values(level, found.get("df", fitted.estimates.df)) * error
        limits = _logit_interval(share, 1 - share, half / share)
        limits = separated.opened(limits, share, separated.has_infinite_score(fitted, frame).all())
        shares["_low"], shares["_high"] = limits
    columns = {f"share{end}": values for end, values in shares.items()}
    columns |= {f"count{end}": values * total for end, values in shares.items()}
    table = pd.DataFrame({"class": fitted.outcome.classes} | columns)
    if not fitted.kind.groupings:
        return table
    is_new = np.array([own.codes(frame) == NEW for own in fitted.kind.groupings])
    partly = "own effects where known, else averaged"
    return table.assign(
        groups="averaged" if is_new.all() else partly if is_new.any() else "own effects"
    )
