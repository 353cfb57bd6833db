import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("foil_generation", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Judge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("name", models.TextField()),
                (
                    "origin",
                    models.CharField(
                        choices=[("file", "File"), ("added", "Added"), ("imported", "Imported")],
                        max_length=8,
                    ),
                ),
                ("definition", models.JSONField(null=True)),
                ("endpoint", models.CharField(default="", max_length=64)),
                ("position", models.PositiveIntegerField(null=True)),
                ("tuned", models.BooleanField(default=False)),
                ("last_item", models.PositiveBigIntegerField(default=0)),
                ("last_masked", models.PositiveBigIntegerField(default=0)),
                (
                    "rubric",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="foil_generation.rubric",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="judges",
                        to="foil_generation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("variant", models.TextField(default="")),
                ("order", models.PositiveSmallIntegerField(default=0)),
                ("repeat", models.PositiveIntegerField(default=0)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("scored", "Scored"),
                            ("unscored", "Unscored"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=8,
                    ),
                ),
                ("method", models.CharField(default="", max_length=13)),
                ("score", models.FloatField(null=True)),
                ("stated", models.FloatField(null=True)),
                ("why_unscored", models.TextField(default="")),
                (
                    "call",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="verdicts",
                        to="foil_generation.call",
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="verdicts",
                        to="foil_generation.item",
                    ),
                ),
                (
                    "judge",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="verdicts",
                        to="foil_judges.judge",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="judge",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="one_judge_per_key"),
        ),
        migrations.AddIndex(
            model_name="verdict",
            index=models.Index(
                condition=models.Q(("state", "waiting")),
                fields=["judge", "id"],
                name="waiting_verdicts",
            ),
        ),
        migrations.AddIndex(
            model_name="verdict",
            index=models.Index(
                condition=models.Q(("state", "failed")),
                fields=["judge", "id"],
                name="failed_verdicts",
            ),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.UniqueConstraint(
                fields=("judge", "variant", "item", "order", "repeat"), name="one_verdict_each"
            ),
        ),
    ]
