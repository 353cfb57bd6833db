from django.apps import AppConfig


class AnnotationConfig(AppConfig):
    name = "annotation"
    label = "foil_annotation"
