"""Comparing judges with people's ratings."""
