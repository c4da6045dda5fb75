"""All that a model knows, and all that its file holds. There are no rows here."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import block_diag

from oddsmith.engine.families import Logits
from oddsmith.engine.selection.tuning import Curve
from oddsmith.runtime.arrays import Array
from oddsmith.terms.encoding import Encoding
from oddsmith.terms.outcome import Outcome
from oddsmith.terms.variables import Variable
from oddsmith.training.dropped import Dropped
from oddsmith.training.recipe import Recipe
from oddsmith.training.rule import Rule
from oddsmith.training.spec import Spec


@dataclass(frozen=True, slots=True, eq=False)
class Fitted:
    formula: str
    spec: Spec
    outcome: Outcome
    variables: tuple[Variable, ...]
    encoding: Encoding
    family: Logits
    coefficients: Array  # (k, p); zero at aliased columns
    covariance_root: Array | None  # as Fit.root
    method: str
    alpha: float
    converged: bool
    aliased: tuple[int, ...]
    separated: bool
    infinite: tuple[int, ...]  # columns with no finite maximum-likelihood estimate
    n_rows: int
    class_totals: Array  # (K,) weights
    class_counts: Array  # (K,) observations: the same, or real rows under sampling weights
    dropped: Dropped
    log_likelihood: float
    null_log_likelihood: float
    training_log_score: float  # the log-likelihood of predict_proba, by which rows are recognised
    history: tuple[float, ...]
    curve: Curve | None  # where alpha was chosen by cross-validation
    n_clusters: int
    column_means: Array  # (p,)
    mean_offset: float
    notes: tuple[str, ...]
    rule: Rule = field(default_factory=Rule)
    profile: Array | None = None  # (3, kept): Firth's 95% profile limits, and p-values
    # (p,) v, where |v'x| > 1 for a row x that the fit cannot speak for; see estimable.py.
    empty_cells: Array | None = None  # in an interaction: such a row is not scored
    redundancies: Array | None = None  # in any other term: it is scored, with a note

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.variables, self.encoding, self.spec.missing == "impute")

    @property
    def n(self) -> float:
        return float(self.class_counts.sum())

    @property
    def sampling(self) -> bool:
        return self.spec.sampling

    @property
    def robust(self) -> bool:
        """Whether the covariance is a sandwich."""
        return bool(self.spec.cov) or self.sampling

    @property
    def penalised(self) -> bool:
        return self.alpha > 0

    @property
    def kept(self) -> Array:
        return np.delete(np.arange(self.coefficients.shape[1]), self.aliased)

    @property
    def logit_classes(self) -> list[str]:
        return [self.outcome.classes[c] for c in self.family.modelled]

    def whole_root(self) -> Array:
        """(kp, kp) F with covariance F F'."""
        assert self.covariance_root is not None
        return block_diag(*self.covariance_root)
