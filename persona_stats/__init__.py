"""Statistics: arrays in, estimates out. Nothing here uses Django, files or global random state."""
