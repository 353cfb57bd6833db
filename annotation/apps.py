"""The Django app of campaigns and ratings."""

from django.apps import AppConfig


class AnnotationConfig(AppConfig):
    """The app's settings. Its label is part of its tables' names, and of backups."""

    name = "annotation"
    label = "foil_annotation"
