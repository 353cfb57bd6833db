"""A stored study as the sections of a report read it."""
