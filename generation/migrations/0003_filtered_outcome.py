from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def tell_filters_from_refusals(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Format 1 graded a reply that its provider withheld as an abstention."""
    grades = apps.get_model("foil_generation", "Grade").objects.using(
        schema_editor.connection.alias
    )
    withheld = models.Q(trial__call__finish_reason__iexact="content_filter")
    withheld |= models.Q(trial__call__flags__icontains='"filtered"')
    grades.filter(withheld, source="rules", rule="refused_by_server").update(
        outcome="filtered", rule="filtered_by_provider"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0002_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name="grade",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("correct", "correct"),
                    ("incorrect", "incorrect"),
                    ("abstained", "abstained"),
                    ("unparsed", "unparsed"),
                    ("truncated", "truncated"),
                    ("filtered", "filtered"),
                ],
                max_length=9,
            ),
        ),
        migrations.AddIndex(
            model_name="grade",
            index=models.Index(
                condition=models.Q(("current", True), ("outcome", "filtered")),
                fields=["trial"],
                name="filtered_grades",
            ),
        ),
        migrations.RunPython(tell_filters_from_refusals, migrations.RunPython.noop),
    ]
