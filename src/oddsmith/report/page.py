"""Put the page together."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from oddsmith import __version__
from oddsmith.charts import coefficients, performance, surfaces
from oddsmith.errors import OddsmithError
from oddsmith.evaluation.decisions import binary_costs
from oddsmith.evaluation.result import Evaluation
from oddsmith.inference import contrasts
from oddsmith.inference.paper import paper_table
from oddsmith.output.text import Grid
from oddsmith.pipeline import paths
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.training import Trained
from oddsmith.report import findings
from oddsmith.report.svg import inline_svg

Chart = tuple[str, Callable[[Axes], Any], float]  # what it shows, how to draw it, its height
SLIDER_STEPS = 1000


def _svg(chart: Chart, prefix: str) -> dict[str, str]:
    caption, draw, height = chart
    return {"caption": caption, "svg": inline_svg(draw, height, prefix)}


def _model_charts(record: Record, trained: Trained | None, ratios: pd.DataFrame) -> Iterator[Chart]:
    encoding = record.encoding
    curves = [
        j
        for t, js in encoding.terms.items()
        for j in js
        if any(getattr(encoding.factors[i], "basis", None) and len(js) > 1 for i in t)
    ]
    ratios = ratios[~ratios["term"].isin([encoding.names[j] for j in curves])]
    if len(ratios):
        height = (
            1.4
            + (0.32 if record.outcome.event is not None else 0.2)
            * min(len(ratios), coefficients.MOST_ROWS)
            + 0.3 * min(record.family.n_logits - 1, 5)
        )
        yield (
            "Odds ratios",
            partial(coefficients.forest, record=record, table=ratios),
            max(2.6, height),
        )
    numbers, straight = surfaces.numeric_variables(record), findings.straight_terms(record)
    if len(record.variables) == len(numbers) == 1 and trained and record.outcome.event is not None:
        yield (
            "The fitted curve",
            partial(surfaces.curve, trained=trained, name=numbers[0], points=False),
            4,
        )
        return
    if len(record.variables) == len(numbers) == 2:
        draw = partial(
            surfaces.boundary, record=record, trained=None, x=numbers[0], y=numbers[1], at=None
        )
        yield "The decision boundary", draw, 4
    drawable = [
        v.name for v in record.variables if v.name in numbers or contrasts.levels_of(record, v.name)
    ]
    shown = [n for n in drawable if n not in straight] + [n for n in numbers if n in straight]
    for name in shown[: 6 if record.family.n_classes <= 10 else 0]:
        split = [n for n in contrasts.modifiers(record, name) if contrasts.levels_of(record, n)]
        by = split[0] if split and record.outcome.event is not None else None
        yield (
            f"The probability across {name}",
            partial(surfaces.effect, record=record, name=name, by=by),
            3.6,
        )


def _fit_charts(record: Record, trained: Trained | None) -> Iterator[Chart]:
    if record.curve is not None:
        yield (
            "Log loss against the penalty",
            partial(coefficients.cv_curve, table=paths.curve_table(record)),
            3.8,
        )
        if trained is not None and 1 < record.coefficients.size <= 2000:
            yield (
                "The penalty path",
                partial(coefficients.path, record=record, table=paths.path_table(trained)),
                4.4,
            )
    if record.method in ("gd", "sgd") or not record.converged:
        yield "The loss at each step", partial(coefficients.loss_history, record=record), 3.4


def _performance_charts(result: Evaluation) -> Iterator[Chart]:
    count = result.record.family.n_classes
    kinds = [("The confusion matrix", performance.confusion)] if 2 < count <= 30 else []
    if count <= 10:
        kinds += [
            ("The ROC curve", performance.roc),
            ("Precision against recall", performance.precision_recall),
        ]
        kinds += [("Observed against predicted rates", performance.calibration)]
    if count == 2:
        kinds += [("Rates at each threshold", performance.thresholds)]
    for caption, draw in kinds:
        yield caption, partial(draw, result=result), 4 + 0.1 * min(count, 10) * (count > 2)


def _slider(result: Evaluation) -> dict[str, Any] | None:
    outcome, rule = result.record.outcome, result.record.rule
    if outcome.event is None:
        return None
    top = performance.threshold_range(result)
    # The last entry is the model's own threshold, which need not lie on a step.
    table = result.thresholds(
        np.r_[(np.arange(SLIDER_STEPS + 1) * top / SLIDER_STEPS).round(12), rule.threshold]
    )
    counts = {key: [float(f"{n:.12g}") for n in table[key]] for key in ("tp", "fp", "fn", "tn")}
    costs = (
        np.array([[0, 1], [1, 0]])
        if rule.costs is None
        else binary_costs(rule.costs, outcome.event)
    )
    return {
        "counts": {
            key: [int(n) if n.is_integer() else n for n in values] for key, values in counts.items()
        },
        "top": top,
        "steps": SLIDER_STEPS,
        "threshold": rule.threshold,
        "costs": dict(zip(("tn", "fp", "fn", "tp"), costs.ravel().tolist(), strict=True)),
        "event": outcome.classes[outcome.event],
        "other": outcome.classes[outcome.baseline],
    }


def render(
    record: Record,
    trained: Trained | None,
    summary: Any,
    result: Evaluation | None,
    notes: Sequence[str] = (),
) -> str:
    """`summary` is the model's; without `trained`, its table of odds ratios stands in for the paper's."""
    units = findings.readable_units(record)
    ratios = contrasts.odds_ratios(
        record, 0.95, units, contrasts.class_pairs(record, None, None), record.profile
    )
    heading, *tables = summary.grids()
    footnotes: Sequence[str] = []
    if (
        trained is not None
        and 0 < len(ratios) <= 60
        and all(v.kind != "text" for v in record.variables)
    ):
        try:
            paper = paper_table(trained, units)
            tables, footnotes = paper.grids(), paper.notes
        except OddsmithError as error:
            footnotes = [f"There are no crude odds ratios. {error}"]
    checks: list[Grid] = [] if result is None else result.grids()
    slider = None if result is None else _slider(result)
    charts = {
        "effects": list(_model_charts(record, trained, ratios)),
        "performance": [
            *(_performance_charts(result) if result else ()),
            *_fit_charts(record, trained),
        ],
    }
    source = resources.files(__package__).joinpath("template.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.from_string(source).render(
        outcome=record.outcome.name,
        findings=[
            *(findings.performance(result) if result else ()),
            *findings.associations(record, ratios, units),
        ],
        notes=list(dict.fromkeys([*notes, *summary.notes, *(result.notes if result else ())])),
        heading=heading,
        tables=tables,
        footnotes=footnotes,
        paper=len(footnotes) > 1,
        checks=checks[::2] if slider else checks,
        slider=slider,
        source=result.detail_source if result else "",
        charts={
            key: [_svg(chart, f"{key}{i}") for i, chart in enumerate(found)]
            for key, found in charts.items()
        },
        version=__version__,
    )
