"""The site as a Django app."""

from django.apps import AppConfig


class SiteConfig(AppConfig):
    """Gives the app the label with which its tables' names begin."""

    name = "persona_site"
    label = "foil_site"
