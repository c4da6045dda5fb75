"""The keywords of `fit`."""

from dataclasses import dataclass, replace

from oddsmith.errors import OptionError, check_choice, check_number
from oddsmith.fitting import descent_for


@dataclass(frozen=True, slots=True)
class Options:
    method: str = "auto"
    event: str | None = None
    reference: str | None = None
    weights: str | None = None
    offset: str | None = None
    trials: str | None = None
    cov: str | None = None
    cluster: str | None = None
    missing: str = "drop"
    multiclass: str = "softmax"
    alpha: float | str = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True
    folds: int = 5
    groups: str | None = None
    solver: str = "auto"
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "ml", "firth"))
        check_choice("multiclass", self.multiclass, ("softmax", "ovr"))
        for option in ("weights", "offset", "groups", "trials", "cluster"):
            if not isinstance(getattr(self, option), str | None):
                raise OptionError(f"{option} must be the name of a column of the data.")
        check_choice("missing", self.missing, ("drop", "impute"))
        if self.cov is not None:
            check_choice("cov", self.cov, ("HC0", "HC1", "cluster"))
            if self.alpha or self.solver != "auto":
                raise OptionError(
                    "cov is for standard errors, which only an exact unpenalised fit has."
                )
        if (self.cov == "cluster") != (self.cluster is not None):
            raise OptionError(
                "cov='cluster' and cluster, the column of cluster names, go together."
            )
        if self.tuned:
            check_choice("alpha", self.alpha, ("cv", "cv1se"))
        else:
            check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.l1_ratio and not self.alpha:
            raise OptionError("l1_ratio needs alpha, the penalty's strength. Try alpha='cv'.")
        check_number("folds", self.folds, 2, 1000, whole=True)
        check_choice("solver", self.solver, ("auto", "gd", "sgd"))
        descent = descent_for(self.solver, self.learning_rate, self.epochs, self.batch_size)
        if descent and (self.tuned or self.method == "firth"):
            raise OptionError(
                f"solver={self.solver!r} cannot go with Firth's method or alpha='cv'."
            )
        if not isinstance(self.standardize, bool):
            raise OptionError("standardize must be True or False.")
        if self.alpha and self.method != "auto":
            raise OptionError(f"method={self.method!r} is unpenalised, so it cannot go with alpha.")

    def by_default_solver(self) -> "Options":
        return replace(self, solver="auto", learning_rate=None, epochs=None, batch_size=None)

    @property
    def tuned(self) -> bool:
        return isinstance(self.alpha, str)

    @property
    def columns(self) -> list[str]:
        """Those named by options, which "." leaves out."""
        return [
            name
            for name in (self.weights, self.offset, self.groups, self.trials, self.cluster)
            if name is not None
        ]
