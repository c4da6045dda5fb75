"""The kinds of model. Only this registry imports one; everything else knows `Kind` alone."""

from oddsmith.kinds.base import Feature, Keywords, Kind, LogOdds, Scores
from oddsmith.kinds.multinomial import Multinomial

__all__ = ["KINDS", "Feature", "Kind", "LogOdds", "Scores", "kind_for"]

# By their tags in the model file. A fit is of the first that its keywords ask for.
KINDS: dict[str, type[Kind]] = {"multinomial": Multinomial}


def kind_for(keywords: Keywords) -> type[Kind]:
    return next(kind for kind in KINDS.values() if kind.is_asked_for(keywords))
