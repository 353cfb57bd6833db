"""Foil's speed, memory and accuracy, each beside its target. See docs/benchmarks.md."""
