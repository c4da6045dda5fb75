"""The keywords of `fit`, checked once, and what they choose: a kind, a variance and column roles."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from oddsmith.data.values import label_of
from oddsmith.engine.constraints import Limits, by_key, read_limits, read_weight
from oddsmith.engine.fitting import descent_for
from oddsmith.errors import OptionError, check_choice, check_column_name, check_number
from oddsmith.kinds import Feature, Kind, kind_for
from oddsmith.language import LANGUAGES
from oddsmith.training.roles import ROLES
from oddsmith.training.variance import Variance, variance_for
from oddsmith.training.weights import WEIGHT_TYPES

MOST_IMPUTATIONS = 1000


@dataclass(frozen=True, slots=True)
class Spec:
    method: Literal["auto", "ml", "firth"] = "auto"
    event: str | None = None
    reference: str | None = None
    weights: str | None = None
    weight_type: str | None = None  # once the data have been read, None only without weights
    offset: str | None = None
    trials: str | None = None
    overdispersion: bool | None = None  # True, also once a fit has found it
    cov: str | None = None
    cluster: str | None = None
    strata: str | None = None
    subset: str | None = None
    missing: str = "drop"
    imputations: int | None = None
    seed: int | None = None
    auxiliary: tuple[str, ...] | None = None
    multiclass: str = "softmax"
    order: tuple[str, ...] | None = None
    matched: str | None = None
    mixed: bool = False  # no keyword: whether the formula has random effects
    approximation: Literal["laplace", "quadrature"] | None = None
    alpha: float | str = 0.0
    l1_ratio: float = 0.0
    standardize: bool | None = None
    bounds: Mapping[str, Limits] | None = None
    penalty_weights: Mapping[str, float] | None = None
    folds: int = 5
    groups: str | None = None
    solver: str = "auto"
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    device: Any = None  # of this fit only: the Fitted has none
    labels: Mapping[str, str] | None = None
    lang: str = "en"

    def __post_init__(self) -> None:
        for field in fields(self):  # NumPy's scalars become Python's, which JSON can hold
            if isinstance(value := getattr(self, field.name), np.generic):
                object.__setattr__(self, field.name, value.item())
            if isinstance(value, str):
                check_unicode(field.name, value)
        check_choice("method", self.method, ("auto", "ml", "firth"))
        check_choice("multiclass", self.multiclass, ("softmax", "ovr", "ordinal"))
        check_choice("solver", self.solver, ("auto", "gd", "sgd"))
        check_choice("missing", self.missing, ("drop", "impute", "multiple"))
        check_choice("lang", self.lang, LANGUAGES)
        if self.labels is not None:
            object.__setattr__(self, "labels", _checked_labels(self.labels))
        for option in ("weights", "trials", *ROLES):
            check_column_name(option, getattr(self, option))
        if self.tuned:
            check_choice("alpha", self.alpha, ("cv", "cv1se"))
        else:
            check_number("alpha", self.alpha, 0)
        if self.weight_type is not None:
            check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
            if self.weights is None and self.strata is None:
                raise OptionError("weight_type needs weights, the name of their column.")
        if self.approximation is not None:
            check_choice("approximation", self.approximation, ("laplace", "quadrature"))
            if not self.mixed:
                raise OptionError("approximation is only for random effects: + (1 | group).")
        self._check_design()
        self._check_imputation()
        self._check_constraints()
        if self.cov is not None:
            check_choice("cov", self.cov, ("HC0", "HC1", "cluster"))
        if (self.cov or self.cluster) and (self.alpha or self.solver != "auto"):
            option = "cov" if self.cov else "cluster"
            way_out = "" if self.cov else " To keep clusters whole in folds, name them in groups."
            raise OptionError(
                f"{option} is for standard errors, which only an exact unpenalised fit has.{way_out}"
            )
        if self.cov is not None and (self.cov == "cluster") != (self.cluster is not None):
            raise OptionError(
                "cov='cluster' and cluster, the column of cluster names, go together."
            )
        self._check_overdispersion()
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.l1_ratio and not self.alpha:
            raise OptionError("l1_ratio needs alpha, the penalty's strength. Try alpha='cv'.")
        check_number("folds", self.folds, 2, 1000, whole=True)
        descent = descent_for(self.solver, self.learning_rate, self.epochs, self.batch_size)
        if descent and (self.tuned or self.method == "firth"):
            raise OptionError(
                f"solver={self.solver!r} cannot go with Firth's method or alpha='cv'."
            )
        if not isinstance(self.standardize, bool | None):
            raise OptionError("standardize must be True or False.")
        if self.alpha and self.method != "auto":
            raise OptionError(f"method={self.method!r} is unpenalised, so it cannot go with alpha.")
        if self.order is not None:
            object.__setattr__(self, "order", _listed_classes(self.order))
            if self.multiclass != "ordinal":
                raise OptionError("order is for an ordinal model. Add multiclass='ordinal'.")
        asked: dict[Feature, object] = {
            "Firth's method": self.method == "firth",
            "gradient descent": descent,
            "trials": self.trials,
            "strata": self.strata,
            "matched sets": self.matched,
            "sampling weights": self.sampling,
            "robust errors": self.cov or self.cluster,
            "tuned penalty": self.tuned,
            "lasso": self.l1_ratio,
            "constraints": self.bounds or self.penalty_weights,
            "multiple imputation": self.multiple,
            "multiclass": self.multiclass != "softmax",
            "class pairs": self.kind.ordered and (self.event or self.reference),
        }
        for feature, reason in self.kind.refusals.items():
            if asked.get(feature):
                raise OptionError(reason)

    def _check_design(self) -> None:
        if not isinstance(self.subset, str | None):
            raise OptionError(
                f'subset is a condition in text, such as "age >= 40", not {type(self.subset).__name__}.'
            )
        if self.strata is None:
            return
        if self.weight_type == "frequency" or self.cov in ("HC0", "HC1"):
            other = f"cov={self.cov!r}" if self.cov in ("HC0", "HC1") else "frequency weights"
            raise OptionError(f"strata describe a survey's sample, so they cannot go with {other}.")
        object.__setattr__(self, "weight_type", "sampling")

    def _check_overdispersion(self) -> None:
        if not isinstance(self.overdispersion, bool | None):
            raise OptionError("overdispersion must be True or False.")
        if self.overdispersion is not None and self.trials is None:
            raise OptionError("overdispersion is for counts of events, so it needs trials.")
        if self.overdispersion and (self.cov or self.cluster or self.sampling or self.mixed):
            raise OptionError(
                "overdispersion cannot go with cov, cluster, sampling weights or random effects, "
                "each of which sets the variance itself."
            )

    def _check_constraints(self) -> None:
        for option, read, example in (
            ("bounds", read_limits, "{'income': [None, 0]}"),
            ("penalty_weights", read_weight, "{'age': 0}"),
        ):
            if (given := getattr(self, option)) is not None:
                pairs = by_key(option, given, example).items()
                object.__setattr__(self, option, {str(k): read(k, v) for k, v in pairs} or None)
        if self.bounds and (self.method == "firth" or self.solver != "auto" or self.multiple):
            raise OptionError(
                "bounds cannot go with Firth's method, gradient descent or missing='multiple'."
            )
        if self.penalty_weights and not self.alpha:
            raise OptionError(
                "penalty_weights needs alpha, the penalty's strength. Try alpha='cv'."
            )

    def _check_imputation(self) -> None:
        for option, least, most in (("imputations", 2, MOST_IMPUTATIONS), ("seed", 0, 2**53)):
            if (value := getattr(self, option)) is not None:
                check_number(option, value, least, most, whole=True)
                if not self.multiple:
                    raise OptionError(f"{option} is only for missing='multiple'.")
        if self.auxiliary is not None:
            object.__setattr__(self, "auxiliary", _listed_columns(self.auxiliary) or None)
            if self.auxiliary and not self.multiple:
                raise OptionError("auxiliary is only for missing='multiple'.")
        if self.multiple and (self.alpha or self.solver != "auto"):
            raise OptionError(
                "missing='multiple' is for standard errors, which only an exact unpenalised fit "
                "has. To predict, use missing='impute'."
            )

    @property
    def kind(self) -> type[Kind]:
        return kind_for(self)

    @property
    def variance(self) -> Variance:
        return variance_for(self)

    @property
    def roles(self) -> dict[str, str]:
        """The column of each role that has one."""
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}

    @property
    def impute(self) -> bool:
        """Whether incomplete rows are kept, and new ones scored."""
        return self.missing != "drop"

    @property
    def multiple(self) -> bool:
        return self.missing == "multiple"

    def for_complete_rows(self) -> "Spec":
        if not self.multiple:
            return self
        return replace(self, missing="drop", imputations=None, seed=None, auxiliary=None)

    def falling_back(self) -> "Spec":
        """For a fit to fewer rows or terms, which may be separated where the whole is not.

        It is overdispersed only if the whole is: a term that is left out is no overdispersion.
        """
        spec = replace(self, overdispersion=bool(self.overdispersion)) if self.trials else self
        return replace(spec, method="auto") if self.method == "ml" else spec

    def by_default_solver(self) -> "Spec":
        return replace(self, solver="auto", learning_rate=None, epochs=None, batch_size=None)

    @property
    def sampling(self) -> bool:
        return self.weight_type == "sampling"

    @property
    def clustered(self) -> bool:
        """Whether the variance rests on clusters, a survey's units or whole rows of trials."""
        return bool(self.cluster or self.sampling or self.overdispersion)

    @property
    def tuned(self) -> bool:
        return isinstance(self.alpha, str)

    @property
    def columns(self) -> list[str]:
        """Those named by options, which "." leaves out."""
        named = self.weights, self.trials, *self.roles.values(), *(self.auxiliary or ())
        return [name for name in named if name]


def check_unicode(what: str, text: str) -> None:
    """Refuse the stray bytes that Python keeps when it decodes text in the wrong encoding."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise OptionError(
            f"{what} is not valid Unicode: {text!r}. It was decoded with the wrong encoding, so "
            "give it again in UTF-8."
        ) from error


def _listed_classes(order: Any) -> tuple[str, ...]:
    if not pd.api.types.is_list_like(order, allow_sets=False) or isinstance(order, dict):
        raise OptionError(
            f"order must be a list of the classes from lowest to highest, not {type(order).__name__}."
        )
    return tuple(map(label_of, order))


def _listed_columns(auxiliary: Any) -> tuple[str, ...]:
    is_list = pd.api.types.is_list_like(auxiliary, allow_sets=False)
    names = tuple(auxiliary) if is_list else (auxiliary,)
    if not all(isinstance(name, str) for name in names):
        raise OptionError("auxiliary takes a list of columns' names, such as ['income', 'region'].")
    return tuple(map(str, names))


def _checked_labels(labels: Any) -> dict[str, str]:
    pairs: list[Any] = (
        list(labels.items()) if isinstance(labels, Mapping | pd.Series) else [(None, None)]
    )
    if not all(isinstance(text, str) and text.strip() for pair in pairs for text in pair):
        raise OptionError("labels takes a text for each column's name, such as {'lwt': 'Weight'}.")
    for _, text in pairs:
        check_unicode("A label", text)
    return dict(pairs)
