"""From probabilities to a class."""

import re
from dataclasses import dataclass

import numpy as np

from oddsmith.runtime.arrays import Array

TARGET = re.compile(r"f1|youden|(recall|precision|specificity)>=(0?\.\d+|1|1\.0*)")


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """Two classes: the event where its probability is at least `threshold`.

    More classes: the one of least expected cost or, without costs, the most probable.
    """

    threshold: float = 0.5
    costs: Array | None = None  # (actual, predicted)
    target: str = ""  # what the threshold was chosen for: "recall>=0.9", "f1", ...
    reason: str = ""  # in words, where it is not the default

    def decide(self, chance: Array, event: int | None) -> Array:
        """Each row's class, from probabilities (K, n)."""
        if event is not None:
            return np.where(chance[event] >= self.threshold, event, 1 - event)
        return (
            chance.argmax(axis=0) if self.costs is None else (self.costs.T @ chance).argmin(axis=0)
        )
