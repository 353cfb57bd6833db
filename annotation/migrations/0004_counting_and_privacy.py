import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_annotation", "0003_campaign_panel"),
        ("foil_generation", "0003_filtered_outcome"),
    ]

    operations = [
        migrations.AddField(
            model_name="adjudication",
            name="pseudonym",
            field=models.CharField(default="", max_length=40),
        ),
        migrations.AddField(
            model_name="campaign",
            name="masking",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="campaign",
            name="paused",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="campaign",
            name="recount",
            field=models.JSONField(null=True),
        ),
        # In two steps, so that stored campaigns are left null and get recounted.
        migrations.AlterField(
            model_name="campaign",
            name="recount",
            field=models.JSONField(default=dict, null=True),
        ),
        migrations.AddField(
            model_name="control",
            name="instructed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="rater",
            name="counts_anyway",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="rater",
            name="finished_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="rater",
            name="label",
            field=models.CharField(default="", max_length=100),
        ),
        migrations.AddField(
            model_name="rater",
            name="place",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="rater",
            name="place_until",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="rating",
            name="held",
            field=models.CharField(
                choices=[("closed", "After Closing"), ("as_before", "As Before")],
                default="",
                max_length=9,
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="changes",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="turn",
            name="first_score",
            field=models.SmallIntegerField(null=True),
        ),
        migrations.CreateModel(
            name="OutdatedItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "item",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="foil_generation.item",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name_hash", models.CharField(max_length=64)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="foil_generation.study",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("study", "name_hash"), name="withdrawn_once")
                ],
            },
        ),
    ]
