"""The figures of a report, with a module for each of its parts."""
