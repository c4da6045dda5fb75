"""The command line. Commands import what they need, so that --help loads nothing heavy."""

import io
import os
import sys
import warnings

from oddsmith.errors import OddsmithError


def main() -> None:
    from oddsmith.cli.commands import app
    from oddsmith.cli.console import note
    from oddsmith.output.text import inert

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: note(str(message))
    try:
        app()
    except OddsmithError as error:
        print(f"Error: {inert(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: Not enough memory for this data and model.", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
