"""From a seed: a table, a formula and any combination of options.

The seed chooses the kind of model in turn, so that a run of consecutive seeds has every kind. All
else is drawn independently, with no regard to what can go together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

KINDS = ("binary", "softmax", "ordinal", "matched", "mixed", "trials", "ovr")
N_SETS, SET_SIZE = 100, 4
REGIONS = ("north", "O'Hare <b>", "서울")
GRADES = ("low", "mid", "high")
MARKS = {"age": 999, "region": "withheld"}  # what a file may write for a missing value
# These are in the first row of the training table, and in no other.
MARKER_WORD, MARKER_AGE, MARKER_DAY = "zqxwombat", 97.3182645, pd.Timestamp("2024-07-19")

DOSE_AND_REGION = ("dose + region", "dose + region", "dose * region")
AGE_TERMS = (
    "age",
    "log(age)",
    "rcs(age, 3)",
    "bs(age, df=4)",
    "poly(age, 2)",
    "cut(age, [40, 60])",
    "I(age > 50)",
    "bins(age)",
)
# With the chance of each. The column `twin` repeats `dose`, so it is redundant.
OTHER_TERMS = {
    "smoker": 0.3,
    "visit": 0.3,
    "C(ward)": 0.3,
    "C(job, min_count=10)": 0.3,
    "twin": 0.15,
    "text(remark)": 0.05,
}
# One choice from each, whose chance is the first number. What is left over is that of no option.
OPTIONS: dict[str, list[tuple[float, dict[str, Any]]]] = {
    "weights": [
        (0.2, {"weights": "count", "weight_type": "frequency"}),
        (0.15, {"weights": "inflation", "weight_type": "sampling"}),
    ],
    "design": [
        (0.12, {"cluster": "unit"}),
        (0.08, {"cluster": "unit", "strata": "stratum"}),
        (0.05, {"cov": "HC1"}),
    ],
    "missing data": [
        (0.3, {"missing": "impute"}),
        (0.12, {"missing": "multiple", "imputations": 2}),
    ],
    "subset": [
        (0.15, {"subset": "eligible == 1"}),
        (0.1, {"subset": "age >= 30 | eligible == 1"}),
        (0.1, {"subset": "!(smoker & job == 'cook')"}),
    ],
    "estimator": [
        (0.1, {"alpha": 0.01}),
        (0.07, {"alpha": 0.005, "l1_ratio": 0.5}),
        (0.05, {"alpha": "cv", "folds": 3}),
        (0.07, {"method": "firth"}),
    ],
    "offset": [(0.15, {"offset": "exposure"})],
    "language": [(0.2, {"lang": "ko"})],
}
KIND_KEYWORDS: dict[str, dict[str, Any]] = {
    "ordinal": {"multiclass": "ordinal", "order": list(GRADES)},
    "matched": {"matched": "set"},
    "trials": {"trials": "tries"},
    "ovr": {"multiclass": "ovr"},
}


@dataclass(frozen=True)
class Draw:
    kind: str
    terms: tuple[str, ...]
    keywords: dict[str, Any]
    marks: dict[str, Any]
    keeps_groups: bool  # whether a mixed model is saved and exported with its groups' effects
    table: pd.DataFrame  # to fit, with NaN for what is missing
    new: pd.DataFrame  # to score, with gaps, unseen levels and values far out of range

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(self.terms)

    def raw(self, table: pd.DataFrame) -> pd.DataFrame:
        """Write the gaps of every other row as marks, as the table's file would."""
        marked = {
            name: table[name].mask(table[name].isna() & (table.index % 2 == 0), mark)
            for name, mark in self.marks.items()
        }
        return table.assign(**marked)

    def __repr__(self) -> str:
        return f"{self.formula} with {self.keywords} and the marks {self.marks}"


def draw(seed: int, attempt: int = 0) -> Draw:
    rng, kind = np.random.default_rng([seed, attempt]), KINDS[seed % len(KINDS)]
    terms = [str(rng.choice(DOSE_AND_REGION)), str(rng.choice(AGE_TERMS))]
    terms += [term for term, chance in OTHER_TERMS.items() if rng.random() < chance]
    if kind == "mixed":
        terms.append("(1 + dose | clinic)" if rng.random() < 0.2 else "(1 | clinic)")
    keywords = dict(KIND_KEYWORDS.get(kind, {}))
    for choices in OPTIONS.values():
        chances, options = zip(*choices, strict=True)
        keywords |= [*options, {}][np.searchsorted(np.cumsum(chances), rng.random())]
    marks = MARKS if rng.random() < 0.4 else {}
    table = _rows(rng, kind, N_SETS)
    if marks or rng.random() < 0.6:
        table = _with_gaps(rng, table, rng.choice([0.03, 0.15]))
    new = _with_surprises(_with_gaps(rng, _rows(rng, kind, N_SETS // 4), 0.08))
    keeps_groups = kind == "mixed" and rng.random() < 0.5
    return Draw(kind, tuple(terms), keywords, marks, keeps_groups, _with_markers(table), new)


def _rows(rng: np.random.Generator, kind: str, n_sets: int) -> pd.DataFrame:
    """Weights and units are the same within a set, as a matched model needs."""
    sets = np.arange(n_sets).repeat(SET_SIZE)
    n = len(sets)
    table = pd.DataFrame(
        {
            "person": np.char.mod("p%04d", rng.permutation(n)),
            "dose": (rng.normal(size=n) + rng.normal(size=n_sets)[sets]).round(3),
            "age": rng.uniform(20, 80, n).round(1),
            "region": rng.choice(REGIONS, n),
            "smoker": rng.random(n) < 0.4,
            "visit": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1400, size=n), "D"),
            "ward": rng.choice([10, 20, 35], n),
            "job": rng.choice(["cook", "nurse", "pilot", "poet"], n, p=[0.4, 0.3, 0.29, 0.01]),
            "remark": [" ".join(w) for w in rng.choice(["calm", "sore", "tired", "well"], (n, 3))],
            "eligible": (rng.random(n) < 0.8) * 1.0,
            "exposure": rng.normal(0, 0.3, n).round(3),
            "tries": rng.integers(1, 6, n),
            "set": np.char.mod("s%d", sets),
            "clinic": np.char.mod("c%d", sets % 20),
            "unit": sets % 20,
            "stratum": sets % 4,
            "count": rng.integers(1, 4, n_sets)[sets],
            "inflation": rng.uniform(5, 20, n_sets).round(2)[sets],
        }
    )
    score = 0.6 * table["dose"] + 0.03 * (table["age"] - 50) + 0.7 * (table["region"] == "north")
    score += rng.normal(0, 0.8, 20)[sets % 20]
    latent = score + rng.logistic(size=n)
    if kind == "trials":
        outcome = rng.binomial(table["tries"], 1 / (1 + np.exp(-score)))
    elif kind in ("softmax", "ordinal", "ovr"):
        outcome = np.array(GRADES)[np.digitize(latent, [-0.7, 0.9])]
    elif kind == "matched" and rng.random() < 0.5:  # a choice, with one event in each set
        outcome = np.where(latent == latent.groupby(sets).transform("max"), "yes", "no")
    else:
        outcome = np.where(latent > 0.5, "yes", "no")
    return table.assign(twin=2 * table["dose"], y=outcome)


def _with_gaps(rng: np.random.Generator, table: pd.DataFrame, share: float) -> pd.DataFrame:
    names = "age", "region", "eligible", "exposure"
    return table.assign(
        **{name: table[name].mask(rng.random(len(table)) < share) for name in names}
    )


def _with_markers(table: pd.DataFrame) -> pd.DataFrame:
    """The first row is complete, meets every subset, and stands for one person."""
    table = table.assign(count=table["count"].mask(table.index < SET_SIZE, 1))
    first = dict.fromkeys(["person", "job", "clinic"], MARKER_WORD)
    first |= {"remark": f"calm {MARKER_WORD}", "age": MARKER_AGE, "visit": MARKER_DAY}
    first |= {"region": REGIONS[0], "eligible": 1.0, "exposure": 0.0}
    return table.assign(
        **{name: table[name].mask(table.index == 0, v) for name, v in first.items()}
    )


def _with_surprises(table: pd.DataFrame) -> pd.DataFrame:
    """Each is in a set of its own."""
    surprises = [
        ("age", np.nan),
        ("region", None),
        ("region", "atlantis"),
        ("ward", 77),
        ("job", "diver"),
        ("clinic", "c99"),
        ("age", 140.0),
        ("twin", 1.5),
    ]
    table = table.copy()
    for number, (name, value) in enumerate(surprises):
        table.loc[number * SET_SIZE, name] = value
    return table
