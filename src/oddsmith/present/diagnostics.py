"""Diagnostics, to print."""

from dataclasses import dataclass

import pandas as pd

from oddsmith.present.text import Grid, Shown, number

FEW_EVENTS = 10  # for each coefficient


@dataclass(frozen=True, repr=False)
class Diagnostics(Shown):
    rows: pd.DataFrame  # leverage, cooks_distance and deviance_residual, for each row used
    vif: pd.DataFrame  # for each term
    events_per_coefficient: float

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        few = (
            "With under 10 events per coefficient, estimates are unstable and tend to be too large."
        )
        return (few,) if self.events_per_coefficient < FEW_EVENTS else ()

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
