"""Problems of random shapes, for the sweep. A seed and a number fix each one."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.signal import lfilter

STORAGES = {"float64": 0.3, "float32": 0.2, "integer": 0.1, "tf-idf": 0.2, "one-hot": 0.2}
PENALTIES = {"none": 0.15, "ridge": 0.55, "lasso": 0.2, "elastic net": 0.1}
L1_RATIOS = {"lasso": 1.0, "elastic net": 0.5}
# So that the slowest peer ends: stored values; those times classes; and coefficients.
MOST_CELLS, MOST_WORK, MOST_COEFFICIENTS = 4e7, 5e8, 1e6
LASSO_SHARE = 0.1  # of those limits


@dataclass(frozen=True)
class Shape:
    n: int
    p: int
    n_classes: int
    storage: str
    columns: str  # of a dense matrix: independent, correlated or embedding
    row_length: int  # stored values
    penalty: str
    weak: bool

    def __str__(self):
        strength = "" if self.penalty == "none" else ("weak " if self.weak else "strong ")
        matrix = f"{self.n:,} x {self.p:,} {self.storage} {self.columns}".strip()
        return f"{matrix}, {self.n_classes} classes, {strength}{self.penalty}"


def _between(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _one_of(rng, shares):
    return str(rng.choice(list(shares), p=list(shares.values())))


def draw_shape(rng) -> Shape:
    """Sizes are uniform in their logarithms, among those within the limits."""
    storage, penalty = _one_of(rng, STORAGES), _one_of(rng, PENALTIES)
    is_sparse, share = storage in ("tf-idf", "one-hot"), LASSO_SHARE if penalty in L1_RATIOS else 1
    penalty = "ridge" if is_sparse and penalty == "none" else penalty
    n_classes = 2 if rng.random() < 0.45 else _between(rng, 3, 500 if share == 1 else 30)
    columns = "" if is_sparse else str(rng.choice(["independent", "correlated", "embedding"]))
    while True:
        n = _between(rng, 100, 1e6)
        p = _between(rng, {"tf-idf": 1000, "one-hot": 40}.get(storage, 4), 1e5)
        length = {"tf-idf": _between(rng, 8, 150), "one-hot": _between(rng, 4, 20)}.get(storage, p)
        fits = n * length <= share * MOST_CELLS and n * length * n_classes <= share * MOST_WORK
        fits = fits and p * n_classes <= share * MOST_COEFFICIENTS and n >= 10 * n_classes
        if fits and (penalty != "none" or (n >= 20 * p * n_classes and p * n_classes <= 4000)):
            return Shape(n, p, n_classes, storage, columns, length, penalty, rng.random() < 0.5)


def _dense(rng, shape):
    n, p = shape.n, shape.p
    X = rng.standard_normal((n, p))
    if shape.columns == "correlated":
        rho = rng.uniform(0.5, 0.95)
        X = lfilter([np.sqrt(1 - rho**2)], [1, -rho], X, axis=1)
    if shape.columns == "embedding":  # a falling spectrum, a common direction, and unit length
        rank = min(p, 256)
        axes = np.linalg.qr(rng.standard_normal((p, rank)))[0].T
        X = (X[:, :rank] / np.arange(1, rank + 1) ** 0.5) @ axes + X * (0.3 / p**0.5) + axes[-1]
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    if shape.storage == "integer":
        return np.clip(np.rint(X * (3 / X.std())), -100, 100).astype(rng.choice(["int8", "int64"]))
    return np.ascontiguousarray(X, dtype=shape.storage)


def _zipf(rng, count, size):
    frequency = 1 / np.arange(2, count + 2)
    return rng.choice(count, size, p=frequency / frequency.sum())


def _sparse(rng, shape):
    n, p, length = shape.n, shape.p, shape.row_length
    if shape.storage == "one-hot":
        edges = np.r_[
            0, np.cumsum(2 + rng.multinomial(p - 2 * length, rng.dirichlet([0.5] * length)))
        ]
        picks = [low + _zipf(rng, high - low, n) for low, high in pairwise(edges)]
        indices = np.column_stack(picks).ravel()
    else:
        indices = _zipf(rng, p, n * length)
    X = sp.csr_matrix((np.ones(n * length), indices, np.arange(n + 1) * length), (n, p))
    X.sum_duplicates()
    if shape.storage == "tf-idf":
        X.data *= np.log((1 + n) / (1 + np.bincount(X.indices, minlength=p)))[X.indices] + 1
        X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X


def draw_problem(seed: int, number: int):
    """Its shape, X, y, and the keywords of LogisticRegression."""
    rng = np.random.default_rng([seed, number])
    shape = draw_shape(rng)
    n, p, k = shape.n, shape.p, shape.n_classes
    X = _dense(rng, shape) if shape.columns else _sparse(rng, shape)
    used = rng.random((p, 1)) < max(rng.choice([0.1, 1]), 10 / p)
    scores = X @ (rng.standard_normal((p, k)) * used)
    scores -= scores.mean(axis=0)
    scores *= rng.uniform(0.7, 1.5 if shape.penalty == "none" else 3) / scores.std()
    y = (scores + rng.normal(0, 0.5, k) + rng.gumbel(size=(n, k))).argmax(axis=1)
    y[: 3 * k] = np.arange(3 * k) % k
    l1_ratio = L1_RATIOS.get(shape.penalty, 0.0)
    c = 10 ** (rng.uniform(0, 2) if shape.weak else rng.uniform(-2, 0))
    if l1_ratio:  # beside the penalty that would leave no slopes
        largest = np.abs(X.T @ (np.eye(k)[y] - np.bincount(y) / n)).max() / l1_ratio
        c = 10 ** (rng.uniform(1.3, 2.3) if shape.weak else rng.uniform(0.3, 1.3)) / largest
    return shape, X, y, {"C": np.inf if shape.penalty == "none" else c, "l1_ratio": l1_ratio}
