from django.db import migrations, models

import annotation.models.campaigns


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Adjudication",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("score", models.SmallIntegerField()),
                ("note", models.TextField(default="")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Campaign",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("imported", models.BooleanField(default=False)),
                ("is_open", models.BooleanField(default=True)),
                ("seed", models.BigIntegerField(default=0)),
                ("draws", models.JSONField(default=list)),
                ("size", models.PositiveIntegerField(default=0)),
                ("raters_per_item", models.PositiveSmallIntegerField(default=3)),
                ("limit_per_rater", models.PositiveIntegerField(null=True)),
                ("lease_seconds", models.PositiveIntegerField(default=1200)),
                ("masked_terms", models.JSONField(default=list)),
                ("guidelines", models.TextField(default="")),
                ("questionnaire", models.JSONField(default=list)),
                ("pass_mark", models.FloatField(default=0)),
                ("check_every", models.PositiveSmallIntegerField(null=True)),
                ("failed_checks_allowed", models.PositiveSmallIntegerField(null=True)),
                ("prolific_codes", models.JSONField(default=dict)),
                ("prolific_token", models.CharField(default="", max_length=64)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Consent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("given_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="ConsentText",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveSmallIntegerField()),
                ("text", models.TextField()),
                ("warning", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Control",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("practice", "Practice"), ("check", "Check")], max_length=8
                    ),
                ),
                ("question", models.TextField()),
                ("responses", models.JSONField()),
                ("score", models.SmallIntegerField()),
                ("feedback", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Rater",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "handle",
                    models.CharField(
                        default=annotation.models.campaigns.new_handle, max_length=12, unique=True
                    ),
                ),
                ("imported_name", models.TextField(default="")),
                ("prolific_id", models.CharField(default="", max_length=64)),
                ("secret_hash", models.CharField(db_index=True, default="", max_length=64)),
                ("link_expires_at", models.DateTimeField(null=True)),
                ("revoked", models.BooleanField(default=False)),
                ("excluded", models.BooleanField(default=False)),
                ("exclusion_reason", models.TextField(default="")),
                (
                    "standing",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("no_consent", "No Consent"),
                            ("failed_practice", "Failed Practice"),
                            ("failed_checks", "Failed Checks"),
                        ],
                        default="active",
                        max_length=15,
                    ),
                ),
                ("answers", models.JSONField(null=True)),
                ("read_guidelines", models.BooleanField(default=False)),
                ("ready", models.BooleanField(default=False)),
                ("last_turn", models.PositiveIntegerField(default=0)),
                ("practised", models.PositiveSmallIntegerField(default=0)),
                ("answered", models.PositiveIntegerField(default=0)),
                ("from_round", models.PositiveIntegerField(default=0)),
                ("shown_by_group", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Rating",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("score", models.FloatField()),
                ("current", models.BooleanField(default=True)),
                ("seated", models.BooleanField(default=True)),
                ("swapped", models.BooleanField(null=True)),
                ("seconds", models.FloatField(null=True)),
                ("flagged", models.BooleanField(default=False)),
                ("comment", models.TextField(default="")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Sampled",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.TextField()),
                ("round", models.PositiveIntegerField()),
                ("probability", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Seat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveSmallIntegerField()),
                ("group", models.TextField()),
                ("round", models.PositiveIntegerField()),
                ("leased_until", models.FloatField(null=True)),
                ("filled", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("swapped", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("rated", "Rated"),
                            ("skipped", "Skipped"),
                            ("lapsed", "Lapsed"),
                        ],
                        default="open",
                        max_length=7,
                    ),
                ),
                ("shown_at", models.FloatField()),
                ("seconds", models.FloatField(default=0)),
                ("score", models.SmallIntegerField(null=True)),
                ("skip_reason", models.TextField(default="")),
                ("flagged", models.BooleanField(default=False)),
                ("comment", models.TextField(default="")),
            ],
        ),
    ]
