"""The keywords of `fit`."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from oddsmith.errors import OptionError, check_choice


@dataclass(frozen=True, slots=True)
class Options:
    method: str = "auto"
    event: str | None = None
    reference: str | None = None
    weights: str | None = None
    offset: str | None = None
    multiclass: str = "softmax"
    alpha: float | str = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "ml", "firth"))
        check_choice("multiclass", self.multiclass, ("softmax", "ovr"))
        for option in ("weights", "offset"):
            if not isinstance(getattr(self, option), str | None):
                raise OptionError(f"{option} must be the name of a column of the data.")
        check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0, 0)
        if not isinstance(self.standardize, bool):
            raise OptionError("standardize must be True or False.")
        if self.alpha and self.method != "auto":
            raise OptionError(f"method={self.method!r} is unpenalised, so it cannot go with alpha.")

    @property
    def columns(self) -> list[str]:
        """Those named by options, which "." leaves out."""
        return [name for name in (self.weights, self.offset) if name is not None]


def check_number(option: str, value: Any, least: float, most: float = math.inf) -> None:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not real or not least <= value <= most or not math.isfinite(value):
        span = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise OptionError(f"{option} must be a number {span}, not {value!r}.")
