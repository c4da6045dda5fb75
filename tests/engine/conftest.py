"""Small problems in every storage, in memory or in partitions."""

import dask
import numpy as np
import pytest
import scipy.sparse as sp

from oddsmith.engine.families import Logits
from oddsmith.engine.fitting import design_for
from oddsmith.engine.likelihood import Rows
from oddsmith.engine.sources.partitioned import Partitioned
from oddsmith.runtime.partitions import Partitions

FAMILIES = {
    "binary": Logits.against(0, 2),
    "flipped": Logits.against(1, 2),
    "baseline": Logits.against(1, 4),
    "symmetric": Logits.every_class(3, coupled=True),
    "ovr": Logits.every_class(3, coupled=False),
}


@pytest.fixture(params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.fixture(params=["C", "F", "float32", "strided", "far", "sparse", "split"])
def storage(request):
    return request.param


@pytest.fixture
def stored():
    def design_and_matrix(kind, intercept, rng, n=203, p=7):
        X = (rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6)).astype("f4").astype("f8")
        if kind == "far" and intercept:
            X[:, 2] += 1e9
        if kind in ("sparse", "split"):
            mask = (np.arange(p) % 3 == 1) & (kind == "split")
            sparse = sp.csr_array(X[:, ~mask])
            design = design_for(X[:, mask], sparse, mask, intercept=intercept, categories=False)
        else:
            forms = {
                "F": np.asfortranarray(X),
                "float32": X.astype("f4"),
                "strided": X.repeat(2, 1)[:, ::2],
            }
            design = design_for(forms.get(kind, X), intercept=intercept)
        return design, (np.column_stack([np.ones(n), X]) if intercept else X) - design.centre

    return design_and_matrix


@pytest.fixture
def some_rows(stored):
    def rows_and_coef(kind, family, *, intercept=True, weighted=True):
        rng = np.random.default_rng(1)
        design, Z = stored(kind, intercept, rng)
        extras = (rng.random(len(Z)) + 0.1, rng.standard_normal((1, len(Z)))) if weighted else ()
        y = rng.integers(family.n_classes, size=len(Z)).astype(np.uint8)
        return Rows(design, y, *extras), rng.standard_normal((family.n_logits, Z.shape[1]))

    return rows_and_coef


@pytest.fixture
def partitioned():
    """Uneven partitions, one of them empty, with every other row as the sample."""

    def source(rows, n_classes):
        pieces = [[slice(0, 1), slice(1, 60)], [], [slice(60, None)]]
        partitions = Partitions(list(range(3)), lambda part, _: pieces[part])
        return Partitioned(
            partitions, rows.take, rows.take(np.arange(0, len(rows.y), 2)), n_classes
        )

    with dask.config.set(scheduler="synchronous"):
        yield source
