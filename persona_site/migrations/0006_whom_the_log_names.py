"""Store whom each entry of the log names, which until now only its wording told."""

from typing import Any

from django.db import migrations, models
from django.db.models import Q
from django.db.models.functions import Right, Substr

_SUBJECT_IS_ACCOUNT = (
    Q(action__startswith="set to ") | Q(action__endswith=" for") | Q(action__endswith=" of")
)
_BEFORE_AN_ACCOUNT = ("shared with ", "stopped sharing with ")
_PSEUDONYM = r"rater-[0-9a-f]{12}$"
_PSEUDONYM_LENGTH = 18


def read_the_wordings(apps: Any, schema_editor: Any) -> None:
    events = apps.get_model("foil_site", "Event").objects
    events.filter(_SUBJECT_IS_ACCOUNT).update(subject_is_account=True)
    events.filter(action__regex=_PSEUDONYM).update(rater_named=Right("action", _PSEUDONYM_LENGTH))
    for opening in _BEFORE_AN_ACCOUNT:
        events.filter(action__startswith=opening).update(
            account_named=Substr("action", len(opening) + 1)
        )


class Migration(migrations.Migration):
    dependencies = [("foil_site", "0005_who_made_a_link")]

    operations = [
        migrations.AddField("event", "subject_is_account", models.BooleanField(default=False)),
        migrations.AddField("event", "account_named", models.TextField(default="")),
        migrations.AddField("event", "rater_named", models.TextField(default="")),
        migrations.RunPython(read_the_wordings, migrations.RunPython.noop),
    ]
