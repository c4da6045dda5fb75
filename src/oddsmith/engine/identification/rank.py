"""Find the columns that repeat what earlier columns already say."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from oddsmith.engine import thresholds
from oddsmith.engine.design import DenseDesign, Design, chunks, triangular_root
from oddsmith.engine.devices.rows import DeviceRows
from oddsmith.engine.likelihood import Factor, Rows
from oddsmith.engine.solvers.base import NotFiniteError
from oddsmith.runtime import threads
from oddsmith.runtime.arrays import FloatArray, IndexArray, blocks, scattered

TAME = 100  # a row's mean square, in typical sizes, beyond which it is shrunk
_SUSPECT = 1e-4  # below this share of its length, a Gram matrix cannot judge what is left


def independent_columns(design: Design) -> IndexArray:
    """The columns to keep. Of a redundant set, the later column goes."""
    if isinstance(design, DeviceRows):
        from oddsmith.engine.devices import solving

        return solving.independent_columns(design)
    everything = np.arange(design.n_columns)
    sample = max(500, 10 * design.n_columns)
    sample *= 1 if isinstance(design, DenseDesign) else 5  # to meet the rarer levels
    if design.n_rows > 3 * sample:
        few = design.take(scattered(design.n_rows, sample))
        if clearly_independent(few, gram(few), sample):  # more rows cannot lower the rank
            return everything
    if clearly_independent(design, gram(design), design.n_rows):
        return everything
    if not np.isfinite(design.rmatvec(np.ones((1, design.n_rows)))).all():
        raise NotFiniteError
    weights = taming_weights(design, design.typical_size())
    large = design.n_rows * design.n_columns**2 > thresholds.CHEAP_QR
    kept = _by_gram(design, weights) if large else None
    return (
        independent_in(design, root(design, weights), float(weights.sum()))
        if kept is None
        else kept
    )


def taming_weights(design: Design, size: FloatArray) -> FloatArray:
    """Row weights that shrink extreme rows, which changes neither rank nor separation.

    Without them, one row of 999999999 in two columns would make those columns look the same.
    """
    return 1 / np.maximum(1, design.row_squares(size) / (TAME * design.n_columns))


def gram(design: Design, weights: FloatArray | None = None) -> FloatArray:
    """Z' diag(weights) Z, on the current thread pool."""
    w = np.ones(design.n_rows) if weights is None else weights
    return threads.total(lambda rows: design.take(rows).gram(w[rows]), chunks(design))


def plain_gram(rows: Rows) -> FloatArray:
    """Z'Z, whatever the weights."""
    return gram(rows.design)


def root(design: Design, weights: FloatArray) -> FloatArray:
    """Upper triangular R with R'R = gram(design, weights), by QR."""
    spans = blocks(design.n_rows, max(2048, 4 * design.n_columns))
    pieces = (design.take(rows).toarray() * np.sqrt(weights[rows, None]) for rows in spans)
    return triangular_root(pieces, design.n_columns)


def _rounding(design: Design, lengths: FloatArray, total_weight: float) -> FloatArray:
    """The length of the error that each column took on when it was stored."""
    return 4 * design.epsilon * (lengths + np.abs(design.centre) * np.sqrt(total_weight))


def clearly_independent(design: Design, matrix: FloatArray, n_rows: int, blur: float = 0) -> bool:
    """From the Gram matrix of that many rows like the design's, which may `blur` a share of a column."""
    factor = Factor.cholesky(matrix[None])
    rounding = _rounding(design, factor.scale[0], n_rows) / factor.scale[0]
    return bool(np.sqrt(factor.floor) > max(_SUSPECT, blur, 10 * np.linalg.norm(rounding)))


def _by_gram(design: Design, weights: FloatArray) -> IndexArray | None:
    """Cholesky in order, with each suspect's residual then measured on the rows themselves.

    None if a suspect turns out to be independent: it would spoil the factor from there on.
    """
    matrix = gram(design, weights)
    lengths = np.sqrt(matrix.diagonal())
    rounding = _rounding(design, lengths, float(weights.sum()))
    kept = np.zeros(design.n_columns, dtype=bool)
    lower = np.zeros_like(matrix)
    for j in range(design.n_columns):
        left = matrix[j:, j] - lower[j:, :j] @ lower[j, :j]
        kept[j] = left[0] > max(_SUSPECT * lengths[j], 100 * rounding[j]) ** 2
        if kept[j]:
            lower[j:, j] = left / np.sqrt(left[0])
    columns = np.flatnonzero(kept)
    factor = lower[np.ix_(columns, columns)]
    for j in np.flatnonzero(~kept & (lengths > 0)).tolist():
        earlier = columns[columns < j]
        part = factor[: len(earlier), : len(earlier)], True
        mix = np.zeros((1, design.n_columns))
        mix[0, j] = 1
        mix[0, earlier] = -cho_solve(part, matrix[earlier, j])
        for _ in range(3):
            residual = design.matvec(mix)
            length = np.sqrt(residual[0] ** 2 @ weights)
            if length <= max(thresholds.REDUNDANT * lengths[j], np.abs(mix[0]) @ rounding):
                break
            mix[0, earlier] -= cho_solve(part, design.rmatvec(residual * weights)[0, earlier])
        else:
            return None
    return columns


def independent_in(design: Design, matrix: FloatArray, total_weight: float) -> IndexArray:
    """Gram-Schmidt, twice over, on the triangular factor of the rows."""
    lengths = np.linalg.norm(matrix, axis=0)
    rounding = _rounding(design, lengths, total_weight)
    basis, upper = np.zeros_like(matrix), np.zeros_like(matrix)
    kept: list[int] = []
    for j, column in enumerate(matrix.T):
        rank = len(kept)
        along = basis[:rank] @ column
        left = column - along @ basis[:rank]
        left -= (basis[:rank] @ left) @ basis[:rank]
        mix = solve_triangular(upper[:rank, :rank], along, check_finite=False)
        length = np.linalg.norm(left)
        noise = rounding[j] + np.abs(mix) @ rounding[kept]
        if length > max(thresholds.REDUNDANT * lengths[j], noise):
            basis[rank], upper[:rank, rank], upper[rank, rank] = left / length, along, length
            kept.append(j)
    return np.array(kept, dtype=np.intp)
