"""Bringing in replies that were generated elsewhere."""

from generation.importing.options import ImportOptions
from generation.importing.writing import Imported, import_responses

__all__ = ["ImportOptions", "Imported", "import_responses"]
