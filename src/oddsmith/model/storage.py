"""The model file: versioned JSON with a checksum. docs/export.md specifies it."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith import __version__
from oddsmith.arrays import Array
from oddsmith.errors import ModelFileError
from oddsmith.model.codec import from_json, to_json
from oddsmith.model.consistency import check_record
from oddsmith.output.files import PathLike, write_text
from oddsmith.pipeline.record import Record
from oddsmith.tables.factors import Category, Numeric
from oddsmith.tables.text import Text

FORMAT = "oddsmith-model"
VERSION = 1
MAX_BYTES = 256 * 2**20
MAX_CONTAINERS = 3_000_000  # lists and objects, which take far more memory than their text


def _compact(body: Any) -> str:
    return json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def write(record: Record, path: PathLike) -> None:
    body = to_json(replace(record, covariance_root=None), (Numeric, Category, Text))
    if record.covariance_root is not None:
        body["covariance_root"] = [
            [row[i:].tolist() for i, row in enumerate(block)] for block in record.covariance_root
        ]
    text = _compact(body)
    if len(text.encode()) > MAX_BYTES - 1000 or _containers(text) > MAX_CONTAINERS:
        raise ModelFileError(f"The model is too large to save: the limit is {MAX_BYTES >> 20} MB.")
    head = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    head["sha256"] = _checksum(text)
    write_text(path, f'{json.dumps(head)[:-1]},\n"model": {text}}}\n')


def _containers(text: str) -> int:
    return text.count("[") + text.count("{")


def read(path: PathLike) -> Record:
    name = os.fspath(path)
    try:
        with open(Path(path).expanduser(), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            raw = b"" if size > MAX_BYTES else file.read(size or MAX_BYTES)
    except OSError as error:
        raise ModelFileError(f"Cannot open the model {name}: {error.strerror}.") from None
    try:
        text = raw.decode("utf-8-sig")
        del raw
        if size > MAX_BYTES or _containers(text) > MAX_CONTAINERS:
            raise ModelFileError(
                f"{name} is too large for a model: the limit is {MAX_BYTES >> 20} MB."
            )
        content = json.loads(text)
        del text
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ModelFileError(f"{name} is not an oddsmith model. Make one with fit and save.")
        if type(version := content["version"]) is int and version > VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, from a newer oddsmith. This release reads "
                f"up to version {VERSION}: upgrade oddsmith."
            )
        if version != VERSION or _checksum(_compact(content["model"])) != content["sha256"]:
            raise ValueError("it has changed since it was saved")
        return _record(content["model"])
    except ModelFileError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        RecursionError,
        AttributeError,
    ) as e:
        reason = "it is not whole JSON" if isinstance(e, json.JSONDecodeError | UnicodeError) else e
        raise ModelFileError(
            f"{name} is damaged or is not an oddsmith model ({reason}). Restore it, or fit again."
        ) from None


def _record(body: dict[str, Any]) -> Record:
    packed, body["covariance_root"] = body["covariance_root"], None
    record = from_json(Record, body)
    if packed is not None:
        record = replace(record, covariance_root=np.stack([_unpack(block) for block in packed]))
    check_record(record)
    return record


def _unpack(rows: list[list[float]]) -> Array:
    if [len(row) for row in rows] != list(range(len(rows), 0, -1)):
        raise ValueError("its covariance is not triangular")
    block = np.zeros((len(rows), len(rows)))
    for i, row in enumerate(rows):
        block[i, i:] = from_json(Array, row, "the covariance")
    return block
