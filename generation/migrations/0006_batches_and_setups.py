import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0005_conversations"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="BatchJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.TextField()),
                ("token", models.CharField(max_length=32, unique=True)),
                ("calls", models.PositiveIntegerField()),
                ("tokens", models.PositiveBigIntegerField()),
                ("money", models.FloatField()),
                ("file_id", models.TextField(default="")),
                ("with_room", models.JSONField(default=list)),
                ("remote_id", models.TextField(default="")),
                ("status", models.TextField(default="being sent")),
                ("withdrawn", models.BooleanField(default=False)),
                ("created_at", models.FloatField()),
                ("attempted_at", models.FloatField(default=0)),
                ("checked_at", models.FloatField(default=0)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="endpoint",
            name="one_endpoint_per_model",
        ),
        migrations.AddField(
            model_name="endpoint",
            name="parameters_key",
            field=models.CharField(default="", max_length=32),
        ),
        migrations.AddField(
            model_name="study",
            name="batch",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="usage",
            name="batch_completion_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="usage",
            name="batch_prompt_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="usage",
            name="cached_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="usage",
            name="first_replies",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="usage",
            name="setup",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="usage",
            name="thinking_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddIndex(
            model_name="grade",
            index=models.Index(
                condition=models.Q(("current", True), ("rule", "no_reply")),
                fields=["trial"],
                name="empty_replies",
            ),
        ),
        migrations.AddConstraint(
            model_name="endpoint",
            constraint=models.UniqueConstraint(
                fields=("model", "address_hash", "parameters_key"), name="one_endpoint_each"
            ),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="batch_jobs",
                to="foil_generation.study",
            ),
        ),
    ]
