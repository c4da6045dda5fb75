"""The seeds to run, and each one's fitted model with its files.

    ODDSMITH_SEEDS=100-199 pytest tests/generated

runs every test on those seeds. A test's name ends in its seed, and a failure shows the draw.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from generated.draws import KINDS, Draw, draw
from numpy.testing import assert_allclose

import oddsmith

MOST_ATTEMPTS = 12


def _seeds(default: int) -> range:
    if not (asked := os.environ.get("ODDSMITH_SEEDS")):
        return range(default)
    first, _, last = asked.partition("-")
    return range(int(first), int(last or first) + 1)


SEEDS = _seeds(2 * len(KINDS))
FEW_SEEDS = _seeds(5)  # for the slower tests: binary, softmax, ordinal, matched and mixed


@dataclass(frozen=True)
class Case:
    draw: Draw
    model: oddsmith.Model
    folder: Path
    refusals: list[str]  # of this seed's earlier draws

    @property
    def groups(self) -> dict[str, bool]:
        """The keywords with which to save or export the model."""
        return {"group_effects": True} if self.draw.keeps_groups else {}

    @property
    def na_flags(self) -> list[str]:
        return [f"--na={name}={mark}" for name, mark in self.draw.marks.items()]

    @property
    def training_file(self) -> Path:
        return self.folder / "training.csv"

    @cached_property
    def new_file(self) -> Path:
        self.draw.raw(self.draw.new).to_csv(path := self.folder / "new.csv", index=False)
        return path

    @cached_property
    def model_file(self) -> Path:
        self.model.save(path := self.folder / "model.json", **self.groups)
        return path

    @cached_property
    def report_file(self) -> Path:
        self.model.report(path := self.folder / "report.html")
        return path

    @cached_property
    def expected(self) -> pd.DataFrame:
        """Score the new rows with no marks in them, and no groups unless those are kept."""
        new = self.draw.new
        return self.model.score_rows(new if self.draw.keeps_groups else new.drop(columns="clinic"))


def fitted_case(seed: int, folder: Path) -> Case:
    """Fit the seed's first draw that is not refused, from its raw file."""
    refusals, path = [], folder / "training.csv"
    for attempt in range(MOST_ATTEMPTS):
        drawn = draw(seed, attempt)
        drawn.raw(drawn.table).to_csv(path, index=False)
        marks = {name: [mark] for name, mark in drawn.marks.items()}
        try:
            model = oddsmith.fit(drawn.formula, oddsmith.read(path, na=marks), **drawn.keywords)
        except oddsmith.OddsmithError as error:
            refusals.append(f"{drawn}: {error}")
        else:
            return Case(drawn, model, folder, refusals)
    raise AssertionError("\n".join(["Every draw was refused.", *refusals]))


def flags_for(keywords: dict[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
        for name, value in keywords.items()
    ]


def assert_same_scores(got: pd.DataFrame, expected: pd.DataFrame, tolerance: float = 1e-9) -> None:
    """Compare the probabilities and the predicted classes, and which rows have none."""
    names = [name for name in expected if name.startswith("p_")]
    assert_allclose(got[names].astype(float), expected[names], rtol=0, atol=tolerance)
    ours, theirs = ([None if pd.isna(c) else c for c in t["predicted"]] for t in (got, expected))
    assert ours == theirs
