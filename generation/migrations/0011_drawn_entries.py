from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0010_workers_and_pace"),
    ]

    operations = [
        migrations.AddField(
            model_name="trial",
            name="drawn",
            field=models.TextField(null=True),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("drawn__isnull", False)), fields=["study"], name="drawn_trials"
            ),
        ),
    ]
