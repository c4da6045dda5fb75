"""Many Parquet files, read in turn as one file is. It needs no Dask."""

import os
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from oddsmith.data.files import Piece
from oddsmith.data.frames import from_arrow
from oddsmith.data.partitioned.parquet import open_files
from oddsmith.data.settings import Context
from oddsmith.data.sheets import Batch
from oddsmith.runtime.files import PathLike

BATCH_CELLS = 1_000_000


class Folder:
    """As files.Source. Columns that are written as folders, such as month=3, are columns too."""

    is_text = False

    def __init__(self, pattern: PathLike) -> None:
        self.schema, self.groups = open_files(os.path.expanduser(pattern))
        self.context = Context(is_file=True, streamed=True, all_rows=self._batches)

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(group.path for group in self.groups))

    def _batches(self) -> Iterator[pa.Table]:
        for group in self.groups:
            yield from group.batches(self.schema, self.schema.names, BATCH_CELLS)

    def pieces(self, *, at_once: bool = False) -> Iterator[Piece]:
        """There is at least one."""
        batches = self._batches()
        if at_once or not any(group.n_rows for group in self.groups):
            batches = iter([pa.concat_tables([self.schema.empty_table(), *batches])])
        first = 0
        for batch in batches:
            yield Piece(Batch(batch, {}), from_arrow(batch, self.context, partial(_place, first)))
            first += len(batch)


def _place(first: int, row: int) -> str:
    return f"row {first + row + 1:,} of the files"
