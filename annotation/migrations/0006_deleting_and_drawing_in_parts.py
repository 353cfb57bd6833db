import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("foil_annotation", "0005_criteria"),
        ("foil_generation", "0006_batches_and_setups"),
    ]

    operations = [
        migrations.AddField(
            model_name="campaign",
            name="drawing_from",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="seat",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_generation.item",
            ),
        ),
        migrations.AlterField(
            model_name="turn",
            name="item",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="foil_generation.item",
            ),
        ),
        migrations.AddIndex(
            model_name="seat",
            index=models.Index(
                condition=models.Q(("rater__isnull", False)),
                fields=["rater"],
                name="seats_by_rater",
            ),
        ),
    ]
