"""Reading and scoring files."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith
from benchmarks.harness import measure, report


def clean_table(n: int) -> pd.DataFrame:
    """Twelve columns of decimals, four of counts and four of categories."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": (10.0 ** (j % 4) * rng.standard_normal(n)).round(4) for j in range(12)}
    columns |= {f"n{j}": rng.integers(10 ** (j + 1), size=n) for j in range(4)}
    columns |= {
        f"c{j}": rng.choice(["north", "south", "east", "서울", "부산"], n) for j in range(3)
    }
    return pd.DataFrame(columns | {"y": rng.choice(["no", "yes"], n)})


def read_csv():
    header, _, body = clean_table(1_000_000).to_csv(index=False).encode().partition(b"\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clean.csv")
        for copies in (1, 10):
            with open(path, "wb") as file:
                file.writelines([header, b"\n", *[body] * copies])
            runs = [
                measure("oddsmith, read and typed", lambda: len(oddsmith.read(path).to_pandas())),
                measure("pandas.read_csv", lambda: len(pd.read_csv(path))),
            ]
            report(f"{copies},000,000 x 20, {path.stat().st_size / 1e6:.0f} MB", runs, 1)
