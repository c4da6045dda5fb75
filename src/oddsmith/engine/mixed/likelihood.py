"""The loss of a mixed model in its parameters (1, p + e), with the effects integrated out."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.engine.likelihood import Rows
from oddsmith.engine.likelihood.rows import RandomRows
from oddsmith.engine.mixed.family import Approximation, Effects, RandomEffects
from oddsmith.engine.mixed.integral import Integral, Integrated
from oddsmith.engine.mixed.laplace import Inverse, Laplace, Modes
from oddsmith.engine.mixed.nested import Nested
from oddsmith.engine.mixed.partial import Partial
from oddsmith.engine.mixed.propagation import Propagation, Sweep
from oddsmith.engine.mixed.structure import structure_of
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import BoolArray, FloatArray, IndexArray, blocks

INTEGRALS: dict[Approximation, type[Integral]] = {
    "quadrature": Nested,
    "laplace": Laplace,
    "partial quadrature": Partial,
    "expectation propagation": Propagation,
}
WIDEST = 40.0  # no entry of U beyond this is evaluated
# Expectation propagation that only checks: the factor by which its changes shrink, and its nodes.
ROUGHLY_SETTLED, ROUGH_FINENESS = 0.01, 0.7
STEEPEST = 1500.0  # a product of two loadings, at which a level has about a million nodes
BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, slots=True, eq=False)
class MarginalPoint:
    loss: float
    gradient: FloatArray
    coef: FloatArray
    root: FloatArray  # U

    def movement(self, other: "MarginalPoint") -> float:
        """1 where a standard deviation has about doubled or halved, and the Hessian is stale."""
        now, before = (np.linalg.norm(point.root, axis=1) + 0.05 for point in (self, other))
        return float(np.abs(np.log2(now / before)).max())


class Marginal:
    """Each evaluation starts from the modes of the last, so a thread needs its own `branch`.

    It uses the family's approximation or, while that is still to be chosen, Laplace's.
    """

    def __init__(self, rows: Rows, family: RandomEffects) -> None:
        assert rows.random is not None
        # The groupings, and their columns, in the order of the Structure.
        self.turn = np.argsort(-rows.random.codes.max(axis=0), kind="stable").tolist()
        self.order = np.r_[tuple(family.spans[t] for t in self.turn)]
        by_level = np.argsort(rows.random.codes[:, self.turn[0]], kind="stable")
        codes = rows.random.codes[by_level][:, self.turn]
        self.structure = structure_of(codes, [family.widths[t] for t in self.turn])
        self.rows, self.family = rows.take(by_level), family
        self.columns = np.ascontiguousarray(rows.random.columns[by_level][:, self.order])
        signs = 1.0 - 2.0 * (self.rows.y == family.given.modelled[0])
        weights = self.rows.weighted(np.ones(len(signs)))
        self.free: BoolArray = family.free
        self._laplace = Laplace(self.structure, signs, weights)
        self._known: tuple[FloatArray, Modes] | None = None  # the last that were asked for
        self.approximation: Approximation = family.approximation or "laplace"
        self.integral = self._integral(self.approximation)

    def _integral(self, approximation: Approximation) -> Integral:
        if approximation == "laplace":
            return self._laplace
        return INTEGRALS[approximation](self.structure, self._laplace.signs, self._laplace.weights)

    def branch(self) -> "Marginal":
        other = copy.copy(self)
        other._laplace = copy.copy(self._laplace)
        is_laplace = self.integral is self._laplace
        other.integral = other._laplace if is_laplace else copy.copy(self.integral)
        return other

    def by(self, approximation: Approximation) -> "Marginal":
        """The same likelihood under another approximation."""
        other = self.branch()
        other.approximation, other.integral = approximation, other._integral(approximation)
        return other

    def without_first(self) -> "Marginal":
        """The model without the grouping that has the most levels."""
        return self._of_columns(np.sort(self.order[self.family.widths[self.turn[0]] :]))

    def first_alone(self, most: int) -> "Marginal":
        """The model with only that grouping, and at most so many of its random columns."""
        return self._of_columns(self.order[: min(self.family.widths[self.turn[0]], most)])

    def _of_columns(self, columns: IndexArray) -> "Marginal":
        family, random = self.family, self.rows.random
        assert random is not None
        owners = np.repeat(np.arange(len(family.widths)), family.widths)[columns]
        groupings, widths = np.unique(owners, return_counts=True)
        blocks = tuple(family.blocks[j] for j in columns)
        fewer = RandomRows(random.columns[:, columns], random.codes[:, groupings])
        narrower = replace(family, widths=tuple(widths.tolist()), blocks=blocks)
        return Marginal(replace(self.rows, random=fewer), narrower)

    @property
    def n_columns(self) -> int:
        return self.rows.design.n_columns

    def root_of(self, coef: FloatArray) -> FloatArray:
        root = np.zeros(self.free.shape)
        root[self.free] = coef[0, self.n_columns :]
        return root

    def with_root(self, coef: FloatArray, root: FloatArray) -> FloatArray:
        return np.r_[coef[0, : self.n_columns], root[self.free]][None]

    def scores(self, coef: FloatArray) -> FloatArray:
        return self.rows.scores(coef[:, : self.n_columns])[0]

    def loadings(self, coef: FloatArray) -> FloatArray:
        return self.columns @ self.root_of(coef)[np.ix_(self.order, self.order)]

    def _modes_at(self, coef: FloatArray) -> Modes:
        if self._known is None or not np.array_equal(coef, self._known[0]):
            self._known = coef, self._laplace.modes(self.scores(coef), self.loadings(coef))
        return self._known[1]

    def _point(self, coef: FloatArray, integrated: Integrated) -> MarginalPoint:
        loss, in_scores, in_loadings = integrated
        in_root = np.zeros(self.free.shape)
        in_root[np.ix_(self.order, self.order)] = self.columns.T @ in_loadings
        gradient = self.with_root(self.rows.design.rmatvec(in_scores[None]), in_root)
        return MarginalPoint(loss, gradient, coef, self.root_of(coef))

    def at(self, coef: FloatArray) -> MarginalPoint:
        progress.tick()
        root = self.root_of(coef)
        if np.isfinite(coef).all() and np.abs(root).max() < WIDEST:
            with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                if self._has_room(loadings := self.loadings(coef)):
                    return self._point(coef, self.integral.at(self.scores(coef), loadings))
        return MarginalPoint(np.inf, coef * np.nan, coef, root)

    def _has_room(self, loadings: FloatArray) -> bool:
        """Whether the nodes of a level with a slope, which grow with each loading, can be held."""
        if "quadrature" not in self.approximation or self.structure.by_grouping[0].shape[1] == 1:
            return True
        return bool(np.prod(1 + np.abs(loadings[:, :2]).max(axis=0)) <= STEEPEST)

    def _propagated(self, coef: FloatArray) -> Sweep:
        """Expectation propagation from Laplace's sites, as far as a comparison needs."""
        laplace, scores = self._laplace, self.scores(coef)
        propagation = Propagation(self.structure, laplace.signs, laplace.weights, ROUGH_FINENESS)
        propagation.start_at(self._modes_at(coef), scores)
        return propagation.settle(scores, self.loadings(coef), ROUGHLY_SETTLED)

    def error_at(self, point: MarginalPoint) -> FloatArray:
        """Its gradient, less that by expectation propagation."""
        closer = self._point(point.coef, self._propagated(point.coef).integrated)
        return point.gradient - closer.gradient

    def rough_hessian(self, coef: FloatArray) -> FloatArray:
        """Positive definite, and near enough to guide the steps.

        With P = W - W A H^-1 A' W, it is X' P X for the coefficients. For U it is the average
        information of Gilmour, Thompson and Cullis (1995), plus 1 since that vanishes at zero.
        """
        modes, design, p = self._modes_at(coef), self.rows.design, self.n_columns
        matrix, curvatures = modes.matrix, modes.derivatives[1][:, None]

        def projected(columns: FloatArray) -> FloatArray:
            explained = matrix @ modes.inverse.times(matrix.T @ (curvatures * columns))
            return curvatures * (columns - explained)

        hessian = np.eye(coef.size)
        for some in blocks(p, BLOCK_CELLS // design.n_rows):
            columns = np.ascontiguousarray(design.matvec(np.eye(p)[some]).T)
            hessian[some, :p] = design.rmatvec(projected(columns).T)
        a, b = np.argsort(self.order)[np.array(np.nonzero(self.free))]
        moves = self.columns[:, a] * modes.effects.take(self.structure.places[:, b])
        hessian[p:, p:] += 2 * moves.T @ projected(moves)
        return hessian

    def effects(self, coef: FloatArray, sides: FloatArray | None = None) -> list[Effects]:
        """For each grouping, in the family's order. `sides` are a root of the covariance of `coef`.

        Where small groups rule out Laplace's approximation, they also pull the joint mode of larger
        ones aside. Those then get their means, and the small groups their modes given these.
        """
        modes = self._modes_at(coef)
        effects, covariances = modes.effects, modes.inverse.blocks()
        if self.approximation != "laplace" and len(covariances) > 1:
            sweep, n_first = self._propagated(coef), self.structure.n_first
            first = self._first_given(coef, sweep.means[n_first:])
            effects = np.r_[first.effects, sweep.means[n_first:]]
            jointly = Inverse(self.structure, self.loadings(coef), first.derivatives[1])
            covariances = [jointly.blocks()[0], *sweep.inverse.blocks()[1:]]
        root, found = self.root_of(coef), {}
        owed = (
            [np.zeros_like(block) for block in covariances]
            if sides is None
            else self._owed(modes, sides)
        )
        parts = zip(self.turn, self.structure.by_grouping, covariances, owed, strict=True)
        for t, places, block, more in parts:
            own = root[self.family.spans[t], self.family.spans[t]]
            found[t] = Effects(
                effects[places] @ own.T + 0.0, own @ block @ own.T, own @ more @ own.T
            )
        return [found[t] for t in sorted(found)]

    def _owed(self, modes: Modes, sides: FloatArray) -> list[FloatArray]:
        """Each level's J C J', where the coefficients have covariance C and move the modes by
        J = -H^-1 A' W X (Kackar and Harville 1984).
        """
        design, by_grouping = self.rows.design, self.structure.by_grouping
        owed = [np.zeros((*places.shape, places.shape[1])) for places in by_grouping]
        for some in blocks(sides.shape[1], BLOCK_CELLS // design.n_rows):
            pulls = design.matvec(sides[: self.n_columns, some].T.copy()) * modes.derivatives[1]
            moves = modes.inverse.times(modes.matrix.T @ pulls.T)
            for total, places in zip(owed, by_grouping, strict=True):
                total += np.einsum("gam,gbm->gab", moves[places], moves[places])
        return owed

    def _first_given(self, coef: FloatArray, others: FloatArray) -> Modes:
        """The modes of the first grouping's effects, with the others held."""
        structure, loadings = self.structure, self.loadings(coef)
        width = structure.by_grouping[0].shape[1]
        scores = self.scores(coef) + structure.matrix(loadings)[:, structure.n_first :] @ others
        alone = structure_of(structure.places[:, :1] // width, [width])
        laplace = Laplace(alone, self._laplace.signs, self._laplace.weights)
        return laplace.modes(scores, loadings[:, :width].copy())
