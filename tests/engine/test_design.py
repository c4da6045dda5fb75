"""Every storage against NumPy, and every likelihood against numerical derivatives."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from oddsmith.engine.design.products import row_products
from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import design_for, likelihood_for
from oddsmith.engine.likelihood import RowLikelihood, Rows

STORAGES = ["C", "F", "float32", "strided", "far", "sparse", "split"]
FAMILIES = {
    "binary": Logits.against(0, 2),
    "flipped": Logits.against(1, 2),
    "baseline": Logits.against(1, 4),
    "symmetric": Logits.every_class(3, coupled=True),
    "ovr": Logits.every_class(3, coupled=False),
}


pytestmark = pytest.mark.usefixtures("as_if_large")


def stored(kind, intercept, rng, n=203, p=7):
    X = (rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6)).astype("f4").astype("f8")
    if kind == "far" and intercept:
        X[:, 2] += 1e9
    if kind in ("sparse", "split"):
        mask = (np.arange(p) % 3 == 1) & (kind == "split")
        design = design_for(X[:, mask], sp.csr_array(X[:, ~mask]), mask, intercept=intercept)
    else:
        forms = {
            "F": np.asfortranarray(X),
            "float32": X.astype("f4"),
            "strided": X.repeat(2, 1)[:, ::2],
        }
        design = design_for(forms.get(kind, X), intercept=intercept)
    return design, (np.column_stack([np.ones(n), X]) if intercept else X) - design.centre


def check_products(design, Z, weights):
    products = row_products(design)
    grams = np.einsum("an,ni,nj->aij", weights, Z, Z)
    assert_allclose(products.grams(weights), grams, atol=1e-12)
    assert_allclose(products.forms(grams), np.einsum("ni,aij,nj->an", Z, grams, Z), atol=1e-9)
    return products


def test_products_of_categories_stay_sparse():
    rng = np.random.default_rng(0)
    X = np.eye(30)[rng.integers(30, size=200)] * rng.normal(size=(200, 1))
    X[:, 7] = rng.normal(size=200)
    mask = np.arange(30) == 7
    design = design_for(X[:, mask], sp.csr_array(X[:, ~mask]), mask, intercept=True)
    Z = np.c_[np.ones(200), X] - design.centre
    assert sp.issparse(check_products(design, Z, rng.random((2, 200))).matrix)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", STORAGES)
def test_storage(kind, intercept):
    rng = np.random.default_rng(0)
    design, Z = stored(kind, intercept, rng)
    coef, weights = rng.standard_normal((3, Z.shape[1])), rng.random((3, len(Z)))
    assert_allclose(design.matvec(coef), coef @ Z.T, atol=1e-12)
    assert_allclose(design.rmatvec(weights), weights @ Z, atol=1e-12)
    assert_allclose(design.gram(weights[0]), (Z.T * weights[0]) @ Z, atol=1e-12)
    assert_allclose(design.gram_diagonal(weights), weights @ Z**2)
    assert_allclose(design.row_squares(coef[0]), ((Z / coef[0]) ** 2).sum(axis=1))
    check_products(design, Z, weights)
    for rows in (slice(10, 50), np.array([5, 3, 100])):
        assert_allclose(design.take(rows).toarray(), Z[rows])
    assert_allclose(design.select(np.array([0, 2, 5])).toarray(), Z[:, [0, 2, 5]])


def some_rows(kind, family, intercept, weighted, rng):
    design, Z = stored(kind, intercept, rng)
    extras = (rng.random(len(Z)) + 0.1, rng.standard_normal((1, len(Z)))) if weighted else ()
    y = rng.integers(family.n_classes, size=len(Z)).astype(np.uint8)
    return Rows(design, y, *extras), rng.standard_normal((family.n_logits, Z.shape[1]))


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("kind", ["C", "split"])
def test_derivatives(kind, family):
    from scipy.linalg import block_diag

    rows, coef = some_rows(kind, family, True, True, np.random.default_rng(1))
    likelihood = RowLikelihood(rows, family)
    point, steps = likelihood.at(coef), 1e-5 * np.eye(coef.size).reshape(-1, *coef.shape)
    pairs = [(likelihood.at(coef + step), likelihood.at(coef - step)) for step in steps]
    assert_allclose(point.gradient.ravel(), [(a.loss - b.loss) / 2e-5 for a, b in pairs], atol=1e-6)
    hessian = np.array([(a.gradient - b.gradient).ravel() / 2e-5 for a, b in pairs])
    root = block_diag(*point.hessian_root())
    assert_allclose(block_diag(*point.hessian()), hessian, atol=1e-6)
    assert_allclose(root.T @ root, hessian, atol=1e-6)
    assert_allclose(point.diagonal().ravel(), hessian.diagonal(), atol=1e-6)
    sampled = point.sampled_hessian(1000, whole=True, single=True)
    assert_allclose(block_diag(*sampled), hessian, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (False, True)])
def test_kernels_match_plain_numpy(kind, family, intercept, weighted):
    rows, coef = some_rows(kind, family, intercept, weighted, np.random.default_rng(2))
    fused, plain = likelihood_for(rows, family).at(coef), RowLikelihood(rows, family).at(coef)
    assert fused.loss == pytest.approx(plain.loss, rel=1e-13)
    assert_allclose(fused.gradient, plain.gradient, atol=1e-11)
    assert_allclose(fused.diagonal(), plain.diagonal(), atol=1e-11)
    assert_allclose(fused.scores, plain.scores, atol=1e-12)
    if intercept:
        assert_allclose(fused.intercept_row(), plain.intercept_row(), atol=1e-11)
