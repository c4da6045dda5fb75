"""Which quantities a fit supports. Each function gives the reason why not, or an empty string."""

from oddsmith.errors import NotValidError
from oddsmith.training.fitted import Fitted


def require(reason: str) -> None:
    if reason:
        raise NotValidError(reason)


def why_no_errors(fitted: Fitted) -> str:
    if fitted.penalised:
        return (
            "A penalty shrinks the estimates on purpose, so they have no valid standard errors, "
            "intervals or p-values."
        )
    if fitted.method in ("gd", "sgd"):
        return "Standard errors and tests hold only at the optimum. For them, use solver='auto'."
    if fitted.covariance_root is None and fitted.robust:
        return (
            "Robust standard errors are built from residuals, which vanish under separation, so "
            "they would be far too small and none are given. Merge the separating levels."
        )
    return "" if fitted.covariance_root is not None else "The fit has no covariance."


def why_not_joint(fitted: Fitted) -> str:
    if fitted.family.one_vs_rest:
        return (
            "One-vs-rest equations are separate fits, so nothing that joins them is valid: no AIC, "
            "BIC, R², term tests, marginal effects or intervals across classes. For those, use "
            "multiclass='softmax'."
        )
    return ""


def why_no_profile(fitted: Fitted) -> str:
    """Also why no likelihood-ratio test."""
    if reason := why_no_errors(fitted):
        return reason
    if fitted.sampling:
        return "Sampling weights give no true likelihood, so intervals and tests are Wald's."
    if fitted.spec.cov:
        return "The likelihood takes no account of a robust covariance, so intervals and tests are Wald's."
    if fitted.method == "firth" and fitted.family.n_logits > 1:
        return (
            "With many classes Firth's objective can have several maxima, so inference is Wald's."
        )
    return "" if fitted.converged else "The fit did not converge, so it cannot be profiled."
