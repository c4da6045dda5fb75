"""Read CSV and Parquet files."""

import os
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from oddsmith.errors import DataError
from oddsmith.tables.table import Table, from_arrow


def read_file(path: str | os.PathLike[str]) -> Table:
    try:
        if Path(path).suffix.lower() == ".parquet":
            from pyarrow import parquet

            return from_arrow(parquet.read_table(path))
        return from_arrow(csv.read_csv(path))
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot read {os.fspath(path)}: {error}") from None
