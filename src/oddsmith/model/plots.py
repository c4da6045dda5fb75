"""`model.plot`. Each method draws on `ax`, or on a new figure, and returns the Axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes

from oddsmith.charts import coefficients, performance, surfaces
from oddsmith.errors import OptionError
from oddsmith.evaluation.result import Evaluation

if TYPE_CHECKING:
    from oddsmith.model.model import Model


def _axes(ax: Axes | None, height: float = 4.2) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, height), layout="constrained")[1]


class Plots:
    def __init__(self, model: "Model") -> None:
        self._model, self._record = model, model._record

    def _numbers(self, given: list[str | None]) -> list[str]:
        """Axes that were not named are the model's first numeric variables."""
        spare = [name for name in surfaces.numeric_variables(self._record) if name not in given]
        if given.count(None) > len(spare):
            raise OptionError(f"This plot needs {len(given)} numeric variable(s) in the model.")
        return [name or spare.pop(0) for name in given]

    def curve(self, x: str | None = None, *, data: Any = None, ax: Axes | None = None) -> Axes:
        """The S-curve with its band, over the rows."""
        trained = self._model._rows(data, "this plot")
        return surfaces.curve(_axes(ax), trained, self._numbers([x])[0], points=True)

    def effect(
        self,
        x: str,
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The probability across one variable, with a line for each level of `by`."""
        return surfaces.effect(_axes(ax), self._record, x, by, at)

    def boundary(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        data: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The predicted class over two variables, under the rows if the model has them."""
        trained = self._model._here if data is None else self._model._rows(data, "this plot")
        x, y = self._numbers([x, y])
        return surfaces.boundary(_axes(ax, 5), self._record, trained, x, y, at)

    def forest(self, *, per: Mapping[str, float] | None = None, ax: Axes | None = None) -> Axes:
        """Odds ratios with their intervals."""
        table = self._model.odds_ratios(per=per)
        height = 2 + 0.3 * min(len(table), coefficients.MOST_ROWS)
        return coefficients.forest(_axes(ax, height), self._record, table)

    def path(self, *, data: Any = None, ax: Axes | None = None) -> Axes:
        """The coefficients against alpha."""
        table = self._model.path(data)
        return coefficients.path(_axes(ax, 5), self._record, table)

    def cv_curve(self, *, ax: Axes | None = None) -> Axes:
        """The cross-validated log loss against alpha."""
        table = self._model.cv_curve()
        return coefficients.cv_curve(_axes(ax), table)

    def loss_history(self, *, ax: Axes | None = None) -> Axes:
        return coefficients.loss_history(_axes(ax), self._record)

    def _of(self, draw: Any, test: Any, ax: Axes | None) -> Axes:
        result = test if isinstance(test, Evaluation) else self._model.evaluate(test)
        return draw(_axes(ax, 4.8), result)

    def confusion(self, test: Any = None, *, ax: Axes | None = None) -> Axes:
        """`test` is an Evaluation, or test data. By default the model is cross-validated."""
        return self._of(performance.confusion, test, ax)

    def roc(self, test: Any = None, *, ax: Axes | None = None) -> Axes:
        return self._of(performance.roc, test, ax)

    def precision_recall(self, test: Any = None, *, ax: Axes | None = None) -> Axes:
        return self._of(performance.precision_recall, test, ax)

    def calibration(self, test: Any = None, *, ax: Axes | None = None) -> Axes:
        return self._of(performance.calibration, test, ax)

    def thresholds(self, test: Any = None, *, ax: Axes | None = None) -> Axes:
        """Recall, precision, specificity, F1 and any cost, against the threshold."""
        return self._of(performance.thresholds, test, ax)
