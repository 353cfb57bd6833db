"""The Django app that holds studies, calls, trials and items."""

from django.apps import AppConfig


class GenerationConfig(AppConfig):
    """Its label is part of its tables' names and of backups, so it never changes."""

    name = "generation"
    label = "foil_generation"
