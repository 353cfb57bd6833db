"""A study's data as files, and reading such files back in."""
