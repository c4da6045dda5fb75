"""Tests of terms, of non-linearity, and of one model against another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import null_space, solve_triangular
from scipy.special import chdtrc

from oddsmith.analysis.inference import validity
from oddsmith.analysis.inference.refits import Refits
from oddsmith.engine.design import Design, triangular_root
from oddsmith.errors import DataError, NotValidError
from oddsmith.runtime.arrays import Array, blocks
from oddsmith.terms.bases import Basis
from oddsmith.terms.factors import Numeric
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained


@dataclass(frozen=True, slots=True, eq=False)
class Hypothesis:
    """That `tested` @ coef is zero in every logit, given that `assumed` @ coef is."""

    term: str
    label: str
    tested: Array  # (m, kept columns)
    assumed: Array


def table_of(fitted: Fitted, rows: Callable[[], Trained], found: list[Hypothesis]) -> pd.DataFrame:
    """By likelihood ratio where that is valid, and otherwise by Wald, which needs no rows."""
    validity.require(validity.why_no_errors(fitted) or validity.why_not_joint(fitted))
    found = [h for h in found if len(h.tested)]
    each = np.eye(fitted.family.n_logits)
    pairs = [
        (np.kron(each, np.vstack([h.assumed, h.tested])), np.kron(each, h.assumed)) for h in found
    ]
    if validity.why_no_profile(fitted):
        kind, chi2 = (
            "Wald",
            np.array([wald_statistic(fitted, a) - wald_statistic(fitted, b) for a, b in pairs]),
        )
    else:
        kind = "penalised likelihood ratio" if fitted.method == "firth" else "likelihood ratio"
        rises = Refits(rows()).rises([normals for pair in pairs for normals in pair])
        chi2 = np.maximum(rises[::2] - rises[1::2], 0)
    df = np.array([len(h.tested) * len(each) for h in found], dtype=int)
    names = {"term": [h.term for h in found], "label": [h.label for h in found]}
    return pd.DataFrame(names | {"chi2": chi2, "df": df, "p_value": chdtrc(df, chi2), "test": kind})


def wald_statistic(fitted: Fitted, normals: Array) -> float:
    """NaN where the covariance cannot carry the test, as with fewer clusters than coefficients."""
    if len(normals) == 0:
        return 0.0
    k, p = fitted.coefficients.shape
    places = (np.arange(k)[:, None] * p + fitted.kept).ravel()
    sides = normals @ fitted.whole_root()[places]
    scale = np.linalg.norm(sides, axis=1) + 1e-300
    left, sizes, _ = np.linalg.svd(sides / scale[:, None], full_matrices=False)
    if fitted.spec.cov == "cluster" and len(normals) >= fitted.n_clusters:
        return np.nan
    values = left.T @ (normals @ fitted.coefficients.ravel()[places] / scale)
    return float(np.sum((values / sizes) ** 2)) if sizes[-1] > 1e-13 else np.nan


def picking(fitted: Fitted, columns: list[Array]) -> Array:
    chosen = np.isin(fitted.kept, np.concatenate([np.empty(0), *columns]))
    return (np.flatnonzero(chosen)[:, None] == np.arange(len(chosen))) * 1.0


def term_tests(fitted: Fitted, rows: Callable[[], Trained]) -> pd.DataFrame:
    """Type II: each term after all others, except those that contain it."""
    encoding, found = fitted.encoding, []
    for term, columns in encoding.terms.items():
        wider = [more for other, more in encoding.terms.items() if set(other) > set(term)]
        names = encoding.term_name(term), encoding.term_label(term)
        found.append(Hypothesis(*names, picking(fitted, [columns]), picking(fitted, wider)))
    return table_of(fitted, rows, found)


def _bends(basis: Basis) -> Array:
    """Rows that vanish on the coefficients of a straight line, and on no others."""
    slopes = basis.coefficients[:, :, 1]
    shape = np.hstack(
        [basis.coefficients[:, :, 2:].reshape(len(slopes), -1), slopes - slopes[:, :1]]
    )
    scale = np.abs(basis.coefficients[:, :, 1:]).max(axis=(1, 2))
    line = np.linalg.svd(shape / scale[:, None])[0][:, -1] / scale
    return null_space(line[None]).T


def nonlinearity_tests(fitted: Fitted, rows: Callable[[], Trained]) -> pd.DataFrame:
    """Each spline or polynomial against a straight line, in its interactions too."""
    encoding, found = fitted.encoding, []
    for i, factor in enumerate(encoding.factors):
        if not isinstance(factor, Numeric) or factor.basis is None or len(factor.names(False)) < 2:
            continue
        pieces = []
        for block, span in zip(encoding.blocks, encoding.spans, strict=True):
            if i in block.term:
                local: Array = np.ones((1, 1))
                for part in block.parts:
                    own = _bends(factor.basis) if part.factor == i else np.eye(encoding.width(part))
                    local = np.kron(own, local)
                pieces.append(
                    np.pad(local, [(0, 0), (span.start, len(encoding.names) - span.stop)])
                )
        normals = np.vstack(pieces)
        if normals[:, list(fitted.aliased)].any():
            raise NotValidError(
                f"{factor.name} has redundant columns. Give it fewer knots to test it."
            )
        tested = normals[:, fitted.kept]
        found.append(Hypothesis(factor.name, f"{factor.label}, non-linear", tested, tested[:0]))
    return table_of(fitted, rows, found)


def compare(one: Trained, other: Trained) -> pd.DataFrame:
    small, large = sorted((one, other), key=lambda trained: len(trained.fitted.kept))
    for trained in (small, large):
        validity.require(
            validity.why_no_errors(trained.fitted) or validity.why_not_joint(trained.fitted)
        )
    _check_same_rows(small, large)
    fitted = large.fitted
    mix = _expressed(*(t.rows.design.select(t.fitted.kept) for t in (small, large)))
    if mix is None or mix.shape[0] == mix.shape[1]:
        why = "are the same model" if mix is not None else "are not nested"
        raise NotValidError(
            f"The two formulas {why}, so no test applies. Compare their AIC instead."
        )
    size = large.rows.design.select(fitted.kept).typical_size()
    normals = null_space((mix * size[:, None]).T, rcond=0).T * size
    # From the design's centred coefficients to the user's.
    normals = normals + normals[:, :1] * large.rows.design.centre[fitted.kept]
    label = f"{fitted.formula} against {small.fitted.formula}"
    found = Hypothesis("", label, normals, normals[:0])
    return table_of(fitted, lambda: large, [found]).drop(columns="term")


def _check_same_rows(a: Trained, b: Trained) -> None:
    if a.fitted.n_rows != b.fitted.n_rows:
        raise DataError(
            f"The models were fitted to different rows ({a.fitted.n_rows:,} and "
            f"{b.fitted.n_rows:,}), perhaps because of missing values. Fit both to the same rows."
        )
    names = "positions", "y", "weights", "offset"
    same = all(np.array_equal(getattr(a.dataset, n), getattr(b.dataset, n)) for n in names)
    if not same or a.fitted.outcome.classes != b.fitted.outcome.classes:
        raise DataError("The models have different rows, outcomes, weights or offsets.")


def _expressed(small: Design, large: Design) -> Array | None:
    """T with small = large @ T, or None if there is none."""
    p, spans = large.n_columns, blocks(large.n_rows, 8192)
    pieces = (np.hstack([large.take(s).toarray(), small.take(s).toarray()]) for s in spans)
    root = triangular_root(pieces, p + small.n_columns)
    if (np.linalg.norm(root[p:, p:], axis=0) > 1e-7 * np.linalg.norm(root[:, p:], axis=0)).any():
        return None
    return solve_triangular(root[:p, :p], root[:p, p:])
