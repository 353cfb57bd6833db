"""Models run in this process with transformers. Importing this package loads torch."""

from generation.backends.local.model import LocalModel

__all__ = ["LocalModel"]
