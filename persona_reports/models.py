"""What is stored for reports."""

from django.db import models


class TextFeature(models.Model):
    """A text's embedding or perplexity, kept so that a report needs no model."""

    key = models.CharField(max_length=32, unique=True)
    vector = models.BinaryField()

    class Meta:
        # Its table, its migration and its label in backups are the site's.
        app_label = "foil_site"
