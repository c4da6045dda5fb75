"""Arrays of PyTorch, CuPy or any other library that follows the array API standard.

array-api-compat is imported only once such an array is met.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from oddsmith.errors import DataError, OptionError
from oddsmith.runtime.arrays import Array


def _library(value: object) -> str:
    """That of its class or, for a subclass of a tensor, of that."""
    names = [kind.__module__.partition(".")[0] for kind in type(value).__mro__]
    return "torch" if "torch" in names else names[0]


def is_foreign(values: object) -> bool:
    """An array, and not one of NumPy, SciPy or Dask."""
    is_array = hasattr(type(values), "__dlpack__") and hasattr(values, "device")
    return is_array and not isinstance(values, np.ndarray)


def namespace(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(values)


def detached(values: Any) -> Any:
    """Without PyTorch's record of gradients."""
    return values.detach() if _library(values) == "torch" else values


def to_host(values: Any) -> Any:
    """As NumPy holds it, if it is a foreign array. That waits for its device."""
    if not is_foreign(values):
        return values
    if _library(values) == "cupy":
        return values.get()
    if _library(values) == "torch":
        is_half = values.is_floating_point() and values.element_size() < 4
        return (values.float() if is_half else values).numpy(force=True)
    xp = namespace(values)
    return np.asarray(xp.asarray(values, device=xp.__array_namespace_info__().default_device()))


def host_view(values: Any) -> Any:
    """A tensor in the host's own memory, as a NumPy array that shares it. Anything else as it is."""
    is_here = _library(values) == "torch" and values.device.type == "cpu" and is_dense(values)
    return to_host(values) if is_here else values


def is_dense(values: Any) -> bool:
    return _library(values) != "torch" or str(values.layout) == "torch.strided"


@dataclass(frozen=True, eq=False)
class Device:
    xp: Any
    device: Any

    @classmethod
    def of(cls, values: Any) -> "Device":
        if _library(values) == "cupy" and values.device != sys.modules["cupy"].cuda.Device():
            raise OptionError("CuPy works on its current device. Call this in `with X.device:`.")
        return cls(namespace(values), values.device)

    @classmethod
    def named(cls, device: Any) -> "Device | None":
        """From a library's own device, or a name such as "cuda:1". None for the host."""
        if device is None or (isinstance(device, str) and device == "cpu"):
            return None
        library = _library(device)
        if isinstance(device, str):
            library = next(filter(find_spec, ("torch", "cupy")), "")
            if not library:
                raise OptionError(f"device={device!r} needs PyTorch or CuPy. Install one of them.")
        try:
            module = import_module(library)
            if library == "cupy" and isinstance(device, str):
                device = module.cuda.Device(int(device.removeprefix("cuda").lstrip(":") or 0))
            xp = namespace(module.asarray([0]))
            return cls.of(xp.zeros(1, device=device))
        except Exception as error:  # each library has its own
            reason = str(error).partition("\n")[0]
            raise OptionError(f"device={device!r} cannot be used: {reason}") from error

    @cached_property
    def double(self) -> Any:
        """float64 or, where the device has none, float32."""
        kinds = self.xp.__array_namespace_info__().dtypes(device=self.device, kind="real floating")
        return kinds.get("float64", self.xp.float32)

    def put(self, values: Any, dtype: Any = None) -> Any:
        """From the host, or from another device. Without `dtype`, floats stay as wide as they can."""
        if is_foreign(values) and namespace(values) is self.xp and values.device == self.device:
            values = detached(values)
            return values if dtype is None else self.xp.astype(values, dtype, copy=False)
        values = np.asarray(to_host(values))
        values = values.astype(np.float64) if values.dtype == object else values
        if dtype is None and values.dtype.kind in "fiu":
            is_index = values.dtype.kind != "f"
            dtype = self.index if is_index else self.double if values.itemsize > 4 else None
        values = np.require(values, requirements=["C", "W"])
        return self.xp.asarray(values, dtype=dtype, device=self.device)

    @cached_property
    def index(self) -> Any:
        return self.xp.__array_namespace_info__().default_dtypes(device=self.device)["indexing"]

    def fetch(self, *parts: Any) -> list[Array]:
        """In double precision on the host, after a single wait."""
        xp = self.xp
        flat = [xp.astype(xp.reshape(part, (-1,)), self.double) for part in parts]
        found = to_host(xp.concat(flat)).astype(np.float64)
        pieces = np.split(found, np.cumsum([own.shape[0] for own in flat[:-1]], dtype=int))
        return [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]


def take_rows(values: Any, rows: Array) -> Any:
    """values[rows], for row numbers on the host."""
    if not is_foreign(values):
        return values[rows]
    return namespace(values).take(values, Device.of(values).put(rows), axis=0)


@contextmanager
def device_work() -> Iterator[None]:
    """Around work on a device. It also suspends PyTorch's autocast, which would halve the precision."""
    torch = sys.modules.get("torch")
    try:
        with ExitStack() as stack:
            for kind in ("cpu", "cuda") if torch else ():
                if torch and torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, enabled=False))
            yield
    except (RuntimeError, MemoryError) as error:
        if "out of memory" not in str(error).lower():
            raise
        raise DataError(
            "The device has too little memory for these rows. Give float32, fewer rows, or an "
            "array on the host."
        ) from error
