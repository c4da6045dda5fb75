"""What the report's calculator needs: a field for each variable, and the model as a program."""

import math
from typing import Any

import numpy as np

from oddsmith.analysis.inference import typical, validity
from oddsmith.analysis.inference.wald import critical_values, pooled_df
from oddsmith.data.dates import date_label
from oddsmith.data.values import MISSING_LEVEL
from oddsmith.errors import NotValidError
from oddsmith.export.program import program
from oddsmith.language import tr
from oddsmith.present.text import LEVEL
from oddsmith.terms.variables import Variable
from oddsmith.training.fitted import Fitted

MOST_FIELDS, MOST_CLASSES, MOST_COEFFICIENTS = 60, 30, 2000
MOST_WITH_INTERVALS = 300  # parameters
SHARES = np.linspace(0, 1, 501)  # of a variance that is owed to imputed gaps
INVERSE_DFS = np.linspace(1e-9, 1, 101)[:, None]  # where each probability has its own


def calculator(fitted: Fitted) -> dict[str, Any] | str:
    """Or a sentence on why there is none."""
    estimates, outcome = fitted.estimates, fitted.outcome
    if fitted.kind.why_not("lone probabilities"):
        return tr("The calculator, as a matched model gives no probability to one row by itself.")
    if len(fitted.encoding.text_columns):
        return tr("The calculator, which cannot read free text.")
    too_large = tr("The calculator, as the model is too large for one.")
    size = estimates.layout.size
    if fitted.variables[MOST_FIELDS:] or outcome.classes[MOST_CLASSES:] or size > MOST_COEFFICIENTS:
        return too_large
    errors = not validity.why_no_tests(fitted) and size <= MOST_WITH_INTERVALS
    try:
        found = program(fitted, errors=errors)
    except NotValidError:
        return too_large
    if errors and estimates.root is not None:
        own = estimates.satterthwaite
        df = np.atleast_2d(estimates.df if own is None else 1 / INVERSE_DFS)
        if estimates.n_imputations:
            df = pooled_df(SHARES[:: 1 if own is None else 10], df, estimates)
        found["critical"] = np.atleast_2d(critical_values(LEVEL, df)).clip(max=1e6).tolist()
        found["freedom"] = [root.T.toarray().tolist() for root in own.roots()] if own else []
        found["root"] = estimates.root[0].T.tolist()
        found["between"] = [] if estimates.between is None else estimates.between[0].T.tolist()
    fields = [_field(fitted, variable) for variable in fitted.variables]
    if (offset := fitted.spec.offset) and offset not in [field["name"] for field in fields]:
        fields.append(
            {
                "name": offset,
                "label": fitted.label(offset),
                "value": f"{fitted.mean_offset:.3g}",
                "type": "number",
            }
        )
    classes = [[c, f"{outcome.shown} = {outcome.classes[c]}"] for c in outcome.of_interest]
    return {"program": found, "fields": fields, "classes": classes}


def _field(fitted: Fitted, variable: Variable) -> dict[str, Any]:
    field: dict[str, Any] = {"name": variable.name, "label": variable.shown}
    levels = [
        level for level in typical.levels_of(fitted, variable.name) or () if level != MISSING_LEVEL
    ]
    if (
        variable.kind == "category"
    ):  # one that is only compared has the levels that it is compared with
        nodes = (node for factor in fitted.encoding.factors for node in factor.expr.walk())
        levels += [node.level for node in nodes if node.op == "is" and node.name == variable.name]
        options = list(dict.fromkeys([*levels, variable.typical]))
        return field | {"options": options, "value": variable.typical}
    middle = float(variable.typical)
    if levels:
        options = ["False", "True"] if variable.kind == "boolean" else list(map(str, levels))
        return field | {"options": options, "value": options[min(int(middle), 1) * variable.binary]}
    if variable.kind == "date":
        days = math.floor(variable.low), round(middle), math.floor(variable.high)
        dates = dict(zip(("low", "value", "high"), map(date_label, days), strict=True))
        return field | {"type": "date"} | dates
    scale = 100 if variable.percentage else 1
    low, value, high = (
        typical.value_text(variable, x) for x in (variable.low, middle, variable.high)
    )
    # As they are shown: the page holds no row's exact value.
    field |= {
        "low": float(low.removesuffix("%")),
        "high": float(high.removesuffix("%")),
        "scale": scale,
    }
    return field | {
        "type": "number",
        "value": value.removesuffix("%"),
        "range": tr("{low} to {high}", low=low, high=high),
    }
