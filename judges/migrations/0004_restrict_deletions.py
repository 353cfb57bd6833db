"""Make PostgreSQL's check of a deleted item, trial or call half as costly.

Django's foreign keys are NO ACTION, for which PostgreSQL makes two queries for every deleted row and every table that
may refer to it. RESTRICT takes one, and refuses at once. Django always deletes the rows that need a row before the row
itself. It promises no order where the reference may be null, so such references stay, unless they are protected.

It is here because this is the highest app with such a reference. Altering one of these fields undoes it.
"""

from functools import partial
from typing import Any

from django.db import migrations

REFERENCES = [
    ("foil_annotation_adjudication", "item_id", "foil_generation_item"),
    ("foil_annotation_outdateditem", "item_id", "foil_generation_item"),
    ("foil_annotation_rating", "item_id", "foil_generation_item"),
    ("foil_annotation_sampled", "item_id", "foil_generation_item"),
    ("foil_annotation_seat", "item_id", "foil_generation_item"),
    ("foil_annotation_turn", "item_id", "foil_generation_item"),
    ("foil_judges_verdict", "item_id", "foil_generation_item"),
    ("foil_generation_grade", "trial_id", "foil_generation_trial"),
    ("foil_generation_item", "first_id", "foil_generation_trial"),
    ("foil_generation_probe", "trial_id", "foil_generation_trial"),
    ("foil_generation_probe", "call_id", "foil_generation_call"),
    ("foil_generation_trial", "call_id", "foil_generation_call"),
]


def set_action(action: str, apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection
    if connection.vendor != "postgresql":
        return
    # A table cannot be altered while checks of rows that this transaction wrote are pending.
    connection.check_constraints()
    with connection.cursor() as cursor:
        for table, column, parent in REFERENCES:
            constraints = connection.introspection.get_constraints(cursor, table)
            [name] = [
                name
                for name, found in constraints.items()
                if found["foreign_key"] and found["columns"] == [column]
            ]
            cursor.execute(
                f'ALTER TABLE {table} DROP CONSTRAINT "{name}", ADD CONSTRAINT "{name}" FOREIGN KEY ({column}) '
                f"REFERENCES {parent} (id) ON DELETE {action} DEFERRABLE INITIALLY DEFERRED"
            )


class Migration(migrations.Migration):
    dependencies = [("foil_judges", "0003_stages"), ("foil_annotation", "0007_stages")]

    operations = [
        migrations.RunPython(partial(set_action, "RESTRICT"), partial(set_action, "NO ACTION"))
    ]
