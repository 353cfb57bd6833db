"""Streaming readers for the tables that people bring."""
