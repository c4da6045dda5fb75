"""The Penalty contract, against searches over a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.penalties import Penalty

SCALE, FACTORS = np.array([0, 1, 2, 0.5]), np.array([1, 0, 3, 0.2])
PENALTIES = {
    "none": Penalty.none(4),
    "ridge": Penalty.elastic_net(0.7, 0, SCALE),
    "lasso": Penalty.elastic_net(0.7, 1, SCALE),
    "elastic net": Penalty.elastic_net(0.7, 0.4, SCALE),
    "factors": Penalty.elastic_net(0.7 * FACTORS, 0.4, SCALE),
}
GRID = np.linspace(-4, 4, 8001)[:, None, None]
COEF = np.random.default_rng(0).normal(size=(5, 4))


@pytest.fixture(params=PENALTIES)
def penalty(request):
    return PENALTIES[request.param]


def test_a_factor_multiplies_both_parts():
    scaled = SCALE * COEF
    expected = 0.7 * (FACTORS * (0.4 * np.abs(scaled) + 0.6 * scaled**2 / 2)).sum()
    assert PENALTIES["factors"].value(COEF) == pytest.approx(expected)


def test_the_value_is_a_sum_over_columns(penalty):
    parts = [penalty.select(part).value(COEF[:, part]) for part in np.array([[0, 3], [1, 2]])]
    assert sum(parts) == pytest.approx(penalty.value(COEF))


def test_prox_is_the_minimiser(penalty):
    values = (GRID - COEF) ** 2 / 2 + 0.8 * penalty.l1 * np.abs(GRID)
    assert_allclose(penalty.prox(COEF, 0.8), GRID.ravel()[values.argmin(axis=0)], atol=1e-3)


def test_the_violation_vanishes_only_at_the_minimum(penalty):
    """Of the loss |b - COEF|^2 / 2."""
    values = (GRID - COEF) ** 2 / 2 + penalty.l1 * np.abs(GRID) + penalty.l2 * GRID**2 / 2
    best = GRID.ravel()[values.argmin(axis=0)]
    assert_allclose(penalty.violation(best, best - COEF), 0, atol=4e-3)
    assert (penalty.violation(best + 0.1, best + 0.1 - COEF) > 0.09).all()


def test_the_ratio_tells_which_zero_columns_violate():
    penalty, gradient = (
        Penalty.elastic_net(1, 0.5, np.arange(1.0, 5)),
        np.array([[0.4, -1.1, 1.5, 0], [0, 0, 0, 2.1]]),
    )
    violated = penalty.violation(np.zeros((2, 4)), gradient).any(axis=0)
    assert (
        violated.tolist()
        == (penalty.gradient_ratio(gradient) > 1).tolist()
        == [False, True, False, True]
    )


@pytest.mark.parametrize("n_classes", [4, 5])
def test_no_shift_beats_the_best(penalty, n_classes):
    coef = COEF[:n_classes]

    def by_column(b):
        return (penalty.l1 * np.abs(b) + penalty.l2 * b**2 / 2).sum(axis=-2)

    shift, sparse = penalty.best_shift(coef), penalty.l1 > 0
    assert (by_column(coef - shift) <= by_column(coef - GRID).min(axis=0) + 1e-12)[sparse].all()
    assert not shift[~sparse].any()
