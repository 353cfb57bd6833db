from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0009_unfinished_imports"),
    ]

    operations = [
        migrations.AddField(
            model_name="worker",
            name="kind",
            field=models.CharField(
                choices=[("celery", "Celery"), ("site", "Site"), ("command", "Command")],
                default="celery",
                max_length=7,
            ),
        ),
        migrations.AddField(
            model_name="worker",
            name="planned_at",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="worker",
            name="setbacks",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="worker",
            name="state",
            field=models.CharField(
                choices=[
                    ("working", "Working"),
                    ("stopping", "Stopping"),
                    ("stopped", "Stopped"),
                    ("frozen", "Frozen"),
                ],
                default="working",
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="worker",
            name="waiting",
            field=models.JSONField(default=list),
        ),
        migrations.CreateModel(
            name="Pace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scope", models.TextField()),
                ("address_hash", models.CharField(max_length=64)),
                ("interval", models.FloatField(default=0)),
                ("next_at", models.FloatField(default=0)),
                ("held_until", models.FloatField(default=0)),
                ("back_off", models.FloatField(default=0)),
                ("slowed_at", models.FloatField(default=0)),
                ("replied_at", models.FloatField(default=0)),
                ("updated_at", models.FloatField(default=0)),
                ("reviewed_at", models.FloatField(default=0)),
                ("replies", models.PositiveIntegerField(default=0)),
                ("refusals", models.PositiveIntegerField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scope", "address_hash"), name="one_pace_per_endpoint"
                    )
                ],
            },
        ),
    ]
