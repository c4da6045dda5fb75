"""The kinds of model. Only this registry imports one; everything else knows `Kind` alone."""

from oddsmith.kinds.base import DeclaredOrder, Feature, Keywords, Kind, LogOdds, Scores
from oddsmith.kinds.matched import Matched
from oddsmith.kinds.mixed import Mixed
from oddsmith.kinds.multinomial import Multinomial
from oddsmith.kinds.ordinal import Ordinal

__all__ = ["KINDS", "DeclaredOrder", "Feature", "Kind", "LogOdds", "Scores", "kind_for"]

# By their tags in the model file. A fit is of the first that its keywords ask for.
KINDS: dict[str, type[Kind]] = {
    "mixed": Mixed,
    "matched": Matched,
    "ordinal": Ordinal,
    "multinomial": Multinomial,
}


def kind_for(keywords: Keywords) -> type[Kind]:
    return next(kind for kind in KINDS.values() if kind.is_asked_for(keywords))
