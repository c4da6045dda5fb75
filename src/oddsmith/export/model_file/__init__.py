"""The model file. docs/model-file.md specifies it."""

from oddsmith.export.model_file.storage import read, write

__all__ = ["read", "write"]
