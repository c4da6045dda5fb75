"""Textbook answers, written without any of oddsmith's code."""

import numpy as np
from scipy.special import expit, softmax


def outcome(rng, scores):
    """Binary for a vector of log-odds; else a class for each row of scores."""
    if scores.ndim == 1:
        return (rng.random(len(scores)) < expit(scores)).astype(int)
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def newton(X, y, weights=None, ridge=0.0):
    """Binary (intercept first) estimates and standard errors, by damped Newton on scaled columns."""
    X = np.asarray(X, float)
    w = np.ones(len(y)) if weights is None else weights
    middle, scale = np.median(X, axis=0), X.std(axis=0)
    Z = np.column_stack([np.ones(len(y)), (X - middle) / scale])
    l2 = np.r_[0, ridge / scale**2]

    def value(b):
        return w @ np.logaddexp(0, (1 - 2 * y) * (Z @ b)) + l2 @ b**2 / 2

    b = np.zeros(Z.shape[1])
    for _ in range(200):
        eta = Z @ b
        hessian = (Z.T * (w * expit(eta) * expit(-eta))) @ Z + np.diag(l2)
        residual = np.where(y, -expit(-eta), expit(eta))
        step = np.linalg.solve(hessian, Z.T @ (w * residual) + l2 * b)
        if (np.abs(Z @ step) / (1 + np.abs(eta))).max() < 1e-9:
            break
        while value(b - step) > value(b) * (1 + 1e-13):
            step /= 2
        b -= step
    back = np.diag(np.r_[1, 1 / scale])
    back[0, 1:] = -middle / scale
    return back @ b, np.sqrt(np.diag(back @ np.linalg.inv(hessian) @ back.T))


def kkt_violation(X, y, coef, intercept, alpha, l1_ratio, weights=None):
    """Of mean log loss + alpha * elastic net. Zero at the optimum and only there."""
    w = np.ones(len(y)) if weights is None else weights
    scores = X @ coef.T + (0 if intercept is None else intercept)
    if len(coef) == 1:
        residual = expit(scores) - y[:, None]
    else:
        residual = softmax(scores, axis=1) - np.eye(len(coef))[y]
    residual *= (w / w.sum())[:, None]
    slope = (X.T @ residual).T + alpha * (1 - l1_ratio) * coef
    l1 = alpha * l1_ratio
    off = np.where(coef == 0, np.maximum(np.abs(slope) - l1, 0), np.abs(slope + l1 * np.sign(coef)))
    return max(off.max(), 0 if intercept is None else np.abs(residual.sum(axis=0)).max())
