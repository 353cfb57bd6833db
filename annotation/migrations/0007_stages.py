from typing import Any

from django.db import migrations

import generation.models.stages

STAGED_MODELS = ("adjudication", "campaign", "rater", "rating", "sampled", "seat", "turn")


def discard_unfinished_draws(apps: Any, schema_editor: Any) -> None:
    """Delete what an interrupted draw left. No rater has seen any of it."""
    Campaign = apps.get_model("foil_annotation", "Campaign")
    for campaign in Campaign.objects.exclude(drawing_from=None):
        campaign.seats.filter(round__gte=campaign.drawing_from).delete()
        campaign.sample.filter(round__gte=campaign.drawing_from).delete()
    # A campaign got its consent text last, so one without any never opened.
    Campaign.objects.filter(imported=False, is_open=False, consent_texts=None, raters=None).delete()
    if schema_editor.connection.vendor == "postgresql":
        # A table cannot be altered while checks of its foreign keys are pending.
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("foil_annotation", "0006_deleting_and_drawing_in_parts"),
        ("foil_generation", "0008_stages"),
    ]

    operations = [
        migrations.RunPython(discard_unfinished_draws, migrations.RunPython.noop),
        migrations.RemoveField(model_name="campaign", name="drawing_from"),
        *(generation.models.stages.add_stage_column(name) for name in STAGED_MODELS),
    ]
