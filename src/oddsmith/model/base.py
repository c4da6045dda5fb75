"""What a Model holds."""

from typing import Any

import pandas as pd

from oddsmith.data.files import as_table
from oddsmith.data.partitioned import is_partitioned
from oddsmith.data.table import Table
from oddsmith.errors import NotValidError, OptionError, warn
from oddsmith.training.fitted import Fitted
from oddsmith.training.scoring import Scored, imputation_warning, imputed_counts, read_frame, score
from oddsmith.training.train import Trained, reattach

IN_PARTITIONS = (
    "need all the rows at once, and these are in partitions. Fit a sample that fits in memory, or "
    "evaluate the model on files that were held out."
)


class ModelBase:
    """A record and, until it is saved, the rows behind it."""

    def __init__(
        self, fitted: Fitted, trained: Trained | None = None, table: Table | None = None
    ) -> None:
        self._fitted, self._trained, self._table = fitted, trained, table
        self._validated: Any = None  # the default cross-validation, once it has been run

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_table": None, "_trained": self._here}

    @property
    def _here(self) -> Trained | None:
        """The fit's rows, if all of them are in memory."""
        return None if self._trained is None or self._trained.spread else self._trained

    def _rows(self, data: Any, purpose: str, *, summed: bool = False) -> Trained:
        """The rows of the fit: those in memory or, for a loaded model, those given again.

        `summed`: sums over the rows are enough, so they may be in partitions.
        """
        if is_partitioned(data) or (
            data is None and self._trained and self._trained.spread and not summed
        ):
            raise NotValidError(f"This is refused, as {purpose} would {IN_PARTITIONS}")
        if data is not None:
            return reattach(self._fitted, as_table(data))
        if self._trained is None:
            raise OptionError(
                f"A saved model holds no rows, and {purpose} needs them. Pass data=, the table "
                "that it was fitted to."
            )
        return self._trained

    def _score(self, data: Any) -> tuple[Scored, pd.Index]:
        table = as_table(data, scoring=True)
        scored = score(self._fitted, *read_frame(self._fitted, table))
        imputed = imputed_counts(self._fitted, scored.frame)
        for message in (scored.warning(), imputation_warning(self._fitted, imputed, table.n_rows)):
            if message:
                warn(message)
        return scored, table.index
