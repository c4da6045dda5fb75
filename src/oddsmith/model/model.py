"""A fitted model. Its methods only hand work to the layers below."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd

from oddsmith.analysis.inference.explain import explain
from oddsmith.data.partitioned import is_partitioned
from oddsmith.errors import check_flag, needing
from oddsmith.export import model_file
from oddsmith.model.inferring import Inferring
from oddsmith.model.judging import Judging
from oddsmith.present.full import compute as compute_full
from oddsmith.present.summary import Summary
from oddsmith.runtime.files import PathLike, write_bytes
from oddsmith.training import paths
from oddsmith.training.scoring import Scored, decide

Method = TypeVar("Method", bound=Callable[..., Any])

if TYPE_CHECKING:
    from oddsmith.present.charts.plots import Plots


def _or_lazily(method: Method) -> Method:
    """Given a Dask DataFrame, the method gives a Dask collection."""

    @wraps(method)
    def wrapper(self: "Model", data: Any) -> Any:
        if not is_partitioned(data):
            return method(self, data)
        with needing("dask"):
            from oddsmith.training.partitioned.scoring import lazily

        return lazily(getattr(Model(self._fitted), method.__name__), data)

    return cast(Method, wrapper)


class Model(Inferring, Judging):
    """Made by `oddsmith.fit` or `oddsmith.load`."""

    @property
    def formula(self) -> str:
        return self._fitted.formula

    @property
    def classes(self) -> list[Any]:
        """The sorted classes, in the type that the data had."""
        return self._fitted.outcome.values

    @property
    def event(self) -> Any:
        """The class whose odds are modelled; None for more than two classes."""
        event = self._fitted.outcome.event
        return None if event is None else self.classes[event]

    @property
    def method(self) -> str:
        return self._fitted.method

    @property
    def converged(self) -> bool:
        return self._fitted.converged

    @property
    def aliased(self) -> list[str]:
        """The columns that were left out as redundant."""
        return [self._fitted.encoding.names[j] for j in self._fitted.aliased]

    @property
    def notes(self) -> list[str]:
        return list(self._fitted.notes)

    @property
    def alpha(self) -> float:
        """The strength of the penalty, as given or chosen; 0 for none."""
        return self._fitted.alpha

    @property
    def loss_history(self) -> list[float]:
        """The objective per row: at the solver's start, then after each iteration or epoch."""
        return list(self._fitted.history)

    def cv_curve(self) -> pd.DataFrame:
        """The cross-validated log loss at each alpha, with the two choices marked."""
        return paths.curve_table(self._fitted)

    def path(self, data: Any = None) -> pd.DataFrame:
        """The coefficients down the automatic grid: a row for each alpha."""
        return paths.path_table(self._rows(data, "the path"))

    def summary(self, full: bool = False, *, data: Any = None) -> Summary:
        """`full` adds profile limits, term tests, marginal effects and in-sample metrics."""
        check_flag("full", full)
        if not full and data is None:
            return Summary(self._fitted, self._here)
        trained = self._rows(data, "the full summary", summed=True)
        return Summary(
            self._fitted,
            None if trained.spread else trained,
            compute_full(trained) if full else None,
        )

    @_or_lazily
    def predict_proba(self, data: Any) -> pd.DataFrame:
        """A row for each input row and a column for each class. NaN where a row cannot be scored."""
        scored, index = self._score(data)
        return pd.DataFrame(self._fitted.family.probabilities(scored.scores).T, index, self.classes)

    @_or_lazily
    def predict(self, data: Any) -> pd.Series:
        """The class of each row. Missing where a row cannot be scored."""
        scored, index = self._score(data)
        return self._predicted(scored, index)

    def _predicted(self, scored: Scored, index: pd.Index) -> pd.Series:
        chosen = decide(self._fitted, self._fitted.family.probabilities(scored.scores))
        result = pd.Series(pd.Index(self.classes).take(chosen), index, name="predicted")
        return result.convert_dtypes().mask(scored.failed) if scored.failed.any() else result

    @_or_lazily
    def decision_function(self, data: Any) -> pd.Series | pd.DataFrame:
        """The log-odds of the event or, for more classes, each class's score."""
        scored, index = self._score(data)
        if self._fitted.outcome.event is not None:
            return pd.Series(scored.scores[0], index, name="log_odds")
        scores = np.where(scored.failed, np.nan, self._fitted.family.class_scores(scored.scores))
        return pd.DataFrame(scores.T, index, self.classes)

    @_or_lazily
    def score_rows(self, data: Any) -> pd.DataFrame:
        """p_<class>, predicted and note for each row. The note says why a row was not scored."""
        scored, index = self._score(data)
        names = [f"p_{name}" for name in self._fitted.outcome.classes]
        result = pd.DataFrame(self._fitted.family.probabilities(scored.scores).T, index, names)
        return result.assign(predicted=self._predicted(scored, index).array, note=scored.notes)

    def explain(self, data: Any) -> pd.DataFrame:
        """Each term's share of each row's log-odds, from the average row's. They add up to it."""
        scored, index = self._score(data)
        return explain(self._fitted, scored, index)

    @property
    def plot(self) -> "Plots":
        from oddsmith.present.charts.plots import Plots

        return Plots(self)

    def to_sql(
        self,
        dialect: str = "duckdb",
        table: str | Sequence[str] = "data",
        *,
        keep: str | Sequence[str] = (),
    ) -> str:
        """One SELECT over `table` that gives the columns `keep`, then p_<class> and predicted."""
        with needing("export"):
            from oddsmith.export.sql import to_sql

        return to_sql(self._fitted, dialect, table, [keep] if isinstance(keep, str) else keep)

    def to_onnx(self, path: PathLike | None = None) -> Any:
        """An onnx.ModelProto, which is also saved if `path` is given."""
        with needing("export"):
            from oddsmith.export.onnx_model import to_onnx

        proto = to_onnx(self._fitted)
        if path is not None:
            write_bytes(path, proto.SerializeToString())
        return proto

    def save(self, path: PathLike) -> None:
        """Write JSON, atomically. The file holds no rows."""
        model_file.write(self._fitted, path)

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
