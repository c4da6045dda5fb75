"""Diagnostics, to print."""

from dataclasses import dataclass

import pandas as pd

from oddsmith.present.text import Grid, Shown, number

FEW_EVENTS = 10  # for each coefficient
N_INFLUENTIAL = 5  # rows shown
_MEASURES = {
    "leverage": "Leverage",
    "cooks_distance": "Cook's distance",
    "deviance_residual": "Deviance residual",
}


@dataclass(frozen=True, repr=False)
class Diagnostics(Shown):
    rows: pd.DataFrame  # leverage, cooks_distance and deviance_residual, for each row used
    vif: pd.DataFrame  # for each term
    events_per_coefficient: float
    in_sets: bool = False  # then `rows` has one for each set, under the label of its first row

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.events_per_coefficient < FEW_EVENTS:
            return (
                f"With under {FEW_EVENTS} events per coefficient, estimates are unstable and tend "
                "to be too large.",
            )
        return ()

    def grids(self) -> list[Grid]:
        events = [["Events per coefficient", number(self.events_per_coefficient)]]
        inflation = [[row.label, number(row.vif), str(row.df)] for row in self.vif.itertuples()]
        by = "cooks_distance" if "cooks_distance" in self.rows else "deviance_residual"
        worst = self.rows.sort_values(by, key=abs, ascending=False, kind="stable")[:N_INFLUENTIAL]
        most = "influential" if by == "cooks_distance" else "surprising"
        influence = [[str(name), *map(number, values)] for name, *values in worst.itertuples()]
        measures = [_MEASURES[key] for key in self.rows.columns]
        units = "sets, by their first rows" if self.in_sets else "rows"
        return [
            Grid([], events, "Diagnostics"),
            Grid(["Term", "VIF", "df"], inflation, "Variance inflation"),
            Grid(["Row", *measures], influence, f"The most {most} {units}"),
        ]
