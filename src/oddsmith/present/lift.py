"""How the tables of lift and of periods read."""

import pandas as pd

from oddsmith.language import tr
from oddsmith.present.text import Grid, fixed


def _percent(share: float) -> str:
    return fixed(100 * share, 1) + "%" * (share == share)


def _grid(frame: pd.DataFrame, header: list[str], rows: list[list[str]], title: str) -> Grid:
    if frame["class"].nunique() == 1:
        return Grid(header, rows, title)
    named = [[name, *row] for name, row in zip(frame["class"], rows, strict=True)]
    return Grid([tr("Class"), *header], named, title, left=2)


def lift_grid(frame: pd.DataFrame, source: str) -> Grid:
    rows = [
        [str(r["decile"]), _percent(r["event_rate"]), fixed(r["lift"], 2), _percent(r["captured"])]
        for r in frame.to_dict("records")
    ]
    header = [tr("Decile"), tr("Event rate"), tr("Lift"), tr("Events so far")]
    return _grid(frame, header, rows, tr("Lift, from the highest risk ({source})", source=source))


def period_grid(frame: pd.DataFrame) -> Grid:
    rows = [
        [
            r["period"],
            f"{r['n']:,.10g}",
            *map(_percent, (r["event_rate"], r["mean_probability"])),
            *(fixed(r[key], 3) for key in ("gini", "ks")),
            fixed(r["lift"], 2),
        ]
        for r in frame.to_dict("records")
    ]
    header = [tr("Period"), tr("Rows"), tr("Event rate"), tr("Mean probability"), "Gini", "KS"]
    return _grid(frame, [*header, tr("Top decile's lift")], rows, tr("By period"))
