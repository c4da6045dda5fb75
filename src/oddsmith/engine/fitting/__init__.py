"""One FitSpec in, one frozen Fit out. The only layer that picks a storage or a solver."""

from oddsmith.engine.fitting.bounded import separated_where_exempt
from oddsmith.engine.fitting.penalised import alpha_grid, fit_path
from oddsmith.engine.fitting.run import run
from oddsmith.engine.fitting.spec import Fit, FitSpec, TooWideError, descent_for
from oddsmith.engine.fitting.storage import (
    design_for,
    design_for_matrix,
    family_for,
    likelihood_for,
    working_on,
)

__all__ = [
    "Fit",
    "FitSpec",
    "TooWideError",
    "alpha_grid",
    "descent_for",
    "design_for",
    "design_for_matrix",
    "family_for",
    "fit_path",
    "likelihood_for",
    "run",
    "separated_where_exempt",
    "working_on",
]
