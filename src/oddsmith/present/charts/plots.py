"""`model.plot`. Each method draws on `ax`, or on a new figure, and returns the Axes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes

from oddsmith.analysis.inference.typical import variable_named
from oddsmith.analysis.inference.units import readable_units
from oddsmith.errors import OptionError
from oddsmith.present.charts import coefficients, groups, performance, surfaces
from oddsmith.present.evaluation import Evaluation
from oddsmith.present.words import without_words

if TYPE_CHECKING:
    from oddsmith.model import Model

HEIGHT = 4.2  # inches
TALL = 5.0  # with room for a long legend


def _drawn(ax: Axes | None, height: float, draw: Callable[..., Axes], *args: object) -> Axes:
    """A new figure is closed again if drawing fails, or a notebook would show it empty."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise OptionError(
                f"ax must be one matplotlib Axes, not {type(ax).__name__}. For example: "
                "figure, ax = plt.subplots()."
            )
        return draw(ax, *args)
    from matplotlib import pyplot

    figure, new = pyplot.subplots(figsize=(6, height), layout="constrained")
    try:
        return draw(new, *args)
    except Exception:
        pyplot.close(figure)
        raise


class Plots:
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._fitted = model._fitted

    def _numbers(self, given: list[str | None]) -> list[str]:
        """Axes that were not named are the model's first numeric variables."""
        given = [None if x is None else variable_named(self._fitted, x).name for x in given]
        spare = [name for name in surfaces.numeric_variables(self._fitted) if name not in given]
        if given.count(None) > len(spare):
            raise OptionError(f"This plot needs {len(given)} numeric variable(s) in the model.")
        return [name or spare.pop(0) for name in given]

    def curve(self, x: str | None = None, *, data: Any = None, ax: Axes | None = None) -> Axes:
        """The S-curve with its band, over the rows."""
        trained = self._model._rows(data, "this plot")
        return _drawn(
            ax, HEIGHT, partial(surfaces.curve, points=True), trained, self._numbers([x])[0]
        )

    def effect(
        self,
        x: str,
        *,
        by: str | None = None,
        at: Mapping[str, object] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The probability across one variable, with a line for each level of `by`."""
        return _drawn(ax, HEIGHT, surfaces.effect, self._fitted, x, by, at)

    def boundary(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        at: Mapping[str, object] | None = None,
        data: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The predicted class over two variables, under the rows if the model has them."""
        trained = self._model._here if data is None else self._model._rows(data, "this plot")
        x, y = self._numbers([x, y])
        return _drawn(ax, TALL, surfaces.boundary, self._fitted, trained, x, y, at)

    def forest(self, *, per: Mapping[str, float] | None = None, ax: Axes | None = None) -> Axes:
        """Odds ratios with their intervals or, for a model of text alone, the top words."""
        table = self._model.odds_ratios(per=readable_units(self._fitted, per))
        table = without_words(self._fitted, table)
        if table.empty and len(self._fitted.encoding.text_columns):
            return _drawn(ax, TALL, coefficients.words, self._fitted)
        height = 2 + 0.3 * min(len(table), coefficients.MOST_ROWS)
        return _drawn(ax, height, coefficients.forest, self._fitted, table)

    def group_effects(
        self, group: str | None = None, term: str | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """A mixed model's caterpillar plot. Up to 30 levels are named."""
        return _drawn(ax, TALL + 1, groups.caterpillar, self._fitted, group, term)

    def path(self, *, data: Any = None, ax: Axes | None = None) -> Axes:
        """The coefficients against alpha."""
        return _drawn(ax, TALL, coefficients.path, self._fitted, self._model.path(data))

    def cv_curve(self, *, ax: Axes | None = None) -> Axes:
        """The cross-validated log loss against alpha."""
        return _drawn(ax, HEIGHT, coefficients.cv_curve, self._model.cv_curve())

    def loss_history(self, *, ax: Axes | None = None) -> Axes:
        return _drawn(ax, HEIGHT, coefficients.loss_history, self._fitted)

    def _of(self, draw: Callable[[Axes, Evaluation], Axes], test: Any, ax: Axes | None) -> Axes:
        result = test if isinstance(test, Evaluation) else self._model.evaluate(test)
        return _drawn(ax, TALL, draw, result)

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
