"""One FitSpec in, one frozen Fit out. The only layer that picks a storage or a solver."""

from oddsmith.fitting.run import run
from oddsmith.fitting.spec import Fit, FitSpec, TooWideError
from oddsmith.fitting.storage import design_for, family_for, likelihood_for

__all__ = ["Fit", "FitSpec", "TooWideError", "design_for", "family_for", "likelihood_for", "run"]
