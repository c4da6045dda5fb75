"""The way in for every fit."""

from oddsmith.fitting.penalised import fit_penalised
from oddsmith.fitting.spec import Fit, FitSpec
from oddsmith.fitting.storage import working_on
from oddsmith.fitting.unpenalised import fit_unpenalised


def run(spec: FitSpec) -> Fit:
    with working_on(spec.rows.design, spec.n_threads):
        return fit_penalised(spec) if spec.alpha > 0 else fit_unpenalised(spec)
