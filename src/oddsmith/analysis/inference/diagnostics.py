"""Collinearity, influential rows, and whether there are enough events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import xlogy

from oddsmith.analysis.inference import validity
from oddsmith.analysis.inference.refits import Refits
from oddsmith.engine.fitting.storage import uncentred
from oddsmith.present.text import Grid, Shown, number
from oddsmith.runtime.arrays import Array
from oddsmith.training.fitted import Fitted
from oddsmith.training.train import Trained
from oddsmith.training.variance.sandwich import whitened


@dataclass(frozen=True, repr=False)
class Diagnostics(Shown):
    rows: pd.DataFrame  # leverage, cooks_distance and deviance_residual, for each row used
    vif: pd.DataFrame  # for each term
    events_per_coefficient: float
    notes: tuple[str, ...] = ()

    def grids(self) -> list[Grid]:
        worst = self.rows.nlargest(5, "cooks_distance")
        return [
            Grid(
                [], [["Events per coefficient", number(self.events_per_coefficient)]], "Diagnostics"
            ),
            Grid(
                ["Term", "VIF", "df"],
                [[row.label, number(row.vif), str(row.df)] for row in self.vif.itertuples()],
                "Variance inflation",
            ),
            Grid(
                ["Row", "Leverage", "Cook's distance", "Deviance residual"],
                [[str(name), *map(number, values)] for name, *values in worst.itertuples()],
                "The most influential rows",
            ),
        ]


def events_per_coefficient(fitted: Fitted) -> float:
    """The count of the rarest class, over the slopes of one equation."""
    slopes = len(fitted.kept) - fitted.encoding.intercept
    return float(fitted.class_counts.min() / slopes) if slopes else np.inf


def diagnose(trained: Trained) -> Diagnostics:
    """From the model's own covariance, also where the fit reports a robust one."""
    fitted = trained.fitted
    validity.require(validity.why_no_errors(fitted) or validity.why_not_joint(fitted))
    refits = Refits(trained)
    with np.errstate(all="ignore"):
        root = refits.surface.factor.inverse_root()[0]
        rows = _influence(trained, refits, root)
    events = events_per_coefficient(fitted)
    few = "With under 10 events per coefficient, estimates are unstable and tend to be too large."
    return Diagnostics(rows, _inflation(fitted, root), events, (few,) * (events < 10))


def _inflation(fitted: Fitted, root: Array) -> pd.DataFrame:
    """The generalised VIF of Fox and Monette (1992), as in R's car::vif."""
    encoding = fitted.encoding
    columns = np.tile(fitted.kept, fitted.family.n_logits)
    slopes = columns >= encoding.intercept
    sides = root[slopes] / np.linalg.norm(root[slopes], axis=1, keepdims=True)
    upper = np.asarray(np.linalg.qr(sides.T, mode="r"))
    inverse = np.linalg.inv(upper)

    def log_determinant(part: Array) -> float:
        return 2 * np.log(np.linalg.svd(part, compute_uv=False)).sum()

    found = []
    for term, own in encoding.terms.items():
        if (inside := np.isin(columns[slopes], own)).any():
            vif = np.exp(log_determinant(sides[inside]) + log_determinant(inverse[inside]))
            found.append(
                (encoding.term_name(term), encoding.term_label(term), vif, int(inside.sum()))
            )
    return pd.DataFrame(found, columns=["term", "label", "vif", "df"])


def _influence(trained: Trained, refits: Refits, root: Array) -> pd.DataFrame:
    """A weighted row gets the values of one of its copies; events out of trials are one row."""
    fitted, dataset, rows = trained.fitted, trained.dataset, refits.rows
    family, (k, p) = fitted.family, refits.surface.best.coef.shape
    order, size, hits = (
        np.arange(len(rows.y)),
        np.ones(len(rows.y)),
        np.eye(family.n_classes)[rows.y],
    )
    if fitted.spec.trials:
        _, order, row = np.unique(dataset.positions, return_index=True, return_inverse=True)
        hits = np.column_stack([np.bincount(row, rows.weighted(column)) for column in hits.T])
        size = hits.sum(axis=1)
    root = (
        uncentred(root.reshape(k, p, -1).swapaxes(1, 2), rows.design)
        .swapaxes(1, 2)
        .reshape(k * p, -1)
    )
    found, done = [], 0
    for few, sides in whitened(rows, root, order):
        span = slice(done, done := done + len(few.y))
        probabilities = family.probabilities(few.scores(refits.surface.best.coef)).T
        chance = probabilities[:, family.modelled]
        spread = np.einsum("amn,bmn->nab", sides, sides)
        hat = size[span, None, None] * chance[:, :, None] * (np.eye(k) - chance[:, None]) @ spread
        residual = (hits[span] - size[span, None] * probabilities)[:, family.modelled]
        left_out = np.linalg.solve((1 + 1e-15) * np.eye(k) - hat, residual[:, :, None])[:, :, 0]
        cook = np.einsum("na,nab,nb->n", left_out, spread, left_out) / (k * p)
        deviance = 2 * (
            xlogy(hits[span], hits[span]) - xlogy(hits[span], size[span, None] * probabilities)
        ).sum(axis=1)
        signed = np.sqrt(np.maximum(deviance, 0)) * (np.sign(residual[:, 0]) if k == 1 else 1)
        found.append(np.column_stack([np.einsum("naa->n", hat), cook, signed]))
    names = ["leverage", "cooks_distance", "deviance_residual"]
    return pd.DataFrame(np.vstack(found), dataset.index[dataset.positions[order]], names)
