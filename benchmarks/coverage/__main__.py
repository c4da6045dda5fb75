"""python -m benchmarks.coverage [--seed N] [--share S] [WORD ...]: how often intervals cover.

It prints how often each 95% interval held the truth, and each 5% test accepted a true hypothesis.
Words choose the scenarios whose module or name has one of them.
"""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import benchmarks.coverage
from benchmarks.coverage.simulation import Rate, Scenario, simulate


def scenarios() -> list[tuple[str, Scenario]]:
    """Every scenario, with the name of its module."""
    return [
        (name, scenario)
        for _, name, _ in pkgutil.iter_modules(benchmarks.coverage.__path__)
        if not name.startswith("_")
        for scenario in getattr(import_module(f"benchmarks.coverage.{name}"), "SCENARIOS", ())
    ]


def coverage(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--share", type=float, default=1.0, help="of each scenario's draws")
    given = parser.parse_args(arguments)
    rates: list[Rate] = []
    for module, scenario in scenarios():
        title = f"{module}: {scenario.name}"
        if given.words and not any(word in title for word in given.words):
            continue
        print(title, flush=True)
        for rate in simulate(scenario, given.seed, max(1, round(given.share * scenario.draws))):
            counts = f"of {rate.printed} printed in {rate.draws} draws"
            verdict = "" if rate.is_met else f"  UNDER {scenario.least:.0%}"
            print(f"  {rate.subject:52}{rate.share:7.1%} {counts}{verdict}", flush=True)
            rates.append(rate)
    short = sum(not rate.is_met for rate in rates)
    print(f"{len(rates) - short} of {len(rates)} rates are met.")
    if short:
        sys.exit(1)


if __name__ == "__main__":
    coverage(sys.argv[1:])
