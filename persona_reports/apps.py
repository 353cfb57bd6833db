"""The Django app through which the reports' templates are found."""

from django.apps import AppConfig


class ReportsConfig(AppConfig):
    """The reports' app. It has templates and no tables."""

    name = "persona_reports"
    label = "foil_reports"
