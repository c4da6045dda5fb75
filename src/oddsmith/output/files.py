"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oddsmith.errors import OddsmithError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` only if the block succeeds."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "It is not a regular file")
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with open(draft, "rb+") as written:
            os.fsync(written.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OddsmithError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())
