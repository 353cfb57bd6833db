"""The Django app of judges and their verdicts."""

from django.apps import AppConfig


class JudgesConfig(AppConfig):
    """The app's settings. Its label is part of its tables' names, and of backups."""

    name = "judges"
    label = "foil_judges"
