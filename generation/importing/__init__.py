"""Bringing in replies that were generated elsewhere."""
