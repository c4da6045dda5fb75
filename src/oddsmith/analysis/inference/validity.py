"""Which quantities a fit supports. Each function gives the reason why not, or an empty string."""

from oddsmith.errors import NotValidError
from oddsmith.language import tr
from oddsmith.training.fitted import Fitted


def require(reason: str) -> None:
    if reason:
        raise NotValidError(reason)


def why_no_errors(fitted: Fitted) -> str:
    if fitted.has_errors:
        return ""
    if fitted.method == "recalibrated":
        return tr(
            "A recalibrated model rests on two data sets, so it has no standard errors or tests."
        )
    if fitted.encoding.supervised:
        return tr(
            "The bins were chosen from the outcome, so standard errors, intervals and p-values "
            "would overstate the evidence, and none are given."
        )
    if fitted.penalised:
        return tr(
            "A penalty shrinks the estimates on purpose, so they have no valid standard errors, "
            "intervals or p-values."
        )
    if fitted.method in ("gd", "sgd"):
        return tr(
            "Standard errors and tests hold only at the optimum. For them, use solver='auto'."
        )
    return fitted.spec.variance.why_not_separated or tr("The fit has no covariance.")


def why_no_tests(fitted: Fitted) -> str:
    """Also why no interval for anything that joins the logits, such as a probability."""
    return why_no_errors(fitted) or fitted.kind.why_not("joint inference")


def why_no_profile(fitted: Fitted) -> str:
    """Also why no likelihood-ratio test."""
    if reason := why_no_errors(fitted) or fitted.spec.variance.why_no_likelihood:
        return reason
    if fitted.spec.bounds:
        return tr("Under bounds, intervals and tests are Wald's.")
    if fitted.estimates.n_imputations:
        return tr("Pooled fits have no one likelihood, so intervals and tests are Wald's.")
    if fitted.method == "firth" and fitted.in_partitions:
        return tr("Profiles of Firth's fit need all the rows at once, so inference is Wald's.")
    if fitted.method == "firth" and fitted.family.n_logits > 1:
        return tr(
            "With many classes Firth's objective can have several maxima, so inference is Wald's."
        )
    return "" if fitted.converged else tr("The fit did not converge, so it cannot be profiled.")


def why_not_widened(fitted: Fitted) -> str:
    """Why it cannot be tested against a model with more or fewer terms."""
    if fitted.spec.bounds:
        return tr(
            "Bounds would hold for one model's terms and not the other's, so no test applies."
        )
    return why_no_tests(fitted)


def is_held(fitted: Fitted, name: str) -> bool:
    """Whether one of that variable's coefficients is at a bound, so that its effect has no error."""
    encoding, layout = fitted.encoding, fitted.estimates.layout
    own = (t for t in encoding.terms if any(name in encoding.factors[i].expr.columns() for i in t))
    held = {place % layout.n_columns for place in layout.held}
    return bool(held) and not held.isdisjoint(encoding.columns_of(own).tolist())
