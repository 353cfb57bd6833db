from django.apps import AppConfig


class GenerationConfig(AppConfig):
    name = "generation"
    label = "foil_generation"
