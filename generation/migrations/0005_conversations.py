from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0004_criteria"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="item",
            name="one_item_per_single",
        ),
        migrations.AddField(
            model_name="item",
            name="turn",
            field=models.PositiveSmallIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="trial",
            name="turns",
            field=models.JSONField(null=True),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("turns__isnull", False)), fields=["study"], name="conversations"
            ),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(
                condition=models.Q(("second", None), ("turn", None)),
                fields=("first",),
                name="one_item_per_single",
            ),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(
                condition=models.Q(("turn__isnull", False)),
                fields=("first", "turn"),
                name="one_item_per_turn",
            ),
        ),
    ]
