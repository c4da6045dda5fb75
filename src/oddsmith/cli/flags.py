"""Arguments and flags that commands share, and the reading of their values."""

import glob
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from oddsmith.errors import OptionError, needing
from oddsmith.runtime.files import file_name


def flag(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def _file_to_write(text: str) -> Path:
    """Checked as it was typed: a Path forgets that it was empty, or ended in a slash."""
    try:
        return Path(file_name(text))
    except OptionError as error:
        raise typer.BadParameter(str(error)) from error


def output_flag(text: str, *names: str) -> Any:
    return typer.Option(
        *names, help=text, metavar="PATH", show_default=False, parser=_file_to_write
    )


DataFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, Excel, Parquet and more; - for standard input.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by fit -o.")]
Report = Annotated[Path | None, output_flag("Write an HTML report here.")]
WeightType = Annotated[
    str | None,
    flag("What the weights mean.", "--weight-type", "--weight_type", metavar="frequency|sampling"),
]
Json = Annotated[bool, flag("Print JSON.", "--json")]


def number_or_word(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def read_costs(text: str | None) -> Any:
    if text is None:
        return None
    try:
        if "=" in text:
            return {
                key.strip(): float(cost) for key, cost in (p.split("=") for p in text.split(","))
            }
        if text.lstrip().startswith(("[", "{")):
            return json.loads(text)
        rows = [[float(cost) for cost in row.split(",")] for row in text.split(";")]
    except (ValueError, RecursionError):
        raise OptionError(
            "--costs takes fp=1,fn=5, or the rows of a matrix, as in '0,1;5,0'."
        ) from None
    return rows if len(rows) > 1 else rows[0]


_READER = {
    "sheet": (str, "NAME|NUMBER", "Of a workbook. Default: the first with a table."),
    "encoding": (str, "NAME", "Such as utf-8 or cp949."),
    "delimiter": (str, "CHARACTER|tab|space", "Between cells."),
    "quote": (str, "CHARACTER|none", "Around cells."),
    "header": (int, "ROW", "The header's row, from 1; 0 for none."),
    "footer": (int, "ROWS", "How many rows at the end are not data."),
    "decimal": (str, ".|,", "The decimal mark."),
    "dates": (str, "dmy|mdy|ymd|none", "The order within dates."),
    "case": (str, "merge|keep", "Levels that differ only in letter case."),
    "na": (list[str], "TEXT|COLUMN=TEXT", "Means missing, in any column or in one. Repeatable."),
}


def with_reader_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the reader's settings as flags, in place of the command's **reader."""
    signature = inspect.signature(command)
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, flag(f"Reading: {text}", f"--{name}", metavar=metavar)
            ],  # type: ignore[operator]
        )
        for name, (kind, metavar, text) in _READER.items()
    ]
    own = list(signature.parameters.values())[:-1]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return command


Scheduler = Annotated[
    str | None, flag("Of a Dask cluster that can see the files.", metavar="ADDRESS")
]


def open_data(
    context: typer.Context, file: Path, scheduler: str | None, reader: dict[str, Any]
) -> Any:
    """A table or, for Parquet files that are to be streamed, their pattern."""
    from oddsmith.data.files import read
    from oddsmith.data.partitioned import is_partitioned

    if scheduler is None and not is_partitioned(file):
        return read(file, **reader)
    if given := [name for name, value in reader.items() if value]:
        raise OptionError(
            f"--{given[0]} is for one file in memory, not for streamed Parquet files."
        )
    if scheduler is not None:
        with needing("dask"):
            from distributed import Client

        try:
            context.with_resource(Client(scheduler, timeout=10))
        except (OSError, ValueError) as error:
            raise OptionError(f"Cannot reach the scheduler {scheduler}: {error}") from None
    # One file becomes a pattern that matches only itself.
    return (
        file
        if is_partitioned(file)
        else file.with_name(f"{glob.escape(file.name[:-1])}[{file.name[-1]}]")
    )
