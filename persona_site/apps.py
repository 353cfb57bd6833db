from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "persona_site"
    label = "foil_site"
