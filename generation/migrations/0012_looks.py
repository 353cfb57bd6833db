from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0011_drawn_entries"),
    ]

    operations = [
        migrations.AddField(
            model_name="study",
            name="looks",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
