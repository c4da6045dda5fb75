"""A scenario, and the rule by which its intervals and tests are judged."""

import math
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

import oddsmith

LEAST_COVERAGE = 0.92  # of a 95% interval. A 5% test may likewise reject 8% of true hypotheses.
STANDARD_ERRORS = 2.5  # of the simulation, by which a rate may fall short: there are many rates

# By the name of an interval or test: whether it held the truth, or None where it was not printed.
Verdicts = Mapping[str, bool | None]


def covers(low: float, high: float, truth: float) -> bool | None:
    """The verdict on a 95% interval."""
    return None if np.isnan(low) or np.isnan(high) else bool(low <= truth <= high)


def accepts(p_value: float) -> bool | None:
    """The verdict on a 5% test of a true hypothesis."""
    return None if np.isnan(p_value) else bool(p_value >= 0.05)


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    trial: Callable[[np.random.Generator], Verdicts]  # draws one table, fits it, and judges
    draws: int  # in a full run
    quick_draws: int = 0  # in the tests
    least: float = LEAST_COVERAGE


@dataclass(frozen=True, slots=True)
class Rate:
    """How often one interval covered, or one test accepted, among the draws that printed it."""

    scenario: Scenario
    subject: str
    held: int
    printed: int
    draws: int

    @property
    def share(self) -> float:
        return self.held / self.printed if self.printed else math.nan

    @property
    def is_met(self) -> bool:
        """What is never printed claims nothing."""
        if not self.printed:
            return True
        least = self.scenario.least
        return self.share >= least - STANDARD_ERRORS * math.sqrt(least * (1 - least) / self.printed)


def simulate(scenario: Scenario, seed: int, draws: int) -> list[Rate]:
    """A draw that oddsmith refuses prints nothing. Each scenario has random streams of its own."""
    verdicts: dict[str, list[bool | None]] = defaultdict(list)
    for draw in range(draws):
        rng = np.random.default_rng([seed, zlib.crc32(scenario.name.encode()), draw])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", oddsmith.OddsmithWarning)
                found = scenario.trial(rng)
        except oddsmith.OddsmithError:
            continue
        for subject, verdict in found.items():
            verdicts[subject].append(verdict)
    if not verdicts:
        raise RuntimeError(f"Every draw of {scenario.name!r} was refused.")
    return [
        Rate(scenario, subject, own.count(True), len(own) - own.count(None), draws)
        for subject, own in verdicts.items()
    ]
