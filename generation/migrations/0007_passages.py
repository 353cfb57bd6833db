import json
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def write_histories_out(apps: Any, schema_editor: Any) -> None:
    """Give every request its messages back, since the earlier format has no passages."""
    Call = apps.get_model("foil_generation", "Call")
    Passage = apps.get_model("foil_generation", "Passage")
    for study_id in list(Passage.objects.values_list("study_id", flat=True).distinct()):
        rows = Passage.objects.filter(study_id=study_id).values_list("key", "previous", "text")
        passages = {key: (previous, text) for key, previous, text in rows}
        shortened = Call.objects.filter(study_id=study_id, request__has_key="history")
        for call_id, request in list(shortened.values_list("id", "request")):
            key = request.pop("history")
            pieces = []
            while key:
                key, piece = passages[key]
                pieces.append(piece)
            request["messages"] = [
                json.loads(line) for line in "".join(reversed(pieces)).splitlines()
            ]
            Call.objects.filter(id=call_id).update(request=request)
    # PostgreSQL cannot change a table, as earlier migrations will, while checks of its rows are pending.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("foil_generation", "0006_batches_and_setups"),
    ]

    operations = [
        migrations.CreateModel(
            name="Passage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("previous", models.CharField(max_length=32)),
                ("text", models.TextField()),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="foil_generation.study",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("study", "key"), name="one_passage_per_key")
                ],
            },
        ),
        migrations.RunPython(migrations.RunPython.noop, write_histories_out),
    ]
