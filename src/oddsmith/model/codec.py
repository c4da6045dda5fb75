"""Dataclasses to JSON types and back, checked against their annotations."""

import dataclasses
import math
import types
import typing
from functools import cache
from typing import Any

import numpy as np

from oddsmith.arrays import Array

MAX_DEPTH = 300


def to_json(value: Any, tagged: tuple[type, ...]) -> Any:
    """Instances of `tagged` say their "type", since they share a place in a union."""
    if dataclasses.is_dataclass(value):
        tag = {"type": type(value).__name__.lower()} if isinstance(value, tagged) else {}
        return tag | {
            field.name: to_json(getattr(value, field.name), tagged)
            for field in dataclasses.fields(value)
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [to_json(item, tagged) for item in value] if isinstance(value, tuple | list) else value


@cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def from_json(kind: Any, value: Any, where: str = "model", depth: int = 0) -> Any:
    """Raises ValueError, naming the place, for anything that does not fit the annotation `kind`."""
    if depth > MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    options = typing.get_args(kind)
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        fitting = [option for option in options if _could_be(option, value)]
        if len(fitting) > 1 and isinstance(value, dict):
            fitting = [option for option in fitting if option.__name__.lower() == value.get("type")]
        kind, options = (fitting[0], typing.get_args(fitting[0])) if fitting else (None, ())
    if kind is None or not _could_be(kind, value):
        raise ValueError(f"{where} has the wrong type")
    if kind == Array:
        array = np.array(value)
        if array.dtype.kind not in "fi" or not np.isfinite(array).all():
            raise ValueError(f"{where} should hold finite numbers")
        return array.astype(np.float64)
    if isinstance(value, list):
        return tuple(from_json(options[0], item, where, depth + 1) for item in value)
    if isinstance(value, dict):
        hints = _hints(kind)
        if absent := hints.keys() - value.keys():
            raise ValueError(f"{where} lacks {min(absent)}")
        return kind(**{k: from_json(hints[k], value[k], f"{where}.{k}", depth + 1) for k in hints})
    return float(value) if kind is float else value


def _could_be(kind: Any, value: Any) -> bool:
    if kind == Array or typing.get_origin(kind) is tuple:
        return isinstance(value, list)
    if dataclasses.is_dataclass(kind):
        return isinstance(value, dict)
    if kind is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is kind
