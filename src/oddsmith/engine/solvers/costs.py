"""About how long a pass and each preconditioner take, from the size of a likelihood alone.

Nothing is timed, so the same input takes the same way on any machine. The figures are nanoseconds
on one core, fitted to the shapes of benchmarks/sweep.py, and right within a factor of about two.
"""

from enum import IntEnum

from oddsmith.engine.likelihood import Likelihood

CALL = 60_000  # Python's share of a pass, of a Gram matrix or of a factor
ROWS_TO_A_COLUMN = 8  # at least, in a sample for a Hessian
LARGE_SAMPLE = 100_000  # rows, past which drawing more costs memory and gains little
FEWEST_ROWS = 600


class Shape(IntEnum):
    """How much of the Hessian is kept, from the least."""

    DIAGONAL = 0
    SHARED = 1  # each logit's own diagonal, and one matrix of correlations for all
    BLOCKS = 2  # each logit's own matrix
    WHOLE = 3


class Costs:
    def __init__(self, likelihood: Likelihood) -> None:
        (self.k, self.p), self.n = likelihood.shape, likelihood.n_rows
        self.coupled = likelihood.family.coupled
        self.length = likelihood.cells / self.n  # stored values in a row
        self.sparse = self.length < self.p / 3
        by_cell = 1.2 + 0.1 * self.k if self.sparse else 0.25 + 0.015 * self.k
        self.one_pass = CALL + self.n * (self.length * by_cell + self.k + 4) + 12 * self.p * self.k

    def _matrices(self, shape: Shape) -> tuple[int, int]:
        """How many are factored, and their order."""
        if shape is Shape.WHOLE and self.coupled:
            return 1, self.k * self.p
        return 1 if shape is Shape.SHARED else self.k, self.p

    def _row(self, shape: Shape, *, drawn: bool = True) -> float:
        """What each row adds. Sparse rows cost more if they are `drawn` from among the others."""
        count, order = self._matrices(shape)
        logits = order // self.p
        if self.sparse:
            vectors = count if logits == 1 else 1 + logits**2 / 12
            products = logits**2 + vectors * self.length * (1 + 0.5 * self.length)
            return products + drawn * (40 * count + 4 * vectors * self.length)
        width = self.length * logits
        return count * (40 + width * (1 + 0.005 * width) * (1 if logits == 1 else 3))

    def _fixed(self, shape: Shape) -> float:
        count, order = self._matrices(shape)
        factor = 8 * order**2 + 0.012 * order**3
        if shape is Shape.SHARED:
            return 2 * CALL + 4 * factor  # it is inverted
        return CALL * (1 + count) + count * factor + 12 * self.n * (self.k - 1)

    def rows(self, shape: Shape, passes: float) -> int:
        """The sample that so many passes pay for, or the least that is of any use."""
        least = max(FEWEST_ROWS, ROWS_TO_A_COLUMN * self._matrices(shape)[1])
        if shape is Shape.BLOCKS and self.coupled:  # few rows have much curvature in any one class
            least = min(least, max(3 * self.n // self.k, 100))
        rows = max(least, int(passes * self.one_pass / self._row(shape)))
        every = self.n * self._row(shape, drawn=False)
        if (2 if self.sparse else 1.5) * rows * self._row(shape) > every:
            return self.n
        return min(rows, max(least, LARGE_SAMPLE, self.n // 12))

    @property
    def least_floor_rows(self) -> int:
        """For a Hessian that is a floor under the whole. A row informs a few coupled logits at once."""
        return max(FEWEST_ROWS, ROWS_TO_A_COLUMN * self.p * min(self.k if self.coupled else 1, 4))

    def floor_rows(self, passes: float, least: int) -> int:
        """The subset that so many passes pay for, in double precision. If it is half, it is all."""
        rows = max(least, int(passes * self.one_pass / (2 * self._row(Shape.WHOLE))))
        return rows if 2 * rows < self.n else self.n

    def floor_passes(self, rows: int) -> float:
        """What a bound from the Hessian of so many rows costs: it, and two passes over them."""
        hessian = self._fixed(Shape.WHOLE) + 2 * rows * self._row(Shape.WHOLE, drawn=rows < self.n)
        return (hessian + 3 * CALL) / self.one_pass + 2 * rows / self.n

    def passes(self, shape: Shape, rows: int) -> float:
        """What a preconditioner from that many rows costs."""
        if shape is Shape.DIAGONAL:
            return 0.0
        return (self._fixed(shape) + rows * self._row(shape, drawn=rows < self.n)) / self.one_pass
