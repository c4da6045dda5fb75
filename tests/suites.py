"""The stored cases: R's answers on public data, and 80-digit answers on hard data."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd

import oddsmith

CASES = Path(__file__).parent / "cases"


def load_cases(suite):
    cases = {}
    for path in sorted((CASES / suite / "cases").glob("*.json")):
        case = json.loads(path.read_text())
        cases[path.stem] = case | {"path": CASES / suite / "data" / case["data"]}
    return cases


REFERENCE = load_cases("reference")
HARD = load_cases("hard-cases")


def data(name):
    return pd.read_csv(CASES / "reference" / "data" / f"{name}.csv")


def quiet_fit(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", oddsmith.SeparationWarning)
        return oddsmith.fit(*args, **options)


def fit_case(case):
    return quiet_fit(case["formula"], case["path"], **case.get("options", {}))


def by_key(rows):
    return {(row.get("class"), row["term"]): row for row in rows}


def cli(*args, cwd=None, stdin=None):
    """Run the command line in a process of its own."""
    command = [sys.executable, "-m", "oddsmith", *map(str, args)]
    return subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8")
