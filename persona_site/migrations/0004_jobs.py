from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import persona_site.models


def tie_uploads_to_their_studies(apps: Any, schema_editor: Any) -> None:
    """Note which studies name each upload, in their file or in any revision."""
    Revision = apps.get_model("foil_generation", "Revision")
    Study = apps.get_model("foil_generation", "Study")
    for upload in apps.get_model("foil_site", "Upload").objects.only("name"):
        revisions = Revision.objects.filter(spec__contains=upload.name)
        upload.studies.add(*revisions.values_list("study", flat=True))
        upload.studies.add(
            *Study.objects.filter(source__contains=upload.name).values_list("id", flat=True)
        )


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0009_unfinished_imports"),
        ("foil_site", "0003_pseudonyms_in_the_log"),
    ]

    operations = [
        migrations.CreateModel(
            name="JobRunner",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                ("beside_the_site", models.BooleanField()),
                ("seen_at", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="SigningKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("value", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="upload",
            name="studies",
            field=models.ManyToManyField(related_name="+", to="foil_generation.study"),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=persona_site.models.random_id,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("operation", models.CharField(max_length=80)),
                ("title", models.TextField()),
                ("request", models.TextField()),
                ("result", models.TextField(default="")),
                ("context", models.TextField(default="{}")),
                ("key", models.CharField(db_index=True, max_length=64, null=True)),
                ("only_reads", models.BooleanField(default=False)),
                ("needs_the_site", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("done", "Done"), ("failed", "Failed")],
                        default="open",
                        max_length=6,
                    ),
                ),
                ("token", models.CharField(default="", max_length=32)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("progress", models.TextField(default="")),
                ("kept_seconds", models.FloatField()),
                ("available_at", models.FloatField()),
                ("created_at", models.FloatField()),
                ("ended_at", models.FloatField(null=True)),
                ("expires_at", models.FloatField(null=True)),
                (
                    "study",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="foil_generation.study",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=persona_site.models.random_id,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.TextField()),
                ("content_type", models.TextField(default="")),
                ("size", models.BigIntegerField(default=0)),
                ("expires_at", models.FloatField(default=0)),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="files",
                        to="foil_site.job",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FileChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("content", models.BinaryField()),
                (
                    "file",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="foil_site.storedfile",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "open")), fields=["created_at"], name="open_jobs"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "open")), fields=("key",), name="one_open_job_per_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="filechunk",
            constraint=models.UniqueConstraint(
                fields=("file", "number"), name="one_chunk_per_number"
            ),
        ),
        migrations.RunPython(tie_uploads_to_their_studies, migrations.RunPython.noop),
    ]
