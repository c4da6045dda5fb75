"""How well the model predicts, in sentences."""

import numpy as np

from oddsmith.language import later, tr
from oddsmith.present.evaluation import Evaluation
from oddsmith.present.report.findings.wording import named_class

_WHERE = {
    "test": later("On the test data"),
    "out-of-fold": later("On rows held out in cross-validation"),
    "optimism-corrected": later("After a bootstrap correction for optimism"),
    "in-sample": later("On its own training rows, which flatter it"),
}


def performance(result: Evaluation) -> list[str]:
    """Discrimination, then calibration, then what the rule finds."""
    outcome, values = result.fitted.outcome, result.metrics
    where, auc, sentences = _WHERE[result.source], values["auc"], []
    area = f"{auc:.2f}"
    if not np.isnan(values.get("auc_low", np.nan)):
        area = tr(
            "{auc:.2f}, 95% interval {auc_low:.2f} to {auc_high:.2f}",
            auc=auc,
            auc_low=values["auc_low"],
            auc_high=values["auc_high"],
        )
    if outcome.event is None:
        if not np.isnan(agreeing := values.get("concordance", np.nan)):
            sentences.append(
                tr(
                    "{where}, of two rows in different classes the model puts the right one higher in "
                    "{agreeing:.0%} of pairs (concordance {agreeing:.2f}). Chance would give 50%.",
                    where=where,
                    agreeing=agreeing,
                )
            )
        elif not np.isnan(auc):
            sentences.append(
                tr(
                    "{where}, the model tells each class from the rest with a mean AUC of {area}. "
                    "Chance would give 0.50.",
                    where=where,
                    area=area,
                )
            )
        return sentences
    event = named_class(outcome, outcome.classes[outcome.event])
    if np.isnan(auc):
        return []
    if result.fitted.n_sets:
        return [
            tr(
                "{where}, the model ranks a row with {event} above one without in {auc:.0%} of "
                "pairs from the same set (AUC {area}). Chance would give 50%.",
                where=where,
                event=event,
                auc=auc,
                area=area,
            )
        ]
    sentences.append(
        tr(
            "{where}, the model ranks a row with {event} above one without in {auc:.0%} of pairs "
            "(AUC {area}). Chance would give 50%.",
            where=where,
            event=event,
            auc=auc,
            area=area,
        )
    )
    sentences.append(_calibration(result, event))
    if values["sensitivity"] > 0 and values["specificity"] > 0 and values["ppv"] > 0:
        sentences.append(
            tr(
                "At a threshold of {threshold:.3g} it finds {sensitivity:.0%} of the rows with "
                "{event}, and {ppv:.0%} of its alarms are right.",
                threshold=result.fitted.rule.threshold,
                sensitivity=values["sensitivity"],
                event=event,
                ppv=values["ppv"],
            )
        )
    return sentences


def _calibration(result: Evaluation, event: str) -> str:
    values = result.metrics
    ratio, slope = values["observed_expected"], values["calibration_slope"]
    text = tr(
        "There are {ratio:.2f} times as many rows with {event} as it expects",
        ratio=ratio,
        event=event,
    )
    if values.get("observed_expected_low", 1) > 1:
        text += tr(", so its probabilities run low")
    elif values.get("observed_expected_high", 1) < 1:
        text += tr(", so its probabilities run high")
    if np.isnan(slope):
        return f"{text}."
    return tr(
        "{text}. The calibration slope is {slope:z.2f}: 1 is ideal, and less means too extreme.",
        text=text,
        slope=slope,
    )
