"""The Design contract: every storage against NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from oddsmith.engine import thresholds
from oddsmith.engine.design import chunks
from oddsmith.engine.design.combining import combined
from oddsmith.engine.design.products import row_products
from oddsmith.engine.fitting import design_for
from oddsmith.engine.fitting.storage import recentred

pytestmark = pytest.mark.usefixtures("route")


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
    design = design_for(
        X[:, mask], sp.csr_array(X[:, ~mask]), mask, intercept=True, categories=False
    )
    Z = np.c_[np.ones(200), X] - design.centre
    assert sp.issparse(check_products(design, Z, rng.random((2, 200))).matrix)


@pytest.mark.parametrize("intercept", [True, False])
def test_storage(stored, storage, intercept):
    rng = np.random.default_rng(0)
    design, Z = stored(storage, intercept, rng)
    coef, weights = rng.standard_normal((3, Z.shape[1])), rng.random((3, len(Z)))
    assert_allclose(design.matvec(coef), coef @ Z.T, atol=1e-12)
    assert_allclose(design.rmatvec(weights), weights @ Z, atol=1e-12)
    assert_allclose(design.gram(weights[0]), (Z.T * weights[0]) @ Z, atol=1e-12)
    assert_allclose(design.gram_diagonal(weights), weights @ Z**2)
    assert_allclose(design.row_squares(coef[0]), ((Z / coef[0]) ** 2).sum(axis=1))
    check_products(design, Z, weights)
    for rows in (slice(10, 50), np.array([5, 3, 100]), Z[:, -1] > 0):
        assert_allclose(design.take(rows).toarray(), Z[rows])
    assert_allclose(design.select(np.array([0, 2, 5])).toarray(), Z[:, [0, 2, 5]])
    assert (design.n_rows, design.n_columns, design.intercept) == (*Z.shape, intercept)
    ratios = design.typical_size() / [np.median(np.abs(z[z != 0])) for z in Z.T]
    assert ((ratios > 0.5) & (ratios < 2)).all()


def test_combined_rows(stored, storage):
    rng = np.random.default_rng(0)
    design, Z = stored(storage, True, rng)
    matrix = sp.csr_array(rng.integers(-1, 2, (9, len(Z))) * 1.0)
    assert_allclose(combined(matrix, design).toarray(), matrix @ Z, atol=1e-12)


def test_another_centre_leaves_the_users_columns(stored, storage):
    design, Z = stored(storage, True, np.random.default_rng(0))
    centre = design.centre + np.r_[0, np.ones(7)]
    assert_allclose(recentred(design, centre).toarray() + centre, Z + design.centre, atol=1e-12)


def test_chunks_cover_each_row_once(stored, storage, monkeypatch):
    monkeypatch.setattr(thresholds, "SHARED_CELLS", 0)
    design, Z = stored(storage, True, np.random.default_rng(0))
    parts = [design.take(span).toarray() for span in chunks(design)]
    assert len(parts) > 1
    assert_allclose(np.vstack(parts), Z)
