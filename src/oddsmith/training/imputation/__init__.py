"""Multiple imputation that is compatible with the model (Bartlett, Seaman, White and Carpenter 2015).

Each incomplete variable x in turn is drawn, given the other predictors z and the outcome y, from

    p(x | z, y), which is proportional to p(x | z) p(y | x, z).

The first factor proposes values, and the second, the model's own likelihood, chooses among them. So
every curve and interaction of the formula holds in the imputed rows as it does in the others.
Where rows are in units, both factors have a random intercept for the unit.
"""

import math
from collections.abc import Iterator

import numpy as np

from oddsmith.data.values import Labels
from oddsmith.kinds import Kind
from oddsmith.terms.expressions import Frame
from oddsmith.training.dataset import Dataset
from oddsmith.training.imputation.chain import FEWEST_PROPOSALS, Chain
from oddsmith.training.imputation.completion import Completion
from oddsmith.training.imputation.skipped import refuse_skipped
from oddsmith.training.imputation.units import Units
from oddsmith.training.imputation.variables import restored

FORGOTTEN = 0.05  # the correlation that is allowed between one completion and the next
FEWEST_SWEEPS, MOST_SWEEPS = 3, 30  # between them
FEWEST_SWEEPS_WITH_UNITS = 8  # whose effects move more slowly
BURN_IN = 4  # times as many sweeps come before the first


def completions(
    dataset: Dataset, kind: Kind, count: int, seed: int, *, strict: bool
) -> Iterator[Frame]:
    """The dataset's frame with its gaps filled, `count` times, from one long chain.

    Unless `strict`, the rows are a fold or a resample of some that have been checked.
    """
    rng = np.random.default_rng(seed)
    units = Units.of(dataset.groups if dataset.clusters is None else dataset.clusters)
    with np.errstate(all="ignore"):
        completion = Completion(dataset, units)
        if strict:
            _check_asked(dataset, completion)
        completion.start(rng)
        chain = Chain(dataset, kind, completion, rng)
    sweeps = _sweeps(completion) if chain.steps else 0
    names = [name for name in dataset.frame.columns if name in completion.changing]
    for number in range(count):
        with np.errstate(all="ignore"):
            for _ in range(sweeps if number else BURN_IN * sweeps):
                chain.sweep()
        filled = {name: completion.columns[name] for name in names}
        yield dataset.frame.with_columns(restored(completion.codings, filled))


def _check_asked(dataset: Dataset, completion: Completion) -> None:
    gaps = {v.name: np.isnan(completion.observed[v.name]) for v in completion.incomplete}
    outcome = Labels(dataset.y.astype(np.intp), dataset.outcome.classes)
    columns = {**dataset.frame.columns, **dataset.auxiliary, dataset.outcome.name: outcome}
    refuse_skipped(gaps, columns, completion.units)


def _sweeps(completion: Completion) -> int:
    """How many sweeps part two completions.

    A sweep keeps about the missing share of the chain's state (Schafer 1997), and more where a gap
    keeps its value.
    """
    missing = max(len(variable.gaps) / len(variable.places) for variable in completion.incomplete)
    kept = missing + (1 - missing) / (FEWEST_PROPOSALS + 1)
    fewest = FEWEST_SWEEPS if completion.units is None else FEWEST_SWEEPS_WITH_UNITS
    return int(np.clip(math.ceil(math.log(FORGOTTEN) / math.log(kept)), fewest, MOST_SWEEPS))
