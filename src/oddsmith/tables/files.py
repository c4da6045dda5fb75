"""Read CSV and Parquet files."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from oddsmith.errors import DataError
from oddsmith.tables.table import Table, from_arrow


def read_file(path: str | os.PathLike[str]) -> Table:
    try:
        if Path(path).suffix.lower() == ".parquet":
            import pyarrow.parquet

            return from_arrow(pyarrow.parquet.read_table(path))
        return from_arrow(pa.csv.read_csv(path))
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot read {os.fspath(path)}: {error}") from None
