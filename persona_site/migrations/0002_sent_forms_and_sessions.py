from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_site", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SentForm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64, unique=True)),
                ("location", models.TextField(null=True)),
                ("cookies", models.TextField(default="")),
                ("sent_at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
        ),
        migrations.AddField(
            model_name="user",
            name="session_salt",
            field=models.CharField(default="", max_length=32),
        ),
    ]
