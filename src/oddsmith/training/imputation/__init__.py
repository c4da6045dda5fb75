"""Multiple imputation by chained equations (van Buuren 2018).

Each incomplete variable in turn is drawn from a model of it given all the others and the outcome.
"""

from collections.abc import Iterator

import numpy as np

from oddsmith.data.values import Values
from oddsmith.runtime import progress
from oddsmith.terms.expressions import Frame
from oddsmith.training.dataset import Dataset
from oddsmith.training.imputation.categories import ByLogits
from oddsmith.training.imputation.matching import ByMatching
from oddsmith.training.imputation.working import Working

FIRST_SWEEPS = 20  # over the incomplete variables, before the first completion is taken
SWEEPS = 5  # and between one and the next


def completions(dataset: Dataset, count: int, seed: int) -> Iterator[Frame]:
    """The dataset's frame with its gaps filled, `count` times, from one long chain."""
    rng = np.random.default_rng(seed)
    working = Working(dataset, rng)
    models = [
        ByMatching(working, own) if own.n_levels is None else ByLogits(working, own, count)
        for own in working.incomplete
    ]
    for number in range(count):
        sweeps = SWEEPS if number else FIRST_SWEEPS
        with np.errstate(all="ignore"):
            for _ in range(sweeps if len(models) > 1 else 1):
                for variable, model in zip(working.incomplete, models, strict=True):
                    progress.tick()
                    working.fill(variable, model.donors(rng))
        filled: dict[str, Values] = {
            own.name: dataset.frame.columns[own.name][own.sources] for own in working.incomplete
        }
        yield dataset.frame.with_columns(filled)
