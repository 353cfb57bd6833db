from django.db import migrations, models


class Migration(migrations.Migration):
    """Let an answer be stored without a number. No stored value is rewritten.

    Going back fails, and changes nothing, if any row has an answer that is not a number.
    """

    dependencies = [
        ("foil_annotation", "0008_one_person_one_rater"),
    ]

    operations = [
        migrations.AddField(
            model_name="adjudication",
            name="scores",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="adjudication",
            name="score",
            field=models.SmallIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="control",
            name="score",
            field=models.SmallIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="rating",
            name="score",
            field=models.FloatField(null=True),
        ),
    ]
