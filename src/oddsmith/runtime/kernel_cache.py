"""Where compiled kernels are kept between processes.

Numba judges a cached kernel by the source of its own file alone. Ours inline functions and constants
from other files, so after an upgrade or an edit it would go on running the old machine code.
"""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

_SIGNS_OF_KERNELS = b"numba", b"runtime.jit"  # a module that holds compiled code imports one


@cache
def kernels_digest() -> str:
    """A hash of the source of every module that holds compiled code."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if any(sign in source for sign in _SIGNS_OF_KERNELS):
            digest.update(source)
    return digest.hexdigest()[:12]


class _NamedByDigest(CompileResultCacheImpl):
    """The digest is in each file's name, so not even a write that fails halfway can mix releases."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return str(super().get_filename_base(f"{fullname}-{kernels_digest()}", abiflags))


class KernelCache(FunctionCache):
    """A cache only saves time, so one that cannot be read or written, as on a full disk, is passed over."""

    _impl_class = _NamedByDigest

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
