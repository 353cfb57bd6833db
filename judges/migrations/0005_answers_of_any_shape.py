from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_judges", "0004_restrict_deletions"),
    ]

    operations = [
        migrations.AddField(
            model_name="verdict",
            name="scores",
            field=models.JSONField(null=True),
        ),
    ]
