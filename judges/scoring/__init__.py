"""Choosing a study's judges, asking them for verdicts, and loading what they answered."""
