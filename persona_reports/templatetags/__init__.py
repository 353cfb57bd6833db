"""Filters and tags that every template can use."""
