"""The formula interface: fit, load and Model."""

from oddsmith.evaluation.result import Evaluation
from oddsmith.model.api import fit, load
from oddsmith.model.model import Model
from oddsmith.model.summary import Summary
from oddsmith.reading.files import read

__all__ = ["Evaluation", "Model", "Summary", "fit", "load", "read"]
