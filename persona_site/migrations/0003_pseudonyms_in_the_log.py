import re
from typing import Any

from django.db import migrations

_ABOUT_A_RATER = (
    r"campaign (\d+): (exclude|include|revoke|restore|link) (?!rater-[0-9a-f]{12}$)(.+)"
)


def replace_imported_names(apps: Any, schema_editor: Any) -> None:
    raters = apps.get_model("foil_annotation", "Rater").objects
    for event in apps.get_model("foil_site", "Event").objects.filter(
        action__startswith="campaign "
    ):
        if entry := re.fullmatch(_ABOUT_A_RATER, event.action, re.DOTALL):
            rater = raters.filter(campaign=entry[1], imported_name=entry[3]).first()
            event.action = (
                f"campaign {entry[1]}: {entry[2]} {f'rater-{rater.handle}' if rater else 'a rater'}"
            )
            event.save(update_fields=["action"])


class Migration(migrations.Migration):
    dependencies = [
        ("foil_site", "0002_sent_forms_and_sessions"),
        ("foil_annotation", "0002_initial"),
    ]

    operations = [migrations.RunPython(replace_imported_names, migrations.RunPython.noop)]
