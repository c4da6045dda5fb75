"""Formats that name and type their own columns: JSON, Parquet, SPSS, Stata and SAS."""

import io
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from oddsmith.errors import DataError, needing
from oddsmith.reading.delimited import open_bytes, to_batch
from oddsmith.reading.frames import column_of
from oddsmith.reading.layout import MAX_WIDTH
from oddsmith.reading.settings import Context

STATISTICAL = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def parquet_batches(path: Path) -> Iterator[pa.Table]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [
            name
            for name in schema.names
            if not (name in index and name.startswith("__index_level"))
        ]
        yield schema.empty_table().select(names)
        for batch in file.iter_batches(max(1000, 1_000_000 // max(len(names), 1)), columns=names):
            yield pa.table(batch)


def _objects(path: Path, context: Context) -> Iterator[dict[str, Any]]:
    with io.TextIOWrapper(open_bytes(path), context.settings.encoding or "utf-8-sig") as text:
        one_array = text.read(1000).lstrip().startswith("[")
        text.seek(0)
        for number, line in enumerate([text.read()] if one_array else text, 1):
            try:
                # Numbers keep their digits, so that a long identifier survives.
                found = (
                    json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
                    if line.strip()
                    else []
                )
            except (ValueError, RecursionError):
                found = None
            items = found if isinstance(found, list) else [found]
            if not all(isinstance(item, dict) for item in items):
                raise DataError(f"Line {number:,} is not a JSON object.")
            yield from items  # type: ignore[misc]


def json_batches(path: Path, context: Context) -> Iterator[pa.Table]:
    context.typed = False
    keys: dict[str, None] = {}
    for item in _objects(path, context):
        keys |= dict.fromkeys(item)
        if len(keys) > MAX_WIDTH:
            raise DataError(f"The file has more than {MAX_WIDTH:,} different keys.")
    if not keys:
        raise DataError("The file is empty.")

    def cell(value: Any) -> str:
        return (
            value
            if isinstance(value, str)
            else ""
            if value is None
            else json.dumps(value, ensure_ascii=False)
        )

    items = _objects(path, context)
    while chunk := list(itertools.islice(items, max(100, 500_000 // len(keys)))):
        yield to_batch(
            [[cell(item.get(key)) for key in keys] for item in chunk], len(keys)
        ).rename_columns(list(keys))


def statistical_batches(path: Path, form: str, context: Context) -> Iterator[pa.Table]:
    """Value labels take the place of their codes, and keep the codes' order."""
    with needing("statfiles"):
        import pyreadstat

    options: dict[str, Any] = {} if form == "por" else {"encoding": context.settings.encoding}
    try:
        frame, meta = getattr(pyreadstat, f"read_{form}")(str(path), **options)
        labels = meta.variable_value_labels
        if form == "sas7bdat" and (catalog := path.with_suffix(".sas7bcat")).exists():
            formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            labels = {
                name: formats[key] for name, key in meta.variable_to_label.items() if key in formats
            }
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"The file cannot be read: {error}.") from None
    for name, known in labels.items():
        codes = sorted(frame[name].dropna().unique())
        if all(code in known for code in codes):
            order = list(dict.fromkeys(known[code] for code in codes))
            frame[name] = frame[name].map(known).astype("category").cat.set_categories(order)
        elif used := [f"{code} = {known[code]}" for code in codes if code in known]:
            context.note(
                f"Only some values of {name!r} have labels ({'; '.join(used[:4])}), so its codes were used."
            )
    yield pa.table(
        [column_of(frame[name]) for name in frame.columns], list(map(str, frame.columns))
    )
