"""Holding a study's gaps to a margin, as `foil gate` does."""
