"""Why data are separated, in the user's own terms."""

from typing import Any

import numpy as np

from oddsmith.engine.fitting import Fit
from oddsmith.engine.fitting.spec import Separated
from oddsmith.errors import SeparationError, counted, listing
from oddsmith.kinds import Kind
from oddsmith.terms.factors import labels_of
from oddsmith.training.dataset import Dataset
from oddsmith.training.recipe import Recipe

MOST_CAUSES, MOST_CELLS, MOST_TERMS = 5, 4, 8  # that are told

Cause = dict[str, Any]  # the arguments of `described`


def causes(fit: Fit, dataset: Dataset, recipe: Recipe, kind: Kind, *, whole: bool) -> list[Cause]:
    """One for each equation that is separated. Unless the dataset is `whole`, that is an error."""
    found = []
    for separated in fit.separated[:MOST_CAUSES]:
        names = recipe.encoding.names
        terms = [
            names[j] for j in separated.columns if (kind.intercept == "hidden") <= j < len(names)
        ]
        if not whole:
            from oddsmith.engine.sources.solving import separation_refusal

            raise separation_refusal(terms)
        counts, logit = dataset.counts, separated.logit
        cells = [] if separated.complete else _empty_cells(separated, dataset, recipe)
        found.append(
            {
                "of_class": None if logit is None else kind.equations[logit].event,
                "complete": separated.complete,
                "n_rows": [float(counts[separated.rows].sum()), float(counts.sum())],
                "outcome": kind.outcome.name,
                "cells": cells[:MOST_CELLS],
                "n_more": max(len(cells) - MOST_CELLS, 0),
                "terms": listing(terms, MOST_TERMS),
            }
        )
    return found


def _empty_cells(found: Separated, dataset: Dataset, recipe: Recipe) -> list[list[Any]]:
    """For each level, or value of a two-valued column, that lacks a class: that class, the number
    of rows, and where they are.
    """
    encoding, frame, cells = recipe.encoding, recipe.prepare(dataset.frame), []
    classes = dataset.outcome.classes
    for term, columns in encoding.terms.items():
        if len(term) > 1 or not np.isin(columns, found.columns).any():
            continue
        factor, category = encoding.factors[term[0]], encoding.categories.get(term[0])
        labels = category.labels(frame) if category else labels_of(factor.expr, frame)
        if len(labels.levels) > 2 and not category:
            continue
        places = labels.codes.astype(np.intp) * len(classes) + dataset.y
        counts = np.bincount(places, dataset.counts, len(labels.levels) * len(classes))
        for level, row in zip(labels.levels, counts.reshape(-1, len(classes)), strict=True):
            if row.any() and not row.all():
                where = f"{factor.label} is {level!r}"
                if factor.expr.boolean:
                    where = factor.label if level == "True" else f"not ({factor.label})"
                cells.append([classes[int(np.argmin(row))], float(row.sum()), where])
    return cells


def described(
    of_class: str | None,
    complete: bool,
    n_rows: list[float],
    outcome: str,
    cells: list[list[Any]],
    n_more: int,
    terms: str,
) -> str:
    """Two sentences, which the error and the note share."""
    what = "The data are" if of_class is None else f"Class {of_class!r} is"
    rows = counted(n_rows[0], "row")
    how = f"the predictors rule out a class with certainty in {rows} of {n_rows[1]:,.10g}"
    if complete:
        what, how = f"{what} completely", f"the predictors give the outcome of all {rows} exactly"
    elif cells:
        parts = [
            f"{outcome} is never {absent!r} in the {counted(count, 'row')} where {where}"
            for absent, count, where in cells
        ]
        how = "; ".join([*parts, f"and so on for {n_more} more"] if n_more else parts)
    return f"{what} separated: {how}. Maximum likelihood has no finite estimate for {terms}."


def refusal(found: list[Cause], kind: Kind) -> SeparationError:
    text = " ".join(described(**cause) for cause in found)
    penalty = f"a penalty, such as alpha={0.001 if kind.why_not('tuned penalty') else 'cv'!r}"
    instead = penalty if kind.why_not("Firth's method") else "method='firth'"
    return SeparationError(f"{text} Merge levels or drop the term, or fit with {instead}.")
