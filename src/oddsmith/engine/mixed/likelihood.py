"""The loss of a mixed model in its parameters (1, p + e), with the effects integrated out."""

import copy
from dataclasses import dataclass

import numpy as np

from oddsmith.engine.likelihood import Factor, Rows
from oddsmith.engine.mixed.family import Effects, RandomEffects
from oddsmith.engine.mixed.laplace import Modes, find_modes
from oddsmith.engine.mixed.quadrature import integrate
from oddsmith.engine.mixed.structure import structure_of
from oddsmith.runtime import progress
from oddsmith.runtime.arrays import BoolArray, FloatArray, blocks

WIDEST = 40.0  # no entry of U beyond this is evaluated
BLOCK_CELLS = 2_000_000
# Of differences of the gradient: the steps in standard errors, and the nanoseconds up to which
# they are taken to both sides.
ONE_SIDED, TWO_SIDED, TWO_SIDED_WORK = 1e-4, 1e-3, 3e7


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
    """Each evaluation starts from the modes of the last, so a thread needs its own `branch`."""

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
        self.signs = 1.0 - 2.0 * (self.rows.y == family.given.modelled[0])
        self.weights = self.rows.weighted(np.ones(len(self.signs)))
        self.free: BoolArray = family.free
        self.fineness = 1.0  # of the quadrature
        self._centres = np.zeros(len(self.structure.starts) - 1)
        self._modes: Modes | None = None

    def branch(self) -> "Marginal":
        other = copy.copy(self)
        other._centres = self._centres.copy()
        return other

    @property
    def n_columns(self) -> int:
        return self.rows.design.n_columns

    def root_of(self, coef: FloatArray) -> FloatArray:
        root = np.zeros(self.free.shape)
        root[self.free] = coef[0, self.n_columns :]
        return root

    def with_root(self, coef: FloatArray, root: FloatArray) -> FloatArray:
        return np.r_[coef[0, : self.n_columns], root[self.free]][None]

    def _scores(self, coef: FloatArray) -> FloatArray:
        return self.rows.scores(coef[:, : self.n_columns])[0]

    def _modes_at(self, coef: FloatArray) -> Modes:
        loadings = self.columns @ self.root_of(coef)[np.ix_(self.order, self.order)]
        self._modes = find_modes(
            self.structure, self._scores(coef), loadings, self.signs, self.weights, self._modes
        )
        return self._modes

    def at(self, coef: FloatArray) -> MarginalPoint:
        progress.tick()
        root = self.root_of(coef)
        in_root, nowhere = np.zeros_like(root), MarginalPoint(np.inf, coef * np.nan, coef, root)
        if not (np.isfinite(coef).all() and np.abs(root).max() < WIDEST):
            return nowhere
        if self.family.approximation == "quadrature":
            rows = self.structure.starts, self._scores(coef), self.signs, self.weights
            loss, in_scores, in_root[0, 0] = integrate(
                *rows, float(root[0, 0]), self.fineness, self._centres
            )
        else:
            try:
                loss, in_scores, in_loadings = self._modes_at(coef).marginal()
            except np.linalg.LinAlgError:
                self._modes = None
                return nowhere
            in_root[np.ix_(self.order, self.order)] = self.columns.T @ in_loadings
        gradient = self.with_root(self.rows.design.rmatvec(in_scores[None]), in_root)
        return MarginalPoint(loss, gradient, coef, root)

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

    def curvature(self, point: MarginalPoint, rough: Factor) -> tuple[FloatArray, FloatArray]:
        """Directions F, and the exact Hessian along them, F' H F, which is then diagonal.

        It comes from differences of the exact gradient, along the axes on which `rough` is 1.
        """
        axes = rough.inverse_root()[0]
        both_sides = self.structure.work * len(axes) < TWO_SIDED_WORK
        step = TWO_SIDED if both_sides else ONE_SIDED
        changes = []
        for axis in axes.T:
            back = self.at(point.coef - step * axis) if both_sides else point
            changes.append(self.at(point.coef + step * axis).gradient[0] - back.gradient[0])
        hessian = np.array(changes) @ axes / (step * (1 + both_sides))
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return axes @ vectors, values

    def effects(self, coef: FloatArray) -> list[Effects]:
        """For each grouping, in the family's order."""
        modes, root, found = self._modes_at(coef), self.root_of(coef), {}
        parts = zip(self.turn, self.structure.by_grouping, modes.inverse.blocks(), strict=True)
        for t, places, covariances in parts:
            own = root[self.family.spans[t], self.family.spans[t]]
            found[t] = Effects(modes.effects[places] @ own.T + 0.0, own @ covariances @ own.T)
        return [found[t] for t in sorted(found)]
