from django.db import migrations, models

import generation.models.stages

STAGED_MODELS = ("call", "condition", "grade", "item", "question", "study", "trial")


class Migration(migrations.Migration):
    dependencies = [("foil_generation", "0007_passages")]

    operations = [
        migrations.CreateModel(
            name="Stage",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("study_name", models.TextField(db_index=True)),
                ("last_ids", models.JSONField(default=dict)),
                ("abandoned", models.BooleanField(default=False)),
            ],
        ),
        *(generation.models.stages.add_stage_column(name) for name in STAGED_MODELS),
    ]
