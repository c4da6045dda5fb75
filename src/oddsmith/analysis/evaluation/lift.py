"""What credit modellers ask of a ranking: Gini, KS and lift, also period by period."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oddsmith.analysis.evaluation.predictions import OneClass
from oddsmith.data.table import Table
from oddsmith.data.values import MISSING_LEVEL, Labels
from oddsmith.errors import DataError

MOST_PERIODS = 500
TENTHS = np.arange(11) / 10


def periods_in(table: Table, name: str) -> Labels:
    """Dates go by their month. Rows with no period make one of their own."""
    if table.kind(name) == "date":
        days = np.floor(table.numbers(name, "date"))
        codes, months = pd.factorize(
            days.astype("datetime64[D]").astype("datetime64[M]"), sort=True
        )
        labels = Labels(codes, tuple(np.datetime_as_string(months, "M").tolist()))
    else:
        labels = table.labels(name)
    check_periods(name, len(labels.levels))
    codes = np.where(labels.codes < 0, len(labels.levels), labels.codes)
    return Labels(codes, (*labels.levels, MISSING_LEVEL))


def check_periods(name: str, count: int) -> None:
    if count > MOST_PERIODS:
        raise DataError(f"{name!r} makes more than {MOST_PERIODS} periods. Give longer ones.")


def lift_table(own: OneClass) -> pd.DataFrame:
    """By tenths of the rows, from the highest probability down."""
    captured, n = own.ranking().captured(TENTHS), own.weights.sum()
    lift = np.diff(captured) * 10
    rate = own.weights @ own.hit / n
    return pd.DataFrame(
        {
            "decile": np.arange(1, 11),
            "n": n / 10,
            "events": lift * rate * n / 10,
            "event_rate": lift * rate,
            "lift": lift,
            "cumulative_lift": captured[1:] / TENTHS[1:],
            "captured": captured[1:],
        }
    )


def period_table(periods: Mapping[str, OneClass]) -> pd.DataFrame:
    def figures(own: OneClass) -> dict[str, float]:
        ranking, total = own.ranking(), own.weights.sum()
        return {
            "n": own.units.counts.sum(),
            "event_rate": own.weights @ own.hit / total,
            "mean_probability": own.weights @ own.probabilities / total,
            "auc": (area := ranking.area()),
            "gini": 2 * area - 1,
            "ks": ranking.ks(),
            "lift": 10 * ranking.captured(TENTHS[1:2])[0],
        }

    return pd.DataFrame([{"period": name} | figures(own) for name, own in periods.items()])
