"""Results go to standard output, and notes to standard error."""

import glob
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oddsmith.errors import OptionError
from oddsmith.output.text import inert, note_text

_said: set[str] = set()


def note(text: str) -> None:
    """A note that is also a warning is said once."""
    if text not in _said:
        _said.add(text)
        sys.stdout.flush()
        print(note_text(text), file=sys.stderr)


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result.text(notes=False))
    for text in result.notes:
        note(text)


def write_out(chunks: Iterable[str]) -> None:
    """Data goes down a pipe as UTF-8, untouched. A terminal gets it with its escapes spelled out."""
    for chunk in chunks:
        if sys.stdout.isatty():
            sys.stdout.write("\n".join(map(inert, chunk.split("\n"))))
        else:
            sys.stdout.buffer.write(chunk.encode())


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse, before any work, to write over an input or into a folder that is not there."""
    seen = [
        *inputs,
        *(Path(found) for path in inputs for found in glob.glob(str(path), recursive=True)),
    ]
    for output in filter(None, outputs):
        if Path("-") in inputs and output.exists() and os.path.samestat(output.stat(), os.fstat(0)):
            raise OptionError(f"Writing {output} would overwrite the input. Choose another name.")
        for other in seen:
            both = output.exists() and other.exists()
            if output.samefile(other) if both else output.resolve() == other.resolve():
                raise OptionError(f"Writing {output} would overwrite {other}. Choose another name.")
        if not output.resolve().parent.is_dir():
            raise OptionError(f"Cannot write {output}: there is no folder {output.parent}.")
        seen.append(output)
