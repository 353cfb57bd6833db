import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0004_criteria"),
        ("foil_judges", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="judge",
            name="whole",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_generation.rubric",
            ),
        ),
        migrations.AlterField(
            model_name="judge",
            name="origin",
            field=models.CharField(
                choices=[
                    ("file", "File"),
                    ("added", "Added"),
                    ("imported", "Imported"),
                    ("grader", "Grader"),
                ],
                max_length=8,
            ),
        ),
    ]
