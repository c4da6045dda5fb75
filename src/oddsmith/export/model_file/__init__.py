"""The model file. docs/model-file.md specifies it."""

from oddsmith.export.model_file.migrations import VERSION
from oddsmith.export.model_file.storage import read, write

__all__ = ["VERSION", "read", "write"]
