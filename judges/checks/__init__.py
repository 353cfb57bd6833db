"""Tests of a judge that need no human ratings."""
