"""Further analyses: those that a study file names, and those of probes and conversations."""
