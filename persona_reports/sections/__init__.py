"""The parts of a report. Each is a `Section`, and `registry.py` lists them."""
