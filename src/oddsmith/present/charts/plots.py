"""`model.plot`. Each method draws on `ax`, or on a new figure, and returns the Axes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes

from oddsmith.analysis.inference.curves import with_curves
from oddsmith.analysis.inference.terms import curve_columns
from oddsmith.analysis.inference.typical import variable_named
from oddsmith.analysis.inference.units import readable_units
from oddsmith.errors import OptionError
from oddsmith.language import in_its_language
from oddsmith.present.charts import coefficients, groups, performance, surfaces
from oddsmith.present.charts.captions import About, add_caption, check_shared
from oddsmith.present.evaluation import Evaluation
from oddsmith.present.text import LEVEL
from oddsmith.present.words import without_words

if TYPE_CHECKING:
    from oddsmith.model import Model

HEIGHT = 4.2  # inches
WIDE = 7.5  # with room for numbers at the side
TALL = 5.0  # with room for a long legend
CAPTION = 0.3  # more, for the small print


@in_its_language
class Plots:
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._fitted = model._fitted

    def __reduce__(self) -> tuple[type["Plots"], tuple["Model"]]:
        """A pickle holds no more than the model's own would."""
        return Plots, (self._model,)

    @property
    def lang(self) -> str:
        return self._model.lang

    def _in(self, lang: str | None) -> "Plots":
        return Plots(self._model._in(lang))

    def _drawn(
        self,
        ax: Axes | None,
        height: float,
        draw: Callable[..., Axes],
        *args: object,
        width: float = 6,
        about: About | None = None,
    ) -> Axes:
        """Draw with a caption. A new figure is closed if that fails, or a notebook would show it."""
        about = about or About.of_fit(self._fitted)
        if ax is not None:
            if not isinstance(ax, Axes):
                raise OptionError(
                    f"ax must be one matplotlib Axes, not {type(ax).__name__}. For example: "
                    "figure, ax = plt.subplots()."
                )
            check_shared(ax, about)
            return add_caption(draw(ax, *args), about)
        from matplotlib import pyplot

        figure, new = pyplot.subplots(figsize=(width, height + CAPTION), layout="constrained")
        try:
            return add_caption(draw(new, *args), about)
        except Exception:
            pyplot.close(figure)
            raise

    def _numbers(self, given: list[str | None]) -> list[str]:
        """Axes that were not named are the model's first numeric variables."""
        given = [None if x is None else variable_named(self._fitted, x).name for x in given]
        spare = [name for name in surfaces.numeric_variables(self._fitted) if name not in given]
        if given.count(None) > len(spare):
            raise OptionError(f"This plot needs {len(given)} numeric variable(s) in the model.")
        return [name or spare.pop(0) for name in given]

    def curve(
        self,
        x: str | None = None,
        *,
        line: bool = False,
        data: Any = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """The S-curve with its band, over the rows. `line` adds the straight line of least squares."""
        trained = self._model._rows(data, "this plot")
        return self._drawn(
            ax,
            HEIGHT,
            partial(surfaces.curve, points=True, line=line),
            trained,
            self._numbers([x])[0],
        )

    def effect(
        self,
        x: str,
        *,
        by: str | None = None,
        at: Mapping[str, object] | None = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """The probability across one variable, with a line for each level of `by`."""
        return self._drawn(ax, HEIGHT, surfaces.effect, self._fitted, x, by, at)

    def boundary(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        at: Mapping[str, object] | None = None,
        data: Any = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """The predicted class over two variables, under the rows if the model has them."""
        trained = self._model._here if data is None else self._model._rows(data, "this plot")
        x, y = self._numbers([x, y])
        return self._drawn(ax, TALL, surfaces.boundary, self._fitted, trained, x, y, at)

    def forest(
        self,
        *,
        per: Mapping[str, float] | None = None,
        data: Any = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """Odds ratios with their intervals or, for a model of text alone, the top words.

        A curve is compared at its quartiles, as in the table. For those, a saved model needs `data`.
        """
        trained = self._model._here
        if data is not None and curve_columns(self._fitted.encoding).any():
            trained = self._model._rows(data, "this plot")
        table = self._model.odds_ratios(per=readable_units(self._fitted, per))
        table = with_curves(trained, without_words(self._fitted, table), LEVEL)
        if table.empty and len(self._fitted.encoding.text_columns):
            return self._drawn(ax, TALL, coefficients.words, self._fitted)
        height = 1.6 + 0.35 * min(len(table), coefficients.MOST_ROWS + 10)
        about = About.of_fit(self._fitted, *coefficients.left_out(self._fitted, table))
        return self._drawn(
            ax, height, coefficients.forest, self._fitted, table, width=WIDE, about=about
        )

    def odds_ratio(
        self,
        x: str,
        *,
        versus: object = None,
        by: str | None = None,
        at: Mapping[str, object] | None = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """The odds ratio along a curve, against `versus`: by default the median or the baseline."""
        draw = partial(surfaces.effect, as_ratios=True, versus=versus)
        return self._drawn(ax, HEIGHT, draw, self._fitted, x, by, at)

    def subgroups(
        self,
        x: str,
        by: str | Sequence[str],
        *,
        per: float | None = None,
        data: Any = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """The forest plot of Model.subgroups."""
        table = self._model.subgroups(x, by, per=per, data=data).to_frame()
        height = 1.2 + 0.3 * (len(table) + table["subgroup"].nunique())
        return self._drawn(ax, height, coefficients.subgroups, self._fitted, x, table, width=WIDE)

    def group_effects(
        self,
        group: str | None = None,
        term: str | None = None,
        *,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """A mixed model's caterpillar plot. Up to 30 levels are named."""
        return self._drawn(ax, TALL + 1, groups.caterpillar, self._fitted, group, term)

    def path(self, *, data: Any = None, ax: Axes | None = None, lang: str | None = None) -> Axes:
        """The coefficients against alpha."""
        return self._drawn(ax, TALL, coefficients.path, self._fitted, self._model.path(data))

    def cv_curve(self, *, ax: Axes | None = None, lang: str | None = None) -> Axes:
        """The cross-validated log loss against alpha."""
        return self._drawn(ax, HEIGHT, coefficients.cv_curve, self._model.cv_curve())

    def loss_history(self, *, ax: Axes | None = None, lang: str | None = None) -> Axes:
        return self._drawn(ax, HEIGHT, coefficients.loss_history, self._fitted)

    def _of(self, draw: Callable[[Axes, Evaluation], Axes], test: Any, ax: Axes | None) -> Axes:
        result = test if isinstance(test, Evaluation) else self._model.evaluate(test)
        return self._drawn(ax, TALL, draw, result, about=About.of_evaluation(result))

    def confusion(
        self, test: Any = None, *, ax: Axes | None = None, lang: str | None = None
    ) -> Axes:
        """`test` is an Evaluation, or test data. By default the model is cross-validated."""
        return self._of(performance.confusion, test, ax)

    def roc(
        self,
        test: Any = None,
        *,
        label: str | None = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """Several models can share one Axes, each under its `label`."""
        return self._of(partial(performance.roc, label=label), test, ax)

    def decision_curve(
        self,
        test: Any = None,
        *,
        label: str | None = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        """Net benefit against the threshold, beside treating all and treating none."""
        return self._of(partial(performance.decision_curve, label=label), test, ax)

    def precision_recall(
        self,
        test: Any = None,
        *,
        label: str | None = None,
        ax: Axes | None = None,
        lang: str | None = None,
    ) -> Axes:
        return self._of(partial(performance.precision_recall, label=label), test, ax)

    def calibration(
        self, test: Any = None, *, ax: Axes | None = None, lang: str | None = None
    ) -> Axes:
        return self._of(performance.calibration, test, ax)

    def thresholds(
        self, test: Any = None, *, ax: Axes | None = None, lang: str | None = None
    ) -> Axes:
        """Recall, precision, specificity, F1 and any cost, against the threshold."""
        return self._of(performance.thresholds, test, ax)
